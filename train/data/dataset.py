"""This module defines what an estimator is fitted to: labelled windows, split by player."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from ...edge import Framing, Manifest, Samples
from ..simulation.arena import any_simulated

# Saved runs hold fingerprints, so this text never changes. A later field of Framing needs no place
# in it: if the field changes the windows, it changes the arrays that are hashed too.
_FRAMING_TEXT = (
    "Framing(features={features!r}, medians={medians!r}, events={events!r}, "
    "tick_seconds={tick_seconds!r}, window_ticks={window_ticks!r}, modalities={modalities!r}, "
    "lows={lows!r}, highs={highs!r})"
)


class Dataset(Protocol):
    """The steps after training need only this much of any task's data."""

    @property
    def manifest(self) -> Manifest: ...

    @property
    def parts(self) -> dict[str, Samples]:
        """Return each group of players' samples. One group is "test"."""

    @property
    def left_out(self) -> dict[str, str]:
        """Return the columns that are not features, each with the reason."""


@dataclass(frozen=True)
class TraceData:
    """TraceData holds the windows of the training, validation and test players."""

    framing: Framing
    outputs: tuple[str, ...]
    train: Samples
    validation: Samples
    test: Samples
    left_out: dict[str, str]
    scaled_by_session: bool
    screen: tuple[int, ...] = ()  # as in Manifest, where the windows are frames of video

    @property
    def parts(self) -> dict[str, Samples]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    @property
    def manifest(self) -> Manifest:
        simulated = any(any_simulated(part.names) for part in self.parts.values())
        scaled = self.scaled_by_session
        return Manifest(self.framing, self.outputs, {}, simulated, scaled, screen=self.screen)

    def with_parts(self, parts: Sequence[Samples]) -> Self:
        return replace(self, train=parts[0], validation=parts[1], test=parts[2])

    def fingerprint(self) -> str:
        without_ranges = replace(self.framing, lows=(), highs=())  # they change no window
        return fingerprint(framing_text(without_ranges), self.parts.values())


def framing_text(framing: Framing) -> str:
    return _FRAMING_TEXT.format(**vars(framing))


def fingerprint(settings: str, parts: Iterable[Samples]) -> str:
    """Hash the windows and their labels, so that a later step can tell that they are the same."""
    digest = hashlib.sha256(settings.encode())
    for part in parts:
        for array in (part.windows.ticks, part.windows.ends, part.labels, part.players):
            held = isinstance(array, np.ndarray)  # footage is on a disk, and stands for itself
            digest.update(np.ascontiguousarray(array).data if held else array.tobytes())
    return digest.hexdigest()
