"""Samples are labelled windows. Models train on them, and a run keeps some as holdout.npz."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .arrays import Floats, Ints, pack, spaced_indices, unpack
from .framing import Windows
from .screen import Clips

_PER_WINDOW = ("labels", "players", "sessions", "seconds")


@dataclass(frozen=True, eq=False)
class Samples:
    windows: Windows
    labels: Floats  # a trace is [n], 0..1; states are [n, states], 1 where present
    players: Ints  # [n], index into `names`
    sessions: Ints  # [n], the same number for the windows of one session
    seconds: Floats  # [n], from the session's first row to the start of the window's last tick
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, which: Ints) -> Self:
        windows = replace(self.windows, ends=self.windows.ends[which])
        per_window = {name: getattr(self, name)[which] for name in _PER_WINDOW}
        return replace(self, windows=windows, **per_window)

    def at_most(self, count: float) -> Self:
        """Keep up to `count` evenly spaced samples, so a step's cost doesn't grow with logs."""
        return self if len(self) <= count else self.take(spaced_indices(len(self), count))

    def predict_with(self, model: Callable[[Floats], Floats]) -> Floats:
        """Return the model's outputs for every window, as [n, outputs]."""
        return np.concatenate([model(batch) for batch in self.windows.batches()])

    def to_bytes(self) -> bytes:
        per_window = {name: getattr(self, name) for name in _PER_WINDOW}
        return pack({**vars(self.windows.trimmed()), **per_window, "names": self.names})

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "holdout.npz") -> Self:
        arrays = unpack(content, name)
        windows = Windows(arrays["ticks"], arrays["ends"], int(arrays["length"]))
        if "frames" in arrays:
            windows = Clips(**vars(windows), frames=int(arrays["frames"]))
        per_window = {name: arrays[name] for name in _PER_WINDOW}
        return cls(windows, names=tuple(arrays["names"].tolist()), **per_window)
