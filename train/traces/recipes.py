"""The two ways to train a dense network."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from ...edge import Network
from ...edge.arrays import Floats
from ...edge.metrics import ccc
from ...edge.network import Dense
from ..data.dataset import TraceData
from ..data.scaling import front, window_means
from ..nn.backprop import Regression
from ..nn.fit import Stack, absorb, ccc_loss, forward, he_layers, ramp, with_output
from .ensemble import ensemble

Recipe = Callable[[TraceData, Sequence[int], np.random.Generator], Network]

INPUT_SPREAD = 0.25  # about the standard deviation of a feature that is scaled to 0..1
_CLEARLY = 0.965  # of 1 - CCC; at a CCC of 0.4, a lead of 0.02, which chance seldom gives


def paper_examples(data: TraceData) -> tuple[Network, Floats, Floats]:
    """The paper's scaling, its scaled training windows, and their labels, [n, 1]."""
    inputs, framing = front(data, min_variance=0.01), data.framing
    hop = max(1, framing.window_ticks - round(1 / framing.tick_seconds))  # a 1 s overlap
    ticks = np.round(data.train.seconds / framing.tick_seconds).astype(np.int64)
    spaced = np.flatnonzero((ticks + 1 - framing.window_ticks) % hop == 0)
    train = data.train.take(spaced) if len(spaced) else data.train
    return inputs, train.through(lambda w: inputs(w, np.float32)), train.labels[:, None]


def paper(data: TraceData, hidden: Sequence[int], rng: np.random.Generator) -> Network:
    """Pinitas and Katsifis: MSE, Adam, 100 epochs, batches of 200, and no regularisation."""
    inputs, x, y = paper_examples(data)
    stack = Regression(he_layers([inputs.outputs, *hidden, 1], rng), rate=1e-3)
    for epoch in range(100):
        order = rng.permutation(len(x))
        for batch in np.split(order, range(200, len(order), 200)):
            stack.step(x[batch], y[batch])
        if epoch % 3 == 1:
            stack.sort()
    return inputs.with_dense(stack.layers())


def default(data: TraceData, hidden: Sequence[int], rng: np.random.Generator) -> Network:
    """A student of the ensemble, unless learning from the labels themselves is clearly better.

    The student wins where labels are as noisy as people's usually are.
    """
    validation = data.validation.at_most(8192)
    networks = _distilled(data, hidden, rng), _direct(data, hidden, rng)
    student, direct = (1 - ccc(validation.through(n), validation.labels) for n in networks)
    return networks[direct < _CLEARLY * student]


def _small_layers(widths: Sequence[int], rng: np.random.Generator) -> list[Dense]:
    """Small first weights leave little random structure for the pruner to preserve."""
    layers = he_layers(widths, rng)
    for index in (0, -1):
        layers[index] = replace(layers[index], weight=layers[index].weight * 0.1)
    return layers


def _distilled(data: TraceData, hidden: Sequence[int], rng: np.random.Generator) -> Network:
    """Fitted to the ensemble's outputs. It reads each feature's mean over the window."""
    inputs, train, ticks, steps = (
        front(data),
        data.train.at_most(16384),
        data.framing.window_ticks,
        800,
    )
    taught = ensemble(data, int(rng.integers(2**32)))(train)
    y = torch.from_numpy((taught - taught.mean()) / max(taught.std(), 1e-12)).float()
    means = train.through(window_means(inputs))
    centre, spread = means.mean(axis=0), np.full(means.shape[1], INPUT_SPREAD, np.float32)
    x = (means - centre) / spread

    # Adam moves every weight alike, so a deeper network needs smaller steps.
    peak = 2e-2 / len(hidden) ** 2
    stack = Stack(_small_layers([x.shape[1], *hidden, 1], rng), peak, decay=0.1)
    for step, batch in enumerate(rng.integers(len(x), size=(steps, 256))):
        loss = torch.nn.functional.mse_loss(stack(x[batch])[:, 0], y[batch])
        stack.descend(loss, peak * ramp(step, steps))
    first, *rest = stack.layers()
    first, *rest = _matched([absorb(first, centre, spread), *rest], means, train.labels)
    return inputs.with_dense([replace(first, weight=np.tile(first.weight / ticks, ticks)), *rest])


def _direct(data: TraceData, hidden: Sequence[int], rng: np.random.Generator) -> Network:
    """CCC loss, with input noise, weight decay, weight averaging and early stopping."""
    steps, check_every, patience = 2000, 50, 4
    inputs, train = front(data), data.train
    calibration, validation = train.at_most(2048), data.validation.at_most(4096)
    seen, unseen = (s.through(lambda w: inputs(w, np.float32)) for s in (calibration, validation))
    centre, spread = seen.mean(axis=0), np.full(inputs.outputs, INPUT_SPREAD, np.float32)

    layers = _small_layers([inputs.outputs, *hidden, 1], rng)
    layers[-1] = replace(layers[-1], bias=train.labels.mean()[None])
    # Decay compounds through the layers, so a deeper network takes less in each.
    stack = Stack(layers, rate=1e-3, decay=30 / len(hidden))
    average = [parameter.clone() for parameter in stack.parameters()]
    noise = torch.Generator().manual_seed(int(rng.integers(2**63)))
    loudness = min(1, data.framing.window_ticks / 12) ** 0.5  # fewer ticks average less of it out

    best, best_score, best_step = layers, -np.inf, 0
    for step in range(1, steps + 1):
        batch = rng.integers(len(train), size=256)
        x = (inputs(train.windows[batch], np.float32) - centre) / spread
        x += loudness * torch.randn(x.shape, generator=noise).numpy()
        stack.descend(ccc_loss(stack(x)[:, 0], torch.from_numpy(train.labels[batch])))
        for mean, parameter in zip(average, stack.parameters(), strict=True):
            mean.lerp_(parameter, max(0.02, 1 / step))
        if step % check_every == 0:
            first, *rest = stack.layers(average)
            layers = _matched([absorb(first, centre, spread), *rest], seen, calibration.labels)
            score = ccc(forward(layers, unseen), validation.labels)
            if score > best_score + 1e-3:
                best, best_score, best_step = layers, score, step
            elif step - best_step >= patience * check_every:
                break
    return inputs.with_dense(best)


def _matched(layers: Sequence[Dense], x: Floats, labels: Floats) -> list[Dense]:
    """Undo the shrinkage that noise and decay cause, and keep the output within 0..1."""
    found, last = forward(layers, x), layers[-1]
    gain = labels.std() / found.std() if found.std() > 1e-6 else 1.0
    last = Dense(last.weight * gain, (last.bias - found.mean()) * gain + labels.mean())
    return with_output([*layers[:-1], last], "unit")


RECIPES: dict[str, Recipe] = {"default": default, "paper": paper}
