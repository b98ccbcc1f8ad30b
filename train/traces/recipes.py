"""This module holds the two recipes for training a dense network: ours and the paper's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from ...edge import Dense, Floats, Ints, Network
from ...edge.metrics import ccc
from ..data.dataset import TraceData
from ..data.scaling import input_scaling, window_means
from ..nn.layers import VarianceMatch, fold_scaling, forward, he_layers
from ..nn.loop import Schedule, ccc_loss, descend, epochs, stop_early
from ..nn.stack import Stack
from .ensemble import ensemble

Recipe = Callable[[TraceData, Sequence[int], np.random.Generator], Network]

INPUT_SPREAD = 0.25  # about the standard deviation of a feature that is scaled to 0..1
_DIRECT_LEAD = 0.965  # of 1 - CCC; at a CCC of 0.4, a lead of 0.02, which chance seldom gives


def paper_examples(data: TraceData) -> tuple[Network, Floats, Floats]:
    """Return the paper's scaling, its scaled training windows, and their labels, [n, 1]."""
    inputs, framing = input_scaling(data, min_variance=0.01), data.framing
    hop = max(1, framing.window_ticks - round(1 / framing.tick_seconds))  # a 1 s overlap
    ticks = np.round(data.train.seconds / framing.tick_seconds).astype(np.int64)
    spaced = np.flatnonzero((ticks + 1 - framing.window_ticks) % hop == 0)
    train = data.train.take(spaced) if len(spaced) else data.train
    return inputs, train.predict_with(lambda w: inputs(w, np.float32)), train.labels[:, None]


def paper(data: TraceData, hidden: Sequence[int], rng: np.random.Generator) -> Network:
    """Follow Pinitas and Katsifis: MSE, Adam, 100 epochs, batches of 200, no regularisation."""
    inputs, x, y = paper_examples(data)
    stack = Stack(he_layers([inputs.outputs, *hidden, 1], rng))
    return inputs.with_dense(stack.regress(x, y, epochs(len(x), 200, 100, rng), Schedule(1e-3)))


def default(data: TraceData, hidden: Sequence[int], rng: np.random.Generator) -> Network:
    """Distil the ensemble, unless learning from the labels themselves is clearly better.

    The student wins where labels are as noisy as people's usually are.
    """
    validation = data.validation.at_most(8192)
    student, direct = _distilled(data, hidden, rng), _direct(data, hidden, rng)
    losses = [1 - ccc(validation.predict_with(n), validation.labels) for n in (student, direct)]
    return direct if losses[1] < _DIRECT_LEAD * losses[0] else student


def _small_layers(widths: Sequence[int], rng: np.random.Generator) -> list[Dense]:
    """Draw small first and last weights, to leave little random structure for a pruner to keep."""
    layers = he_layers(widths, rng)
    for index in (0, -1):
        layers[index] = replace(layers[index], weight=layers[index].weight * 0.1)
    return layers


def _distilled(data: TraceData, hidden: Sequence[int], rng: np.random.Generator) -> Network:
    """Fit the ensemble's outputs from each feature's mean over the window."""
    inputs, train, ticks = input_scaling(data), data.train.at_most(16384), data.framing.window_ticks
    targets = ensemble(data, int(rng.integers(2**32)))(train)[:, None]
    y = (targets - targets.mean()) / max(targets.std(), 1e-12)
    means = train.predict_with(window_means(inputs))
    centre, spread = means.mean(axis=0), np.full(means.shape[1], INPUT_SPREAD, np.float32)
    stack = Stack(_small_layers([len(centre), *hidden, 1], rng))
    # Adam moves every weight alike, so a deeper network needs smaller steps.
    schedule = Schedule(2e-2 / len(hidden) ** 2, ramp_steps=800, decay=0.1)
    batches = rng.integers(len(y), size=(schedule.ramp_steps, 256))
    first, *rest = stack.regress((means - centre) / spread, y, batches, schedule)
    layers = [fold_scaling(first, centre, spread), *rest]
    first, *rest = VarianceMatch.fit(forward(layers, means), train.labels).folded_into(layers)
    return inputs.with_dense([replace(first, weight=np.tile(first.weight / ticks, ticks)), *rest])


def _direct(data: TraceData, hidden: Sequence[int], rng: np.random.Generator) -> Network:
    """Minimise 1 - CCC, with input noise, weight decay, weight averaging and early stopping."""
    inputs, train = input_scaling(data), data.train
    calibration, validation = train.at_most(2048), data.validation.at_most(4096)
    seen, unseen = (
        s.predict_with(lambda w: inputs(w, np.float32)) for s in (calibration, validation)
    )
    centre, spread = seen.mean(axis=0), np.full(inputs.outputs, INPUT_SPREAD, np.float32)
    *body, last = _small_layers([inputs.outputs, *hidden, 1], rng)
    stack = Stack([*body, replace(last, bias=train.labels.mean()[None])])
    noise = torch.Generator().manual_seed(int(rng.integers(2**63)))
    noise_scale = min(1, data.framing.window_ticks / 12) ** 0.5  # fewer ticks average out less

    def loss(batch: Ints) -> torch.Tensor:
        x = (inputs(train.windows[batch], np.float32) - centre) / spread
        x += noise_scale * torch.randn(x.shape, generator=noise).numpy()
        return ccc_loss(stack(x)[:, 0], torch.from_numpy(train.labels[batch]))

    def checkpoints() -> Iterator[tuple[float, list[Dense]]]:
        average = [parameter.detach().clone() for parameter in stack.parameters]
        batches = (rng.integers(len(train), size=256) for _ in range(2000))
        # Decay compounds through the layers, so a deeper network takes less in each.
        schedule = Schedule(1e-3, decay=30 / len(hidden))
        for step in descend(stack.parameters, loss, batches, schedule):
            for mean, parameter in zip(average, stack.parameters, strict=True):
                mean.lerp_(parameter.detach(), max(0.02, 1 / step))
            if step % 50 == 0:
                first, *rest = stack.layers(average)
                layers = [fold_scaling(first, centre, spread), *rest]
                match = VarianceMatch.fit(forward(layers, seen), calibration.labels)
                layers = match.folded_into(layers)
                yield ccc(forward(layers, unseen), validation.labels), layers

    return inputs.with_dense(stop_early(checkpoints(), patience=4, min_gain=1e-3))


RECIPES: dict[str, Recipe] = {"default": default, "paper": paper}
