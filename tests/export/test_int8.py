from dataclasses import replace

import numpy as np
import pytest

from affectedge.edge import Manifest, Network, Predictor, backends
from affectedge.edge.metrics import ccc
from affectedge.export.bundle import make_bundle
from affectedge.export.c.libraries import host_targets
from affectedge.export.quantise import quantise
from affectedge.export.verify import verify
from helpers import bundle_of, in_whole_numbers, random_network, trained


@pytest.fixture(scope="module")
def wide(data):
    return trained(data, "default", [256], seed=0)


def bundled(network, data, validation):
    manifest = Manifest(data.framing, ("arousal",), {}, simulated=True)
    return make_bundle(network, manifest, data.train.windows[:], validation, host_targets())


def test_the_reference_is_integer_arithmetic():
    network, _, windows = random_network(features=40, hidden=(50, 9), select=True)
    int8 = Network.from_bytes(quantise(network, windows).to_bytes())
    assert [layer.weight.dtype for layer in int8.dense] == [np.int8] * 3
    np.testing.assert_array_equal(int8(windows), in_whole_numbers(int8, windows))


def test_neurons_and_features_of_very_different_scales_keep_their_precision():
    network, _, windows = random_network(features=20, hidden=(30,))
    gains = 10 ** np.linspace(-3, 3, 30)
    first, last = network.dense
    first = replace(first, weight=first.weight * gains[:, None], bias=first.bias * gains)
    uneven = network.with_dense([first, replace(last, weight=last.weight / gains)])
    assert ccc(quantise(uneven, windows)(windows), network(windows)) > 0.999


@pytest.mark.parametrize("bias", [0, 1e4, -1e4])
def test_empty_rows_keep_their_bias_in_every_runtime(bias):
    network, manifest, windows = random_network(hidden=(32, 32), block=(16, 4), sparsity=0.3)
    first, *rest = network.dense
    weight, biases = first.weight.copy(), first.bias.copy()
    weight[3], biases[3] = 1e-12 * weight[3], bias
    rest[0] = replace(rest[0], weight=rest[0].weight * np.where(np.arange(32) == 3, 1e-4, 1))
    network = network.with_dense([replace(first, weight=weight, bias=biases), *rest])
    bundle = bundle_of((network, manifest, windows), targets=host_targets())
    verify(bundle, network, windows)
    for backend in backends.NAMES:
        found = Predictor(bundle, backend, "int8").predict(windows)
        np.testing.assert_allclose(found, network(windows), atol=0.05)


def test_int8_is_the_native_default_where_it_is_accurate_and_faster(wide, data):
    bundle = bundled(wide, data, data.validation)
    assert [Predictor(bundle, name).precision for name in backends.NAMES] == ["int8"] + [
        "float32"
    ] * 3
    assert Predictor(bundle, "native", "float32").precision == "float32"
    for backend in backends.NAMES:
        found = data.test.predict_with(Predictor(bundle, backend, "int8").predict)
        assert (
            ccc(found, data.test.labels)
            > ccc(data.test.predict_with(wide), data.test.labels) - 0.005
        )


def test_int8_is_not_the_default_where_it_gains_nothing(data):
    small = trained(data, "default", [2], seed=0)
    assert bundled(small, data, data.validation).manifest.native_precision == "float32"


def test_int8_is_not_the_default_where_it_loses_accuracy(wide, data):
    # These players' values barely move, so all that there is to predict is lost in rounding.
    windows = data.validation.windows
    centre = windows.ticks.mean(axis=0)
    calm = replace(windows, ticks=centre + (windows.ticks - centre) / 1000)
    validation = replace(data.validation, windows=calm, labels=wide(calm[:])[:, 0])
    assert bundled(wide, data, validation).manifest.native_precision == "float32"
