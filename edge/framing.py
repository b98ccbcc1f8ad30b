"""This module turns rows into ticks and windows, alike for training, `predict` and `push`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from .arrays import Bools, Floats, Ints

BASE_TICK_SECONDS = 0.25
ROUNDING_SECONDS = 1e-6  # a row that rounding left just short of a tick's start belongs to it
JITTER_SECONDS = 0.25  # a live clock that goes back by more than this has begun a new session
TIME_BITS = 36  # a live time is under 2**36 s, which Unix time in milliseconds is not


@dataclass(frozen=True)
class Framing:
    """A Framing says how one model turns rows into windows."""

    features: tuple[str, ...]
    medians: tuple[float, ...]  # of the training players: what a lost feature falls back on
    events: tuple[str, ...]  # the features that are summed over a tick, not averaged
    tick_seconds: float
    window_ticks: int
    modalities: tuple[str, ...] = ()  # each feature's, if a game may leave whole ones out
    # Each feature's range over the training players' ticks. A stream counts what falls outside.
    lows: tuple[float, ...] = ()
    highs: tuple[float, ...] = ()

    @property
    def is_event(self) -> list[bool]:
        return [name in self.events for name in self.features]


def tick_number(elapsed: Any, tick_seconds: float) -> Any:
    """Return the tick of a time, or of an array of times, in seconds from the first row."""
    return (elapsed + ROUNDING_SECONDS) // tick_seconds


def tick_starts(times: Floats, tick_seconds: float) -> tuple[Ints, Ints]:
    """Return the ticks that a session's sorted rows fall in, and the first row of each."""
    numbers = tick_number(times - times[0], tick_seconds).astype(np.int64)
    starts = np.flatnonzero(np.diff(numbers, prepend=-1))
    return numbers[starts], starts


def totals(rows: Floats, starts: Ints) -> tuple[Floats, Floats]:
    """Sum and count each tick's finite values: [rows, features] -> two of [ticks, features]."""
    good = np.isfinite(rows)
    sums = np.where(good, rows, 0).astype(np.float64)
    if len(starts) == len(rows):
        return sums, good.astype(np.float64)
    return np.add.reduceat(sums, starts), np.add.reduceat(good, starts, dtype=np.float64)


def tick_values(sums: Floats, counts: Floats, is_event: Bools) -> Floats:
    """Return each tick's means, or sums for events, with NaN where it had no finite value."""
    with np.errstate(invalid="ignore", over="ignore"):
        values: Floats = (sums / np.where(is_event, counts > 0, counts)).astype(np.float32)
    return values


def to_ticks(rows: Floats, starts: Ints, is_event: Bools) -> Floats:
    """Reduce [rows, features] to [ticks, features], given each tick's first row."""
    if len(starts) < len(rows):
        return tick_values(*totals(rows, starts), is_event)
    ticks = rows.astype(np.float32)
    ticks[np.isinf(ticks)] = np.nan
    return ticks


class Framer:
    """A Framer fills a session's holes by zero-order hold, and finds where full windows end."""

    def __init__(self, framing: Framing) -> None:
        self.is_event: Bools = np.array(framing.is_event)
        self._window = framing.window_ticks
        self._medians = np.array(framing.medians, np.float32)
        self._zero_ages = np.zeros(len(self._medians), np.int64)
        self._restart()

    def _restart(self) -> None:
        self._held: Floats = self._medians  # [features], the last good values
        self._age: Ints = self._zero_ages + self._window + 1  # [features], in ticks
        self._run = 0  # ticks since the window started afresh

    def close(self, ticks: Floats) -> tuple[Floats, Bools]:
        """Take the next ticks, [n, features]. Return them filled, and which end a full window."""
        steps = np.arange(len(ticks))
        good = np.isfinite(ticks)
        if good.all():
            run = steps + (self._run + 1)
            self._held, self._age = ticks[-1], self._zero_ages
        else:
            # Most holes are whole ticks, and then one feature's ages stand for all.
            alike = (good == good[:, :1]).all() and (self._age == self._age[0]).all()
            some = slice(1 if alike else None)
            marks = np.where(good[:, some], steps[:, None], -1 - self._age[some])
            last_good = np.maximum.accumulate(marks)
            age = steps[:, None] - last_good
            known, rows = np.vstack([self._held, ticks]), np.maximum(last_good + 1, 0)
            held = known[rows[:, 0]] if alike else np.take_along_axis(known, rows, axis=0)
            ticks = np.where(age > self._window, self._medians, held)
            if self.is_event.any():
                ticks[self.is_event & ~good] = 0  # holding an event would count it again
            silent = age.min(axis=1) > self._window
            run = steps - np.maximum.accumulate(np.where(silent, steps, -1 - self._run))
            self._held, self._age = held[-1], self._zero_ages + age[-1]
        self._run = int(run[-1])
        return ticks, run >= self._window

    def bridges(self, empty_ticks: int) -> bool:
        """Return whether the window survives this many ticks with no rows. If not, restart it."""
        if int(self._age.min()) + empty_ticks <= self._window:
            return True
        self._restart()
        return False


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows overlap, so they are stored as the ticks that they share."""

    ticks: Floats  # [ticks, features]
    ends: Ints  # [n], the row of `ticks` on which each window ends
    length: int

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, which: slice | Ints) -> Floats:
        """Return the chosen windows, as [len(which), length, features]."""
        rows = self.ends[which, None].astype(np.intp) + np.arange(1 - self.length, 1)
        return self.ticks.take(rows, axis=0)

    def trimmed(self) -> Self:
        """Return the same windows, without the ticks that none of them holds."""
        used = np.zeros(len(self.ticks), bool)
        for back in range(self.length):
            used[self.ends - back] = True
        return replace(self, ticks=self.ticks[used], ends=np.cumsum(used)[self.ends] - 1)

    def batches(self) -> Iterator[Floats]:
        """Yield all the windows in order, about a megabyte at a time."""
        size = max(1, 2**18 // (self.length * self.ticks.shape[1]))
        return (self[start : start + size] for start in range(0, len(self), size))


def frame_session(framing: Framing, times: Floats, rows: Floats) -> tuple[Windows, Ints]:
    """Return every full window of a session, and the number of the tick on which each ends.

    `times` is [rows], sorted, in seconds. `rows` is [rows, features].
    """
    framer = Framer(framing)
    numbers, starts = tick_starts(times, framing.tick_seconds)
    values = to_ticks(rows, starts, framer.is_event)

    # Only a pause that follows another, or that is longer than a window, can restart the window.
    # Cutting there, and nowhere else, lets the ticks in between be closed in one call.
    empty = np.diff(numbers) - 1
    blank = ~np.isfinite(values[:-1]).any(axis=1)
    cuts = np.flatnonzero((empty > framing.window_ticks) | (blank & (empty > 0))) + 1

    blocks = []
    for start, stop in pairwise([0, *cuts, len(numbers)]):
        first = numbers[start]
        if start and framer.bridges(empty[start - 1]):
            first = numbers[start - 1] + 1
        covered = np.arange(first, numbers[stop - 1] + 1)
        block = np.full((len(covered), values.shape[1]), np.nan, np.float32)
        block[numbers[start:stop] - first] = values[start:stop]
        blocks.append((*framer.close(block), covered))
    ticks, full, covered = map(np.concatenate, zip(*blocks, strict=True))
    return Windows(ticks, np.flatnonzero(full), framing.window_ticks), covered[full]
