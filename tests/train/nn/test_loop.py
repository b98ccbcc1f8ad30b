"""The one training loop, against plain torch modules, and the pieces round it."""

from itertools import pairwise

import numpy as np
import pytest
import torch

from affectedge.edge.network import activate
from affectedge.train.nn.layers import VarianceMatch, forward, he_layers
from affectedge.train.nn.loop import Schedule, epochs, stop_early
from affectedge.train.nn.stack import Stack


@pytest.mark.parametrize("widths", [[6, 24, 16, 2], [130, 160, 20, 140, 130, 2], [130, 140]])
def test_it_takes_the_steps_of_a_plain_torch_script(widths):
    """Layers that are wide at both ends run in oneDNN, where the processor has AVX-512."""
    rng = np.random.default_rng(0)
    layers = he_layers(widths, rng)
    x, y = rng.random((200, widths[0]), np.float32), rng.random((200, widths[-1]), np.float32)
    batches = rng.integers(200, size=(30, 32))
    ours = Stack(layers).regress(x, y, batches, Schedule(1e-3, ramp_steps=30, decay=5.0))

    linear = [torch.nn.Linear(*pair) for pair in pairwise(widths)]
    for module, layer in zip(linear, layers, strict=True):
        module.load_state_dict(
            {name: torch.tensor(getattr(layer, name)) for name in ("weight", "bias")}
        )
    model = torch.nn.Sequential(*(m for module in linear for m in (module, torch.nn.ReLU())))[:-1]
    optimiser = torch.optim.Adam(model.parameters())
    for step, batch in enumerate(batches):
        optimiser.param_groups[0]["lr"] = rate = 1e-3 * min((step + 1) / 20, 1 - step / 30)
        optimiser.zero_grad()
        (model(torch.tensor(x[batch])) - torch.tensor(y[batch])).square().mean().backward()
        for module in linear:
            module.weight.data *= 1 - rate * 5.0
        optimiser.step()
    theirs = model(torch.tensor(x)).detach().numpy()
    assert np.abs(forward(layers, x) - theirs).max() > 0.1
    np.testing.assert_allclose(forward(ours, x), theirs, atol=2e-3)


def test_sensitivities_of_wide_layers_match_finite_differences():
    rng = np.random.default_rng(0)
    layers, x = he_layers([130, 160, 140, 20, 1], rng), rng.random((5, 130), np.float32)
    for index, (inputs, gradient) in enumerate(Stack(layers).sensitivities(x)):
        np.testing.assert_allclose(inputs, forward(layers[:index], x), atol=1e-4)
        before, layer, after = inputs.astype(np.float64), layers[index], layers[index + 1 :]
        z, step = before @ layer.weight.T + layer.bias, rng.normal(size=len(layer.bias))
        ends = (forward(after, activate(z + h * step, layer.activation)) for h in (1e-8, 0))
        slope = np.subtract(*ends)[:, 0] / 1e-8
        np.testing.assert_allclose(gradient[:, 0] @ step, slope, atol=1e-3)


def test_each_epoch_has_every_row_once_in_a_new_order():
    batches = list(epochs(10, 4, 2, np.random.default_rng(0)))
    assert list(map(len, batches)) == [4, 4, 2] * 2
    first, second = np.concatenate(batches).reshape(2, 10).tolist()
    assert first != second
    assert sorted(first) == sorted(second) == list(range(10))


def test_stopping_early_returns_the_best_and_trains_no_further():
    checkpoints = iter(zip([1, 0, 3, 3.05, 2, 9], "abcdef", strict=True))
    assert stop_early(checkpoints, patience=2, min_gain=0.1) == "c"
    assert list(checkpoints) == [(9, "f")]


def test_a_variance_match_gives_the_labels_mean_and_spread():
    rng = np.random.default_rng(0)
    layers, x, labels = he_layers([3, 8, 1], rng), rng.random((99, 3)), rng.normal(0.5, 0.05, 99)
    match = VarianceMatch.fit(forward(layers, x), labels)
    for found in (match(forward(layers, x)), forward(match.folded_into(layers), x)):
        assert (found.mean(), found.std()) == pytest.approx((labels.mean(), labels.std()), rel=1e-4)
    constant = np.float32(0.3) + np.spacing(np.float32(0.3)) * (np.arange(99) % 2)
    assert VarianceMatch.fit(constant, labels)(np.array([7.0])) == pytest.approx(labels.mean())
