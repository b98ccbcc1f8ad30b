"""Post-training quantisation turns a float32 Network into an int8 one, once for every format."""

from dataclasses import replace

import numpy as np

from ..edge import Dense, Floats, InputError, Network
from ..edge.backends import TOLERANCE
from ..edge.network import LEVELS, Conv, IntDense, IntScale, Layer, Pixels, Scale

# This is just short of LEVELS, so common values such as 1/2 don't fall where runtimes round apart.
_INPUT_LEVELS = LEVELS - 0.11
_BYTE_WEIGHTS = LEVELS // 2  # pixels use eight bits, so two products fit in int16 only with these
_HEADROOM = 1.1  # other players will drive a neuron a little harder than the calibration did
_STEPS = (1e-6, 16.0)  # within these, runtimes accept the step and the bias fits in int32


def quantise(network: Network, windows: Floats) -> Network:
    """Return the network in int8, calibrated on `windows`, which must be training players'."""
    *before, scale = network.front.layers
    *hidden, last = network.dense
    if not isinstance(scale, Scale | Pixels) or any(layer.activation != "relu" for layer in hidden):
        raise InputError("int8 needs scaled inputs and ReLU hidden layers; use float32")
    values = network.trace(windows)
    layers: list[Layer]
    if isinstance(scale, Pixels):
        layers, level = [replace(scale, gain=1.0)], scale.gain
    else:
        layers = [*before, IntScale(scale.low, scale.gain * _INPUT_LEVELS)]
        level = 1 / _INPUT_LEVELS
    x = replace(network, layers=tuple(layers))(windows, np.float32)
    worth: Floats = np.array([level])  # of one level of each neuron, filter or input

    for index, layer in enumerate(hidden):
        units, rows = len(layer.bias), _input_rows(layer, x)
        wanted = _real_sums(layer, values[index])
        outputs = values[index + 1].reshape(-1, units)
        importance = np.square(network.dense[index + 1].weight).reshape(-1, units).sum(axis=0)
        weight = layer.weight * np.resize(worth, layer.weight.shape[1])
        most = _BYTE_WEIGHTS if network.pixels and not index else LEVELS
        by_weight, trials = np.abs(weight).max(axis=1) / most, []
        for share in (0.25, 0.5, 0.75, 0.9, 1.0):
            step, new_worth = _equalise(by_weight, outputs.max(axis=0), share)
            made = _to_int8(layer, weight / new_worth[:, None], step, rows, wanted / new_worth)
            found = made(x).reshape(-1, units) * new_worth
            trials.append((np.square(found - outputs).mean(axis=0) @ importance, made, new_worth))
        _, made, worth = min(trials, key=lambda found: found[0])
        layers.append(made)
        x = made(x)

    weight, wanted = last.weight * np.resize(worth, x.shape[1]), _real_sums(last, values[-2])
    step = max(np.abs(weight).max() / LEVELS, np.abs(wanted).max() / 2**29, 1e-30)
    return replace(network, layers=(*layers, _to_int8(last, weight, step, x, wanted)))


def _input_rows(layer: Dense, x: Floats) -> Floats:
    """Return what the weights multiply. Only means are needed, so a Conv gets its mean patch."""
    if isinstance(layer, Conv):
        patch: Floats = layer.patches(x.mean(axis=0, dtype=np.float64)[None]).mean(axis=(1, 2))
        return patch.reshape(1, -1)
    return x


def _real_sums(layer: Dense, x: Floats) -> Floats:
    return Dense(layer.weight, layer.bias)(_input_rows(layer, x))


def _equalise(by_weight: Floats, peaks: Floats, share: float) -> tuple[float, Floats]:
    """Return one step for all of a layer's weights, and what a level of each neuron is worth.

    This is cross-layer equalisation: a ReLU neuron can be rescaled freely, which gives it most of
    the benefit of a step of its own. This `share` of neurons use their whole output range, and the
    rest their whole weight range.
    """
    by_output = peaks * _HEADROOM / LEVELS
    alive = by_output > 0
    ratios = by_weight[alive] / by_output[alive]
    step = float(np.clip(np.quantile(ratios, share) if alive.any() else 1e-2, *_STEPS))
    worth = np.maximum(by_output, by_weight / step)
    worth[worth == 0] = 1e-12
    return step, worth


def _to_int8(layer: Dense, weight: Floats, step: float, x: Floats, wanted: Floats) -> Dense:
    """Round a layer to int8, with bias correction for the mean error of all rounding so far."""
    whole = np.clip(np.rint(weight / step), -LEVELS, LEVELS)
    bias = wanted.mean(axis=0, dtype=np.float64) / step - whole @ x.mean(axis=0, dtype=np.float64)
    made = IntDense(whole, np.clip(np.rint(bias), -(2**30), 2**30), layer.activation, step)
    return layer.with_geometry(made) if isinstance(layer, Conv) else made


def tolerance(network: Network, windows: Floats) -> float:
    """Return how far a correct runtime may be from this int8 network's reference.

    Runtimes round a value that is all but halfway in different directions. So this is twice the
    largest effect of moving every such threshold by a twentieth of a level, and at least the
    effect of one level in the last hidden layer.
    """
    last, rng = network.dense[-1], np.random.default_rng(0)
    assert isinstance(last, IntDense)
    repeats = 1 + (31 if network.pixels else 127) // len(windows)
    x, *_, expected = network.trace(np.concatenate([windows] * repeats))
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
