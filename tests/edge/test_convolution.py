"""Convolution and pooling: the reference against torch, and each format against the reference."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from pixel_helpers import pixel_network

from affectedge.edge import InputError, Network
from affectedge.edge.backends.onnx import session
from affectedge.edge.backends.tflite import interpreter
from affectedge.edge.compact import compact
from affectedge.edge.network import Conv, IntConv, Pixels
from affectedge.export.onnx import to_onnx
from affectedge.export.quantise import quantise, tolerance
from affectedge.export.tflite import to_tflite

CASES = {
    "unequal axes": {"size": (23, 40), "filters": [(5, 5, 2, 2), (7, 2, 1, 2)]},
    # Here a transposed axis changes no shape, and only the values can show it.
    "equal axes": {"size": (12, 12), "frames": 4, "filters": [(12, 1, 1, 1), (3, 3, 3, 1)]},
    "equal after pooling": {"size": (6, 6), "filters": [(6, 1, 1, 2), (3, 1, 1, 1)], "hidden": ()},
    "odd sizes, some planes": {"size": (19, 27), "filters": [(4, 4, 3, 3)], "planes": [5, 0, 2]},
    "the paper's": {
        "size": (90, 160),
        "frames": 4,
        "filters": [(8, 5, 2, 2), (16, 5, 2, 2), (20, 3, 1, 2)],
        "windows": 4,
    },
}
case = pytest.mark.parametrize("options", CASES.values(), ids=CASES)


def in_torch(network, windows):
    x = torch.from_numpy(windows[:, network.pixels.planes] / 255)
    for layer in network.dense:
        weight, bias = (torch.tensor(a, dtype=torch.float64) for a in (layer.weight, layer.bias))
        if isinstance(layer, Conv):
            weight = weight.reshape(len(bias), layer.kernel, layer.kernel, -1).permute(0, 3, 1, 2)
            x = torch.max_pool2d(torch.conv2d(x, weight, bias, layer.stride).relu(), layer.pool)
        else:
            x = (x.permute(0, 2, 3, 1).flatten(1) if x.ndim == 4 else x) @ weight.T + bias
            x = x.relu() if layer.activation == "relu" else x
    return x.numpy()


def in_onnx(network, windows):
    loaded = session(to_onnx(network))
    assert loaded.get_inputs()[0].type == "tensor(uint8)"
    return loaded.run(None, {"windows": windows})[0]


def in_tflite(network, windows):
    loaded = interpreter(to_tflite(network))
    (source,), (result,) = loaded.get_input_details(), loaded.get_output_details()
    assert source["dtype"] == np.uint8
    found = []
    for window in windows:
        loaded.set_tensor(source["index"], window[None])
        loaded.invoke()
        found.append(loaded.get_tensor(result["index"])[0])
    return np.array(found)


@case
def test_the_reference_matches_torch_and_survives_saving(options):
    network, windows = pixel_network(**options)
    expected = in_torch(network, windows)
    assert expected.std(axis=0).min() > 0.01
    np.testing.assert_allclose(network(windows), expected, atol=1e-9)
    loaded = Network.from_bytes(network.to_bytes())
    np.testing.assert_allclose(loaded(windows, np.float32, blas=False), expected, atol=1e-4)


@case
@pytest.mark.parametrize("runtime", [in_onnx, in_tflite])
def test_each_runtime_matches_the_reference(options, runtime):
    network, windows = pixel_network(**options)
    np.testing.assert_allclose(runtime(network, windows), network(windows), atol=1e-4)
    whole = Network.from_bytes(quantise(network, windows).to_bytes())
    spread, limit = np.ptp(network(windows)), tolerance(whole, windows)
    assert limit < 0.1 * spread
    np.testing.assert_allclose(runtime(whole, windows), whole(windows), atol=limit)
    np.testing.assert_allclose(whole(windows), network(windows), atol=0.05 * spread)


def test_two_products_of_a_byte_and_a_weight_fit_in_int16():
    """AVX2 without VNNI saturates there."""
    first = quantise(*pixel_network(**CASES["unequal axes"])).dense[0]
    assert isinstance(first, IntConv)
    assert 2**14 < 2 * 255 * np.abs(first.weight.astype(int)).max() < 2**15


def test_few_int8_filters_are_computed_in_pairs():
    graph = onnx.load_from_string(to_onnx(quantise(*pixel_network(**CASES["the paper's"])))).graph
    first = next(node for node in graph.node if node.op_type == "QLinearConv")
    assert {c.name: c.dims for c in graph.initializer}[first.input[3]] == [16, 48, 5, 2]


def test_compaction_drops_dead_filters_and_planes():
    network, windows = pixel_network(**CASES["unequal axes"])
    first, second, hidden, last = network.dense
    weights = first.by_source(6).copy(), second.by_source(5).copy(), hidden.by_source(7).copy()
    weights[0][:, :, [1, 4]] = 0  # planes that nothing reads
    weights[0][2] = 0  # a filter that is a constant
    weights[1][:, :, 3] = 0  # filters that nothing reads
    weights[2][:, :, :2] = 0
    first = replace(first, bias=np.abs(first.bias))
    cut = [
        replace(layer, weight=weight.reshape(len(weight), -1))
        for layer, weight in zip((first, second, hidden), weights, strict=True)
    ]
    network = network.with_dense([*cut, last])
    assert (network.shape, compact(network).shape) == ("6p-5c-7c-9-2", "4p-3c-5c-9-2")
    np.testing.assert_allclose(compact(network)(windows), network(windows), atol=1e-5)


@pytest.mark.parametrize("change", [{"rows": 22}, {"kernel": 30}, {"stride": 0}, {"pool": 11}])
def test_layers_that_do_not_fit_are_refused(change):
    network, _ = pixel_network(**CASES["unequal axes"])
    with pytest.raises(ValueError, match="Conv"):
        network.with_dense([replace(network.dense[0], **change), *network.dense[1:]])
    with pytest.raises(ValueError, match="Pixels"):
        replace(network, layers=(Pixels([6], 23, 40),))
    with pytest.raises(InputError, match="damaged"):
        Network.from_bytes(network.to_bytes()[:-9])
