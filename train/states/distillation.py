"""Knowledge distillation turns every state's detectors into the one Network that ships."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...edge import Bools, Dense, Floats, Framing, Network, Samples
from ...edge.network import Scale
from ...edge.summary import Squash
from ..nn.layers import fold_scaling, he_layers, with_output
from ..nn.loop import Schedule, one_thread
from ..nn.stack import Stack
from .data import StateData
from .distillation_set import DistillationSet
from .dropout import modality_losses
from .features import SPANS, Statistic
from .study import Detectors

_HINGES, _HINGE_SLOPE = 0.75, 4


def teacher_log_odds(examples: DistillationSet, detectors: Detectors, framing: Framing) -> Floats:
    """Return [n, states] targets. As a sensor fades from a window, the others take over."""
    targets = np.empty(examples.seen.labels.shape)
    fresh = np.flatnonzero(examples.gone < 1)
    targets[fresh] = detectors(examples.intact.take(fresh).windows)
    targets[examples.gone == 1] = 0
    for index, lost in enumerate(modality_losses(framing.modalities)):
        if len(rows := np.flatnonzero(examples.loss == index)):
            fallback = detectors(examples.intact.take(rows).windows, lost)
            targets[rows] += examples.gone[rows, None] * (fallback - targets[rows])
    return targets


def inputs_of(detectors: Detectors, data: StateData) -> tuple[Network, Bools]:
    """Return the network's front, and [states, inputs]: which inputs each state's neurons read.

    The front scales as the detectors do, so that a linear detector is linear for the network too.
    """
    own = [detectors.columns(state) for state in range(len(data.states))]
    used, signs = np.unique(np.concatenate(own)), _stillness_statistics(data)
    reads = np.array([np.append(np.isin(used, columns), [True] * len(signs)) for columns in own])
    scaling = detectors.scaling.take(used)

    def longer(values: Floats, of_signs: float) -> Floats:
        return np.pad(values, (0, len(signs)), constant_values=of_signs)

    layers = (
        detectors.features.take(used).extended(signs).layer,
        Squash(longer(scaling.squash.centre, 1), longer(scaling.squash.spread, 0.05)),
        Scale(longer(scaling.scale.low, -0.9), longer(scaling.scale.gain, 1 / 0.9)),
    )
    return Network(data.framing.window_ticks, len(data.framing.features), layers), reads > 0


def _stillness_statistics(data: StateData) -> list[Statistic]:
    """Measure how still each modality's liveliest features are, to tell a lost sensor from calm."""
    framing, ticks = data.framing, data.unlabelled.windows.ticks
    lively, length = (np.diff(ticks, axis=0) != 0).mean(axis=0), framing.window_ticks
    short = min(length - 1, round(SPANS[0] / framing.tick_seconds))
    order = sorted(range(len(lively)), key=lambda c: (-lively[c], framing.features[c]))
    found = []
    for modality in sorted(set(framing.modalities)) if modality_losses(framing.modalities) else ():
        for column in [c for c in order if framing.modalities[c] == modality][:2]:
            name, median = f"{framing.features[column]}: still", framing.medians[column]
            at_median = Statistic(name, (modality, ""), (column,), 0, length, "within", median)
            spans = sorted({short, length - 1} - {0})
            found += [at_median, *(replace(at_median, lag=1, ticks=n, origin=0) for n in spans)]
    return found


def distil(
    train: Samples, targets: Floats, front: Network, reads: Bools, hidden: Sequence[int], seed: int
) -> Network:
    """Train a network whose log-odds follow `targets`, [n, states], whoever supplied them."""
    rng = np.random.default_rng([seed, 10])
    x = train.predict_with(lambda windows: front(windows, np.float32))
    centre, spread = x.mean(axis=0), np.full(x.shape[1], 0.25, np.float32)
    level, size = targets.mean(axis=0), np.maximum(targets.std(axis=0), 1e-6)
    x, y = (x - centre) / spread, (targets - level) / size
    schedule = Schedule(4e-3, ramp_steps=min(6000, 25 * sum(hidden) + 1000), decay=0.05)
    with one_thread():
        stack = Stack(_initial_layers(x, reads, hidden, rng))
        stack.hold_zeros()
        batches = rng.integers(len(x), size=(schedule.ramp_steps, 256))
        first, *middle, last = stack.regress(x, y, batches, schedule)
    last = Dense(last.weight * size[:, None], last.bias * size + level)
    return front.with_dense(
        with_output([fold_scaling(first, centre, spread), *middle, last], "sigmoid")
    )


def _initial_layers(
    x: Floats, reads: Bools, hidden: Sequence[int], rng: np.random.Generator
) -> list[Dense]:
    """Draw layers in which each state has a share of the first, reading only its own features.

    Most neurons start as a sharp bend in one feature, which is what a forest is made of.
    """
    states, inputs = reads.shape
    first, *middle, last = he_layers([inputs, *hidden, states], rng)
    mask = reads[np.arange(hidden[0]) % states] if hidden[0] >= states else True
    weight, bias = first.weight * mask, first.bias.copy()
    for neuron in range(int(_HINGES * hidden[0])):
        column = rng.choice(np.flatnonzero(weight[neuron]))
        slope = rng.choice([-1, 1]) * _HINGE_SLOPE
        weight[neuron] /= 50
        weight[neuron, column], bias[neuron] = slope, -slope * rng.choice(x[:, column])
    return [Dense(weight, bias, "relu"), *middle, replace(last, weight=last.weight / 30)]
