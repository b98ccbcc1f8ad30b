"""The repair of np-vr and bp-vr, for a network that reads pixels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ...edge import Network
from ...edge.arrays import Floats, evenly
from ...edge.framing import Windows
from ...edge.network import BLOCK, Conv, Dense, in_blocks
from ...edge.samples import Samples
from ..nn.convolution import BATCH, ConvStack, levels, sensitivities
from ..nn.fit import absorb, ramp, rebalanced
from .blocks import refit_within
from .repair import Teacher

_WINDOWS = 2048
_ROWS = 8192
_PEAK = 3e-3


@dataclass(frozen=True, eq=False)
class FilterTeacher(Teacher):
    """Each window gives several rows. For a convolution they are patches, from different places."""

    windows: Windows

    @classmethod
    def observe(cls, network: Network, samples: Samples) -> FilterTeacher:
        """A place is drawn as often as the output depends on it: most of a screen is backdrop."""
        samples, rng = samples.at_most(_WINDOWS), np.random.default_rng(0)
        each = min(_ROWS // len(samples), 32)
        rows: list[list[Floats]] = [[] for _ in network.dense]
        for batch in samples.windows.batches():
            seen = sensitivities(network, batch)
            for layer, (x, gradient), found in zip(network.dense, seen, rows, strict=True):
                if isinstance(layer, Conv):
                    running = (np.abs(gradient).sum(axis=2) + 1e-30).cumsum(axis=1, dtype=float)
                    draws = rng.random((len(x), each)) * running[:, -1:]
                    places = np.divmod(list(map(np.searchsorted, running, draws)), layer.grid[1])
                    patches = layer.patches(x)[np.arange(len(x))[:, None], *places]
                    found.append(patches.reshape(len(x) * each, -1))
                else:
                    found.append(x.repeat(each, axis=0))
        values = [np.concatenate(rows.pop(0)) for _ in network.dense]
        values.append(replace(network.dense[-1], activation="linear")(values[-1]))
        players = np.unique(samples.players, return_inverse=True)[1].repeat(each)
        return cls(network, values, players, samples.windows)

    @property
    def _each(self) -> int:
        return len(self.players) // len(self.windows)

    def imitated_by(self, student: Network) -> Floats:
        return ConvStack(student).through(self.windows).repeat(self._each, axis=0)

    def distil(
        self, student: Network, weights: Floats, steps: int, rng: np.random.Generator
    ) -> Network:
        """Train the student briefly on the teacher's outputs. A weight that is zero stays zero."""
        y = torch.from_numpy(self.values[-1][:: self._each])
        centre, spread = levels(student, self.windows)
        first, *rest = _balanced(student, self.windows)
        standard = absorb(first, -centre / spread, 1 / spread)
        stack = ConvStack(student.with_dense([standard, *rest]), standard=(centre, spread))
        stack.hold_zeros()
        chances = weights[:: self._each].astype(np.float64)
        for step, batch in enumerate(rng.choice(len(y), (steps, BATCH), p=chances / chances.sum())):
            loss = torch.nn.functional.mse_loss(stack(self.windows[batch]), y[batch])
            stack.descend(loss, _PEAK * ramp(step, steps))
        return stack.network()


def _balanced(network: Network, windows: Windows) -> list[Dense]:
    layers = list(network.dense)
    spreads: list[Floats] = []
    some = windows[evenly(len(windows), 64)]
    with torch.no_grad():
        ConvStack(network).run(
            some, lambda x, z: spreads.append(z.transpose(0, 1).flatten(1).std(dim=1).numpy())
        )
    for index, spread in enumerate(spreads[:-1]):
        layers[index : index + 2] = rebalanced(layers[index], layers[index + 1], spread)
    return layers


def keep_filter_blocks(
    teacher: Teacher, scores: Sequence[Floats], allowed: float, weights: Floats
) -> Network:
    """Every hidden layer keeps the same share of its blocks, or else one, and is refitted."""
    *hidden, last = teacher.network.dense
    share = (allowed - last.weight.size) / sum(layer.weight.size for layer in hidden)
    layers = []
    for layer, score, x in zip(hidden, scores, teacher.values, strict=False):
        grid = in_blocks(score).sum(axis=(2, 3))
        count = max(1, int(share * layer.weight.size / np.prod(BLOCK)))
        keep = np.isin(np.arange(grid.size), np.argsort(-grid, axis=None, kind="stable")[:count])
        mask = np.kron(keep.reshape(grid.shape), np.ones(BLOCK, bool))
        wanted = Dense(layer.weight, layer.bias)(x)
        weight, bias = refit_within(x, wanted, mask[: len(score), : x.shape[1]], weights)
        layers.append(replace(layer, weight=weight, bias=bias))
    return teacher.network.with_dense([*layers, last])
