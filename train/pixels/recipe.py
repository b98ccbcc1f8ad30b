"""This module holds the default recipe for a network that reads the screen, and its baseline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from ...edge import Floats, Framing, Ints, Network, Samples, Windows
from ..data.dataset import TraceData
from ..nn.convolution import BATCH, ConvStack, input_moments, random_shift, untrained_network
from ..nn.layers import VarianceMatch
from ..nn.loop import Schedule, descend, run_to_end
from ..traces import baselines
from ..traces.ensemble import standardised
from ..traces.scoring import Predict

_EPOCHS = 4
_STEPS = (40, 4000)  # the least, and the most
_CELL = 10  # pixels a side, of the baseline's squares


def train(data: TraceData, hidden: Sequence[int], rng: np.random.Generator) -> Network:
    """Train the paper's network briefly: left longer, it learns to tell sessions apart."""
    clips, labels = data.train.windows, standardised(data.train).labels
    y = torch.from_numpy((labels - labels.mean()) / max(labels.std(), 1e-6))
    network = untrained_network(data.screen[0], hidden, 1, rng)
    stack = ConvStack(network, input_moments(network, clips))
    steps = int(np.clip(_EPOCHS * len(clips) / BATCH, *_STEPS))

    def loss(batch: Ints) -> torch.Tensor:
        return torch.nn.functional.mse_loss(stack(random_shift(clips[batch], rng))[:, 0], y[batch])

    batches = (rng.integers(len(clips), size=BATCH) for _ in range(steps))
    run_to_end(descend(stack.parameters, loss, batches, Schedule(1e-3, steps, decay=1.0)))
    some = data.train.at_most(512)
    match = VarianceMatch.fit(stack.predict_with(some.windows), some.labels)
    return network.with_dense(match.folded_into(stack.layers()))


def ridge(data: TraceData) -> Predict:
    """Fit ridge regression to the mean colour of each square of the screen, over the window."""

    def squares(windows: Floats) -> Floats:
        count, _, rows, columns = windows.shape
        bands = windows.reshape(count, -1, 3, rows // _CELL, _CELL, columns).sum((1, 4), np.int32)
        sums: Floats = bands.reshape(count, -1, _CELL).sum(axis=2, dtype=np.float32)
        return sums

    def coarse(samples: Samples) -> Samples:
        windows = Windows(samples.predict_with(squares), np.arange(len(samples)), 1)
        return replace(samples, windows=windows)

    train, validation = coarse(data.train.at_most(8192)), coarse(data.validation.at_most(2048))
    names = tuple(map(str, range(train.windows.ticks.shape[1])))
    framing = Framing(names, (), (), data.framing.tick_seconds, 1)
    fitted = baselines.ridge(replace(data, framing=framing, train=train, validation=validation))
    return lambda samples: fitted(coarse(samples))
