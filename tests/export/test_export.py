"""Every format, in its real runtime."""

import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from affectedge.edge import CheckFailed, Network, backends
from affectedge.edge.compact import _is_block_sparse, compact, flip_saturated_inputs, without_gather
from affectedge.edge.network import Dense, Scale, Select
from affectedge.export.bundle import make_bundle, model_sizes
from affectedge.export.c.libraries import host_targets
from affectedge.export.onnx import to_onnx
from affectedge.export.verify import verify
from helpers import DEVICE_PYTHON, bundle_of, python, random_network, save, unless

networks = st.builds(
    random_network,
    seed=st.integers(0, 999),
    ticks=st.integers(1, 5),
    features=st.integers(1, 19),
    hidden=st.lists(st.integers(1, 70), max_size=3),
    outputs=st.integers(1, 3),
    sparsity=st.sampled_from([0, 0.5, 0.9, 0.99, 1]),
    select=st.booleans(),
    block=st.sampled_from([(1, 1), (16, 4)]),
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
    for same in (small, without_gather(flip_saturated_inputs(small, windows * 2))):
        np.testing.assert_allclose(same(windows), network(windows), atol=1e-5)
    if any(map(_is_block_sparse, network.dense[:-1])):
        return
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


@settings(max_examples=10)
@given(networks, st.booleans())
def test_every_artifact_matches_the_reference(case, clipped):
    network, manifest, windows = case
    if clipped:
        network = network.with_dense(
            [*network.dense[:-1], replace(network.dense[-1], activation="unit")]
        )
    extremes = np.stack([np.full_like(windows[0], value) for value in (3e38, -3e38, 0, 1e-40)])
    errors = verify(
        make_bundle(network, manifest, windows), network, np.vstack([windows, extremes])
    )
    assert {"model.onnx", "model.tflite", "network.npz"} < errors.keys()
    assert {"lib/linux-aarch64/libaffect.so", "lib/linux-armv7/libaffect.so"} < errors.keys()
    assert "web/affect.wasm" in errors
    assert len(errors) == 13
    assert max(error for name, error in errors.items() if ".int8." not in name) < 1e-4


@pytest.mark.parametrize("shift", [3e-4, 0.05])
def test_a_wrong_artifact_fails_verification(shift):
    network, manifest, windows = random_network()
    last = network.dense[-1]
    near = network.with_dense([*network.dense[:-1], replace(last, bias=last.bias + shift)])
    right, wrong = (make_bundle(model, manifest, windows) for model in (network, near))
    names = [name for name in verify(right, network) if (".int8." in name) == (shift > 0.01)]
    assert len(names) == (6 if shift > 0.01 else 7)  # WebAssembly has only the default precision
    for name in set(names) - {"network.int8.npz"}:  # that one is the others' reference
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
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"hidden": (33, 18), "select": True, "outputs": 2},
        {"features": 99, "hidden": (70, 40), "sparsity": 0.9},
        {"features": 20, "hidden": (96, 64), "sparsity": 0.7, "block": (16, 4)},
    ],
)
def test_tflite_runs_in_both_runtimes(tmp_path, shape):
    network, _, windows = case = random_network(**shape)
    save(bundle_of(case, targets=[]), tmp_path)
    np.save(tmp_path / "windows.npy", windows)
    script = """
import sys, numpy
from affectedge.edge import Predictor
models = [Predictor.load(".", "tflite", precision) for precision in ("float32", "int8")]
numpy.save("scores.npy", [model.predict(numpy.load("windows.npy")) for model in models])
print(*{"tflite_runtime", "ai_edge_litert"} & sys.modules.keys())
"""
    int8 = Network.from_bytes((tmp_path / "network.int8.npz").read_bytes())
    for executable, runtime in (
        (DEVICE_PYTHON, "tflite_runtime"),
        (sys.executable, "ai_edge_litert"),
    ):
        done = python("-c", script, executable=executable, cwd=tmp_path)
        assert done.stdout.split() == [runtime], done.stderr
        real, whole = np.load(tmp_path / "scores.npy")
        np.testing.assert_allclose(real, network(windows), atol=1e-5)
        assert np.median(np.abs(whole - int8(windows))) < 1e-5
        np.testing.assert_allclose(whole, network(windows), atol=0.05)


@pytest.mark.parametrize(("sparsity", "block", "share"), [(0.9, (1, 1), 0.3), (0.8, (16, 4), 0.3)])
def test_pruned_files_are_smaller_than_dense_ones(sparsity, block, share):
    shape = {"ticks": 8, "features": 32, "hidden": (256, 128), "block": block}
    dense, pruned = (
        model_sizes(bundle_of(random_network(**shape, sparsity=level), targets=host_targets()))
        for level in (0, sparsity)
    )
    assert all(pruned[name] <= dense[name] for name in dense)
    assert pruned["model.tflite"] < share * dense["model.tflite"]
    assert (
        pruned[backends.artifact("native", "int8")]
        < 0.6 * dense[backends.artifact("native", "int8")]
    )
