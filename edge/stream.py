"""Gathers a running game's frames into the latest window."""

import difflib
import math
import struct
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from .arrays import Floats
from .errors import InputError
from .framing import Framer, Framing, tick_number, tick_values, totals

_ONE_TICK = np.zeros(1, np.intp)
_FOLD_BYTES = 1 << 18  # a paused clock never closes its tick, so its rows are summed early


class Stream:
    """One session. A frame is only packed; NumPy runs once a tick."""

    def __init__(self, framing: Framing) -> None:
        self.window: Floats | None = None  # [1, window_ticks, features], once it is full
        self._framing = framing
        self._framer = Framer(framing)
        self._ticks = np.zeros((1, framing.window_ticks, len(framing.features)), np.float32)
        self._pack = struct.Struct(f"{len(framing.features)}f").pack
        self._pick = itemgetter(*framing.features)
        self._rows = bytearray()
        self._folded: tuple[Floats, Floats] | None = None
        self._start = math.nan
        self._tick = 0.0
        self._never_given = set(framing.features)
        self._unknown: set[str] = set()

    def add(self, values: Mapping[str, Any], time: float) -> bool:
        """Take one frame. Return whether it closed a tick, and so changed `window`."""
        try:
            row = self._pack(*self._pick(values))
        except (KeyError, TypeError, OverflowError, struct.error):
            row = self._pack_one_by_one(values)
        tick = tick_number(float(time) - self._start, self._framing.tick_seconds)
        closed = tick != self._tick
        if closed:
            self._advance(tick, float(time))
        elif len(self._rows) > _FOLD_BYTES:
            self._folded = self._take_totals()
        self._rows += row
        if self._never_given:
            self._never_given.difference_update(values)
            if self._never_given:
                self._unknown = set(map(str, values)).difference(self._framing.features)
        return bool(closed)

    def close_tick(self) -> None:
        if self._rows:
            self._shift_in(tick_values(*self._take_totals(), self._framer.is_event))

    def check_names(self) -> None:
        """Refuse to predict while a feature has never been given: it is most likely a typo."""
        if self._never_given:
            names = sorted(self._never_given)
            close = difflib.get_close_matches(names[0], self._unknown, n=1)
            hint = f" (is {close[0]!r} meant to be {names[0]!r}?)" if close else ""
            raise InputError(
                f"push was never given {', '.join(map(repr, names))}{hint}; "
                "pass every name in Predictor.features, with None where there is no value"
            )

    def _advance(self, tick: float, time: float) -> None:
        if not math.isfinite(time):
            raise InputError(f"push needs a finite time in seconds, not {time}")
        if tick > self._tick:
            self.close_tick()
            empty = int(tick - self._tick) - 1
            if empty and self._framer.bridges(empty):
                self._shift_in(np.full((empty, self._ticks.shape[2]), np.nan, np.float32))
            elif empty:
                self.window = None
            self._tick = tick
        else:  # the first frame, or a clock that started again
            self._framer, self._folded, self.window = Framer(self._framing), None, None
            self._rows, self._start, self._tick = bytearray(), time, 0.0

    def _take_totals(self) -> tuple[Floats, Floats]:
        rows = np.frombuffer(self._rows, np.float32).reshape(-1, self._ticks.shape[2])
        sums, counts = totals(rows, _ONE_TICK)
        if self._folded:
            sums, counts = sums + self._folded[0], counts + self._folded[1]
        self._rows, self._folded = bytearray(), None
        return sums, counts

    def _shift_in(self, ticks: Floats) -> None:
        filled, full = self._framer.close(ticks)
        window, count = self._ticks[0], len(filled)
        window[:-count] = window[count:]
        window[-count:] = filled
        self.window = self._ticks if full[-1] else None

    def _pack_one_by_one(self, values: Mapping[str, Any]) -> bytes:
        if not hasattr(values, "get"):
            raise InputError(f"push needs a mapping of names to numbers, not {type(values)}")
        row = []
        for name in self._framing.features:
            value = values.get(name)
            try:
                row.append(math.nan if value is None else float(value))
            except (TypeError, ValueError, OverflowError):
                raise InputError(f"push needs a number for {name!r}, not {value!r}") from None
        with np.errstate(over="ignore"):
            return np.array(row, np.float32).tobytes()
