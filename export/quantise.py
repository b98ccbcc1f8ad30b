"""float32 Network to int8 Network: one pass, for every format."""

from dataclasses import replace

import numpy as np

from ..edge import InputError
from ..edge.arrays import Floats
from ..edge.backends import TOLERANCE
from ..edge.network import LEVELS, Dense, IntDense, IntScale, Layer, Network, Scale

# Just short of LEVELS, so that common values such as 1/2 don't fall where runtimes round apart.
_INPUT_LEVELS = LEVELS - 0.11
_HEADROOM = 1.1  # other players will drive a neuron a little harder than the calibration did
_STEPS = (1e-6, 16.0)  # within these, runtimes accept the step and the bias fits in int32


def quantise(network: Network, windows: Floats) -> Network:
    """Calibrated on `windows`, which must come from training players."""
    *before, scale = network.front.layers
    *hidden, last = network.dense
    if not isinstance(scale, Scale) or any(layer.activation != "relu" for layer in hidden):
        raise InputError("int8 needs scaled inputs and ReLU hidden layers; use float32")
    values = network.trace(windows)
    layers: list[Layer] = [*before, IntScale(scale.low, scale.gain * _INPUT_LEVELS)]
    x = replace(network, layers=tuple(layers))(windows, np.float32)
    worth = np.full(x.shape[1], 1 / _INPUT_LEVELS)  # of one level of each input

    for index, layer in enumerate(hidden):
        wanted = replace(layer, activation="linear")(values[index])
        importance = np.square(network.dense[index + 1].weight).sum(axis=0)
        tries = []
        for share in (0.25, 0.5, 0.75, 0.9, 1.0):
            made, new_worth = _hidden(layer, x, worth, wanted, share)
            error = np.square(made(x) * new_worth - values[index + 1]).mean(axis=0) @ importance
            tries.append((error, made, new_worth))
        _, made, worth = min(tries, key=lambda found: found[0])
        layers.append(made)
        x = made(x)

    weight, wanted = last.weight * worth, replace(last, activation="linear")(values[-2])
    step = max(np.abs(weight).max() / LEVELS, np.abs(wanted).max() / 2**29, 1e-30)
    return replace(network, layers=(*layers, _rounded(last, weight, step, x, wanted)))


def _hidden(
    layer: Dense, x: Floats, worth: Floats, wanted: Floats, share: float
) -> tuple[IntDense, Floats]:
    """A layer with one step for all its weights, and what a level of each neuron is worth.

    A ReLU neuron can be rescaled freely, which gives it most of the benefit of a step of its own.
    This `share` of neurons use their whole output range, and the rest their whole weight range.
    """
    weight = layer.weight * worth
    by_output = np.maximum(wanted.max(axis=0), 0) * _HEADROOM / LEVELS
    by_weight = np.abs(weight).max(axis=1) / LEVELS
    alive = by_output > 0
    ratios = by_weight[alive] / by_output[alive]
    step = float(np.clip(np.quantile(ratios, share) if alive.any() else 1e-2, *_STEPS))
    new_worth = np.maximum(by_output, by_weight / step)
    new_worth[new_worth == 0] = 1e-12
    return _rounded(layer, weight / new_worth[:, None], step, x, wanted / new_worth), new_worth


def _rounded(layer: Dense, weight: Floats, step: float, x: Floats, wanted: Floats) -> IntDense:
    """The bias takes up the mean error of all the rounding so far."""
    whole = np.clip(np.rint(weight / step), -LEVELS, LEVELS)
    bias = wanted.mean(axis=0, dtype=np.float64) / step - whole @ x.mean(axis=0, dtype=np.float64)
    return IntDense(whole, np.clip(np.rint(bias), -(2**30), 2**30), layer.activation, step)


def tolerance(network: Network, windows: Floats) -> float:
    """How far a correct runtime may be from this int8 network's reference.

    Runtimes round a value that is all but halfway in different directions. So this is twice the
    largest effect of moving every such threshold by a twentieth of a level, and at least the
    effect of one level in the last hidden layer.
    """
    last, rng = network.dense[-1], np.random.default_rng(0)
    assert isinstance(last, IntDense)
    x, *_, expected = network.trace(np.tile(windows, (1 + 127 // len(windows), 1, 1)))
    if network.summary:  # runtimes sum in different orders, so the inputs may round apart too
        *before, scale = network.front.layers
        assert isinstance(scale, Scale)
        real = replace(network, layers=tuple(before))(windows)
        exact: Floats = (np.resize(real, x.shape) - scale.low) * scale.gain
        x = np.rint(np.clip(exact + rng.uniform(-0.05, 0.05, exact.shape), 0, LEVELS))
    for layer in network.dense[:-1]:
        assert isinstance(layer, IntDense)
        exact = layer.as_real()(x)
        x = np.rint(np.clip(exact + rng.uniform(-0.05, 0.05, exact.shape), 0, LEVELS))
    one_level = np.abs(last.as_real().weight).max()
    return float(2 * max(np.abs(last(x) - expected).max(), one_level) + TOLERANCE)
