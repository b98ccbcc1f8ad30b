"""A stream turns a running game's frames into the latest window's scores, here in NumPy.

export/c/templates/stream.c.j2 does the same in C, and is tested against this.
"""

import math
import struct
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any, Protocol

import numpy as np

from .arrays import Floats, Ints
from .errors import InputError
from .framing import JITTER_SECONDS, TIME_BITS, Framer, Framing, tick_number, tick_values, totals

WAITING, SAME, NEW = range(3)  # there are no scores; they are as they were; the model has just run

_ONE_TICK = np.zeros(1, np.intp)
_FOLD_BYTES = 1 << 18  # a paused clock never closes its tick, so its rows are summed early
_LATEST_TIME = float(2**TIME_BITS)

Frame = Mapping[str, Any]


class Stream(Protocol):
    """A Stream takes one player's frames. `push` and `finish` return WAITING, SAME or NEW."""

    scores: Floats  # [outputs]
    clipped: Ints  # [features], the ticks that were outside the training range

    def push(self, values: Frame, time: float, /) -> int: ...

    def finish(self) -> int: ...


def as_time(time: Any) -> float:
    try:
        if abs(seconds := float(time)) < _LATEST_TIME:
            return seconds
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"a frame needs a finite time in seconds, under 2**{TIME_BITS}, not {time!r}")


def as_numbers(values: Frame, names: Iterable[str]) -> list[float]:
    """Return the values of these names as floats. One that is left out, or None, is NaN."""
    if not hasattr(values, "get"):
        raise InputError(f"a frame needs a mapping of names to numbers, not {type(values)}")
    numbers = []
    for name in names:
        value = values.get(name)
        try:
            numbers.append(math.nan if value is None else float(value))
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"a frame needs a number for {name!r}, not {value!r}") from None
    return numbers


class NumpyStream:
    """This stream only packs each frame into bytes, so that NumPy runs just once a tick."""

    def __init__(self, framing: Framing, run: Callable[[Floats], Floats]) -> None:
        features = len(framing.features)
        self.scores: Floats = np.zeros(0, np.float32)
        self.clipped: Ints = np.zeros(features, np.uint32)
        self._framing, self._run = framing, run
        self._lows = np.array(framing.lows or -np.inf, np.float32)
        self._highs = np.array(framing.highs or np.inf, np.float32)
        self._window = np.zeros((1, framing.window_ticks, features), np.float32)
        self._pack = struct.Struct(f"{features}f").pack
        self._pick = itemgetter(*framing.features)
        self._begin(math.inf)

    def _begin(self, time: float) -> None:
        """Begin a session. At infinity, the next frame goes back in time, and so begins one."""
        self._framer = Framer(self._framing)
        self._first = self._latest = time
        self._tick, self._full, self._rows = 0.0, False, bytearray()
        self._folded: tuple[Floats, Floats] | None = None

    def push(self, values: Frame, time: float, /) -> int:
        try:
            # A subclass, such as defaultdict, could make up a value that is missing.
            row = self._pack(*self._pick(values if type(values) is dict else {}))
        except (LookupError, TypeError, OverflowError, struct.error):
            with np.errstate(over="ignore"):
                row = np.array(as_numbers(values, self._framing.features), np.float32).tobytes()
        time = as_time(time)
        if time > self._latest:
            self._latest = time
        elif self._latest - time > JITTER_SECONDS:
            self._begin(time)
        tick = tick_number(self._latest - self._first, self._framing.tick_seconds)
        status = SAME if self._full else WAITING
        if tick > self._tick:
            status, self._tick = self._close(empty=int(tick - self._tick) - 1), tick
        elif len(self._rows) > _FOLD_BYTES:
            self._folded = self._take_totals()
        self._rows += row
        return status

    def finish(self) -> int:
        status = self._close(empty=0) if self._rows else WAITING
        self._begin(math.inf)
        return status

    def _close(self, empty: int) -> int:
        """Close the open tick, and then this many that have no frames."""
        ticks = tick_values(*self._take_totals(), self._framer.is_event)
        outside = (ticks[0] < self._lows) | (ticks[0] > self._highs)
        self.clipped += outside & np.isfinite(ticks[0])
        self._shift_in(ticks)
        if empty and self._framer.bridges(empty):
            self._shift_in(np.full((empty, ticks.shape[1]), np.nan, np.float32))
        elif empty:
            self._full = False
        if not self._full:
            return WAITING
        self.scores = self._run(self._window)[0]
        return NEW

    def _take_totals(self) -> tuple[Floats, Floats]:
        rows = np.frombuffer(self._rows, np.float32).reshape(-1, self._window.shape[2])
        sums, counts = totals(rows, _ONE_TICK)
        if self._folded:
            sums, counts = sums + self._folded[0], counts + self._folded[1]
        self._rows, self._folded = bytearray(), None
        return sums, counts

    def _shift_in(self, ticks: Floats) -> None:
        filled, full = self._framer.close(ticks)
        window, count = self._window[0], len(filled)
        window[:-count] = window[count:]
        window[-count:] = filled
        self._full = bool(full[-1])
