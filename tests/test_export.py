"""Every format, in its real runtime."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from affectedge.edge import CheckFailed, Network, Predictor
from affectedge.edge.network import Dense, Scale, Select
from affectedge.export.bundle import make_bundle, verify
from affectedge.export.compact import compact
from affectedge.export.onnx import to_onnx
from helpers import DEVICE_PYTHON, python, random_network, save, unless

networks = st.builds(
    random_network,
    seed=st.integers(0, 999),
    ticks=st.integers(1, 5),
    features=st.integers(1, 19),
    hidden=st.lists(st.integers(1, 70), max_size=3),
    outputs=st.integers(1, 3),
    sparsity=st.sampled_from([0, 0.5, 0.9, 0.99, 1]),
    select=st.booleans(),
)


def test_the_reference_matches_torch():
    network, _, windows = random_network(hidden=(9, 4), select=True)
    select, scale, *dense = network.layers
    x = torch.tensor(windows).double().flatten(1)[:, select.indices.tolist()]
    x = ((x - torch.tensor(scale.low)) * torch.tensor(scale.gain)).clamp(0, 1)
    for layer in dense:
        weight, bias = torch.tensor(layer.weight).double(), torch.tensor(layer.bias).double()
        x = torch.nn.functional.linear(x if layer is dense[0] else x.relu(), weight, bias)
    np.testing.assert_allclose(network(windows), x, atol=1e-12)


@given(networks)
def test_compaction_and_saving_keep_the_function(case):
    network, _, windows = case
    small = Network.from_bytes(compact(network).to_bytes())
    np.testing.assert_allclose(small(windows), network(windows), atol=1e-5)
    for layer in small.dense:
        assert layer.weight.any(axis=0).all() or layer.weight.shape[1] == 1
    for layer in small.dense[:-1]:
        assert layer.weight.any(axis=1).all() or len(layer.bias) == 1


def test_compaction_drops_dead_neurons_and_unused_inputs():
    first = Dense([[1, 0, 2], [0, 0, 0], [0, 5, 0]], [0, 3, 0], "relu")  # live, constant, unread
    network = Network(1, 3, (Scale([0, 0, 0], [1, 1, 1]), first, Dense([[1, 2, 0]], [1])))
    select, _, hidden, output = compact(network).layers
    assert isinstance(select, Select)
    assert select.indices.tolist() == [0, 2]
    assert (hidden.weight.tolist(), output.bias.tolist()) == ([[1, 2]], [7])


@settings(max_examples=20)
@given(networks, st.booleans())
def test_every_artifact_matches_the_reference(case, clipped):
    network, manifest, windows = case
    if clipped:
        network = network.with_dense(
            [*network.dense[:-1], replace(network.dense[-1], activation="unit")]
        )
    extremes = np.stack([np.full_like(windows[0], value) for value in (3e38, -3e38, 0, 1e-40)])
    errors = verify(
        make_bundle(compact(network), manifest), network, np.vstack([windows, extremes])
    )
    assert {"model.onnx", "model.tflite", "network.npz"} < errors.keys()
    assert {"lib/linux-aarch64/libaffect.so", "lib/linux-armv7/libaffect.so"} < errors.keys()
    assert max(errors.values()) < 1e-4


def test_a_wrong_artifact_fails_verification():
    network, manifest, _ = random_network()
    last = network.dense[-1]
    near = network.with_dense([*network.dense[:-1], replace(last, bias=last.bias + 3e-4)])
    right, wrong = make_bundle(network, manifest), make_bundle(near, manifest)
    for name in verify(right, network):
        mixed = replace(right, files={**right.files, name: wrong.files[name]})
        with pytest.raises(CheckFailed, match=f"{name} differs"):
            verify(mixed, network)


def test_onnx_is_opset_15_with_a_free_batch():
    model = onnx.load_from_string(to_onnx(random_network(select=True)[0]))
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 15)]
    (source,), (result,) = model.graph.input, model.graph.output
    shapes = [
        [d.dim_param or d.dim_value for d in t.type.tensor_type.shape.dim] for t in (source, result)
    ]
    assert shapes == [["batch", 3, 5], ["batch", 1]]


HAS_OLD_RUNTIME = any(DEVICE_PYTHON.parents[1].glob("lib/*/site-packages/tflite_runtime"))


@unless(HAS_OLD_RUNTIME, "tflite-runtime, which `make test` installs on Linux with Python 3.11")
@pytest.mark.parametrize("shape", [{}, {"hidden": (33, 18), "select": True, "outputs": 2}])
def test_tflite_runs_in_both_runtimes(tmp_path, shape):
    network, manifest, windows = random_network(**shape)
    save(make_bundle(network, manifest, targets=[]), tmp_path)
    np.save(tmp_path / "windows.npy", windows)
    script = """
import sys, numpy
from affectedge.edge import Predictor
numpy.save("scores.npy", Predictor.load(".", "tflite").predict(numpy.load("windows.npy")))
assert "tflite_runtime" in sys.modules and "ai_edge_litert" not in sys.modules
"""
    done = python("-c", script, executable=DEVICE_PYTHON, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for scores in (
        np.load(tmp_path / "scores.npy"),
        Predictor.load(tmp_path, "tflite").predict(windows),
    ):
        np.testing.assert_allclose(scores, network(windows), atol=1e-5)
