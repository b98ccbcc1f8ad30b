"""The windows on which a network learns what the detectors do."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...edge import Framing
from ...edge.arrays import Floats, Ints
from ...edge.samples import Samples
from .data import Observed
from .dropout import apart, losses, silenced

_WINDOWS = 24_576
_VALUES = 2**25  # in all the windows together
_DAMAGED = 0.3


@dataclass(frozen=True, eq=False)
class Lessons:
    """Windows for the network to learn from. They need no labels, so there can be many."""

    intact: Samples
    seen: Samples  # the same, but in some a sensor has dropped out
    loss: Ints  # [n], index into dropout.losses, or -1
    gone: Floats  # [n], the share of the window that those sensors missed

    @classmethod
    def draw(cls, data: Observed, seed: int) -> Lessons:
        """Development players' windows. Half borrow columns, and so stand for unseen players."""
        pool, rng = data.unlabelled, np.random.default_rng([seed, 9])
        features = len(data.framing.features)
        count = min(_WINDOWS, _VALUES // (features * data.framing.window_ticks))
        own, other = (pool.take(rng.integers(len(pool), size=count)) for _ in range(2))
        borrowed = rng.random((count, 1, features)) < rng.choice([0, 0.3], (count, 1, 1))
        mixed = np.where(borrowed, other.windows[:], own.windows[:])
        return cls.of(replace(own, windows=apart(mixed)), data.framing, rng)

    @classmethod
    def of(cls, intact: Samples, framing: Framing, rng: np.random.Generator) -> Lessons:
        kinds, length, count = losses(framing.modalities), framing.window_ticks, len(intact)
        loss = np.full(count, -1)
        if kinds:
            loss = np.where(rng.random(count) < _DAMAGED, rng.integers(len(kinds), size=count), -1)
        since = np.minimum(rng.integers(1, 4 * length, count), 2 * length)
        windows = intact.windows[:]
        for index, lost in enumerate(kinds):
            rows = loss == index
            windows[rows] = silenced(windows[rows], framing, lost, since[rows])
        gone = np.where(loss >= 0, np.minimum(since / length, 1), 0.0)
        return cls(intact, replace(intact, windows=apart(windows)), loss, gone)
