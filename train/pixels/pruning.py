"""This module adapts the pruners to a convolutional network."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...edge import Dense, Floats, Network, Samples, Windows
from ...edge.arrays import spaced_indices
from ...edge.network import BLOCK, Conv, in_blocks
from ..nn.convolution import BATCH, ConvStack, input_moments
from ..nn.layers import fold_scaling
from ..nn.loop import Schedule
from ..pruning.blocks import refit_within
from ..pruning.masks import sizes
from ..pruning.pruners import Pruning
from ..pruning.repair import Teacher
from ..pruning.scores import Moments
from ..pruning.units import UNEXPLAINED, keep_hidden_units, keep_sources

_WINDOWS = 2048
_ROWS = 8192
_SHARES = (1 / 4, 1 / 2, 3 / 4, 1)  # of each layer; runtimes are no faster with fewer filters


class FilterPruning(Pruning):
    """FilterPruning treats a filter as a neuron that acts at every place of the image."""

    min_agreement = 0.95  # what a large network has learnt by heart is not worth following

    def ladder(self) -> tuple[float, ...]:
        def weights(share: float) -> int:
            layers = self.network.dense
            return sum(sizes(layers, [max(1, round(share * len(d.bias))) for d in layers[:-1]]))

        return tuple(1 - weights(share) / weights(1) for share in _SHARES)

    @cached_property
    def moments(self) -> Moments:
        stack = ConvStack(self.network)
        return Moments.gather(self.network, stack, lambda s: s.windows[:], self.validation, 64)

    @cached_property
    def teacher(self) -> Teacher:
        return FilterTeacher.observe(self.network, self.repair)

    def keep_units(self, widths: list[int], allowed: float, weights: Floats) -> Network:
        """Narrow the layers. The first takes most of the time, so its input planes thin out too."""
        first, *rest = keep_hidden_units(self.teacher, widths, weights)
        pixels = self.network.pixels
        assert pixels
        count, x = len(pixels.planes), self.teacher.values[0]
        most = round(count * (widths[0] / len(self.network.dense[0].bias)) ** 0.5)
        keep, first = keep_sources(first, x, weights, max(most, 1), count, UNEXPLAINED)
        planes = replace(pixels, planes=pixels.planes[keep])
        return replace(self.network, layers=(planes, first, *rest))

    def keep_blocks(self, scores: list[Floats], allowed: float, weights: Floats) -> Network:
        """Keep the same share of each hidden layer's blocks, or else one, and refit the layer."""
        *hidden, last = self.network.dense
        share = (allowed - last.weight.size) / sum(layer.weight.size for layer in hidden)
        layers = []
        for layer, score, x in zip(hidden, scores, self.teacher.values, strict=False):
            grid = in_blocks(score).sum(axis=(2, 3))
            count = max(1, int(share * layer.weight.size / np.prod(BLOCK)))
            best = np.argsort(-grid, axis=None, kind="stable")[:count]
            keep = np.isin(np.arange(grid.size), best).reshape(grid.shape)
            mask = np.kron(keep, np.ones(BLOCK, bool))[: len(score), : x.shape[1]]
            weight, bias = refit_within(x, Dense(layer.weight, layer.bias)(x), mask, weights)
            layers.append(replace(layer, weight=weight, bias=bias))
        return self.network.with_dense([*layers, last])


@dataclass(frozen=True, eq=False)
class FilterTeacher(Teacher):
    """A FilterTeacher has several rows for each window: for a convolution, different patches."""

    windows: Windows

    @classmethod
    def observe(cls, network: Network, samples: Samples) -> Self:
        """Draw each place as often as the output depends on it: most of a screen is backdrop."""
        samples, rng = samples.at_most(_WINDOWS), np.random.default_rng(0)
        each = min(_ROWS // len(samples), 32)
        rows: list[list[Floats]] = [[] for _ in network.dense]
        for batch in samples.windows.batches():
            seen = ConvStack(network).sensitivities(batch)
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
    def _per_window(self) -> int:
        return len(self.players) // len(self.windows)

    def imitated_by(self, student: Network) -> Floats:
        return ConvStack(student).predict_with(self.windows).repeat(self._per_window, axis=0)

    def distil(
        self, student: Network, weights: Floats, steps: int, rng: np.random.Generator
    ) -> Network:
        """Train the student briefly on the teacher's outputs. A weight that is zero stays zero."""
        y = self.values[-1][:: self._per_window]
        centre, spread = input_moments(student, self.windows)
        first, *rest = ConvStack(student).equalised(
            self.windows[spaced_indices(len(self.windows), 64)]
        )
        standard = fold_scaling(first, -centre / spread, 1 / spread)
        stack = ConvStack(student.with_dense([standard, *rest]), standard=(centre, spread))
        stack.hold_zeros()
        chances = weights[:: self._per_window].astype(np.float64)
        batches = rng.choice(len(y), (steps, BATCH), p=chances / chances.sum())
        return student.with_dense(stack.regress(self.windows, y, batches, Schedule(3e-3, steps)))
