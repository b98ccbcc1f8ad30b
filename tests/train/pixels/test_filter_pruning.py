"""The pruners, on convolutions."""

from dataclasses import replace

import numpy as np
import pytest
from pixel_helpers import pixel_network

from affectedge.edge.metrics import ccc
from affectedge.edge.network import Conv
from affectedge.edge.samples import Samples
from affectedge.edge.screen import Clips
from affectedge.train.nn.convolution import ConvStack
from affectedge.train.pixels.pruning import FilterPruning
from affectedge.train.pruning.options import Variance


@pytest.fixture(scope="module")
def pruning():
    filters = [(16, 3, 2, 2), (16, 2, 1, 2)]
    network, windows = pixel_network((13, 21), filters, hidden=(16,), outputs=1, windows=360)
    labels = network(windows)[:, 0] + np.random.default_rng(0).normal(0, 0.1, 360)
    clips = Clips(windows.reshape(-1, 3, 13, 21), np.arange(1, 720, 2), 2, 2)
    players = np.arange(360) % 3
    samples = Samples(clips, labels, players, players, np.arange(360.0), ("a", "b", "c"))
    return FilterPruning(
        network, samples.take(np.arange(300)), samples.take(np.arange(300, 360)), 0
    )


def follows(pruning, network):
    return ccc(*(pruning.validation.predict_with(model) for model in (network, pruning.network)))


def test_torch_trains_the_function_that_is_exported(pruning):
    windows, rng = pruning.validation.windows, np.random.default_rng(0)
    stack = ConvStack(pruning.network, standard=(rng.random(54), 0.1 + rng.random(54)))
    np.testing.assert_allclose(
        stack.predict_with(windows),
        pruning.network.with_dense(stack.layers())(windows[:]),
        atol=1e-4,
    )


def test_gradients_match_finite_differences(pruning):
    network, windows = pruning.network, pruning.validation.windows[:4]
    for index, (x, gradient) in enumerate(ConvStack(network).sensitivities(windows)):
        np.testing.assert_allclose(x, network.trace(windows)[index], atol=1e-5)
        layers = list(network.dense)
        layers[index] = replace(layers[index], bias=layers[index].bias + 1e-5)
        change = (network.with_dense(layers)(windows) - network(windows))[:, 0] / 1e-5
        np.testing.assert_allclose(gradient.sum(axis=(1, 2)), change, atol=0.01, rtol=0.01)


def test_the_score_averages_inputs_and_sums_gradients_over_places(pruning):
    network, samples = pruning.network, pruning.validation
    first, windows = network.dense[0], samples.windows[:]
    images = windows.transpose(0, 2, 3, 1) / 255
    a = [images[:, y : y + 3, x : x + 3] for y in range(0, 11, 2) for x in range(0, 19, 2)]
    errors = 2 * (network(windows)[:, 0] - samples.labels)
    d = ConvStack(network).sensitivities(windows)[0][1] * errors[:, None, None]
    moments = np.outer((d**2).sum(axis=1).mean(axis=0), np.square(a).mean(axis=(0, 1)))
    found = FilterPruning(network, samples, samples, 0).moments
    np.testing.assert_allclose(found.scores(Variance(0))[0], first.weight**2 * moments / 2, 1e-3)
    assert (found.scores(Variance(1))[0] > found.scores(Variance(0))[0]).any()


@pytest.mark.parametrize("name", ["cp-g", "cp-l", "cp-vr", "bp-vr", "np-in", "np-vr"])
def test_each_pruner_thins_the_convolutions(pruning, name):
    dense, pruned = pruning.network, pruning.prepare(name)(0.6)
    assert 0.25 < pruned.weights / dense.weights <= 0.401
    for before, after in zip(dense.dense[:2], pruned.dense, strict=False):
        assert isinstance(after, Conv)
        assert np.count_nonzero(after.weight) < before.weight.size
        assert (len(after.bias) < 16) == name.startswith("np")
    if name in ("np-vr", "bp-vr"):
        assert follows(pruning, pruned) > 0.5 + follows(pruning, pruning.prepare("np-in")(0.6))


def test_np_vr_finds_the_filters_and_planes_that_matter(pruning):
    """Half of the filters repeat the others, and half of the planes are never read."""
    first, second, *rest = pruning.network.dense
    first = first.keep_outputs(np.arange(16) % 8)
    first = replace(first, weight=(first.by_source(6) * [1, 0, 0, 1, 1, 0]).reshape(16, -1))
    second = second.keep_outputs(np.arange(16) % 8)
    hidden = rest[0].keep_outputs(np.arange(16) % 8)
    doubled = replace(pruning, network=pruning.network.with_dense([first, second, hidden, rest[1]]))
    pruned = doubled.prepare("np-vr")(0.65)
    assert (pruned.shape, sorted(pruned.pixels.planes)) == ("3p-8c-8c-8-1", [0, 3, 4])
    assert follows(doubled, pruned) > 0.995
