"""This module draws the windows on which a network learns to imitate the detectors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...edge import Floats, Framing, Ints, Samples
from .data import StateData
from .dropout import as_windows, modality_losses, silenced

_WINDOWS = 32_768
_VALUES = 2**25  # in all the windows together
_ALTERED, _DAMAGED = 0.7, 0.2  # shares of the windows
_SHIFT = 0.2  # of a feature's interquartile range


@dataclass(frozen=True, eq=False)
class DistillationSet:
    """A DistillationSet holds windows to learn from. They need no labels, so there can be many."""

    intact: Samples
    seen: Samples  # the same, but in some a sensor has dropped out
    loss: Ints  # [n], index into dropout.modality_losses, or -1
    gone: Floats  # [n], the share of the window that those sensors missed

    @classmethod
    def draw(cls, data: StateData, seed: int) -> Self:
        """Draw development windows. Most borrow and shift columns, as unseen players would."""
        pool, framing, rng = data.unlabelled, data.framing, np.random.default_rng([seed, 9])
        features = len(framing.features)
        count = min(_WINDOWS, _VALUES // (features * framing.window_ticks))
        own, other = (pool.take(rng.integers(len(pool), size=count)) for _ in range(2))
        altered = rng.random((count, 1, 1)) < _ALTERED
        # Drawn by name, so that the order of a log's columns changes nothing.
        by_name = np.argsort(np.argsort(framing.features))
        borrowed, shift = rng.standard_normal((2, count, 1, features), np.float32)[..., by_name]
        mixed = np.where(altered & (borrowed > 0), other.windows[:], own.windows[:])
        low, high = np.quantile(mixed[:, -1], [0.25, 0.75], axis=0)
        mixed += altered * shift * np.where(framing.is_event, 0, _SHIFT * (high - low))
        return cls.of(replace(own, windows=as_windows(mixed)), framing, rng)

    @classmethod
    def of(cls, intact: Samples, framing: Framing, rng: np.random.Generator) -> Self:
        kinds = modality_losses(framing.modalities)
        length, count = framing.window_ticks, len(intact)
        loss = np.full(count, -1)
        if kinds:
            loss = np.where(rng.random(count) < _DAMAGED, rng.integers(len(kinds), size=count), -1)
        since = np.minimum(rng.integers(1, 8 * length, count), 2 * length)
        windows = intact.windows[:]
        for index, lost in enumerate(kinds):
            rows = loss == index
            windows[rows] = silenced(windows[rows], framing, lost, since[rows])
        gone = np.where(loss >= 0, np.minimum(since / length, 1), 0.0)
        return cls(intact, replace(intact, windows=as_windows(windows)), loss, gone)
