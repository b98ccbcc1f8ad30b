"""Screens to frames to windows. Training, `predict` and `push` all come through this code."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .arrays import Floats, Ints
from .errors import InputError
from .framing import JITTER_SECONDS, TIME_BITS, Windows, tick_number

Bytes = NDArray[np.uint8]

SIZE = (90, 160)  # rows and columns of a frame
FRAMES = 4  # in a window, unless --frames-per-window says otherwise
MAX_SIDE = 16_384


def _cells(source: int, target: int) -> tuple[Ints, Ints]:
    """Each cell's first pixel, and how many: those whose centres lie in it, or the nearest."""
    edges = (2 * np.arange(target + 1) * source + target) // (2 * target)
    nearest = (2 * np.arange(target) + 1) * source // (2 * target)
    return np.minimum(edges[:-1], nearest), np.maximum(np.diff(edges), 1)


def _runs(flat: Any, count: int, step: int) -> Any:
    """At each place, the sum of `count` values that lie `step` apart. It doubles its way there."""
    if count == 1:
        return flat
    half, gap = _runs(flat, count // 2, step), count // 2 * step
    total = half[:-gap] + half[gap:]
    return total[:-step] + flat[2 * gap :] if count % 2 else total


class _Scaler:
    """For screens of one size, whose pixels lie `step` bytes apart."""

    def __init__(self, height: int, width: int, step: int, size: tuple[int, int]) -> None:
        (tops, heights), (lefts, widths) = _cells(height, size[0]), _cells(width, size[1])
        self._rows = list(zip(tops.tolist(), (tops + heights).tolist(), strict=True))
        self._even = height % size[0] == 0
        self._step, self._length, self._narrowest = step, (width - 1) * step + 3, int(widths.min())
        areas = np.outer(heights, widths)
        self._dtype = np.min_scalar_type(int(areas.max()) * 256 - 1).type
        self._areas = areas.astype(self._dtype) if np.ptp(areas) else self._dtype(areas[0, 0])
        starts = np.arange(size[0])[:, None] * self._length + np.arange(3)[:, None, None]
        self._firsts = starts + lefts * step
        self._wider = (widths > self._narrowest).astype(self._dtype) if np.ptp(widths) else None
        self._lasts = starts + (lefts + widths - 1) * step

    def __call__(self, screen: Bytes) -> Bytes:
        # Whole rows of bytes, padding and all: NumPy is slow along an axis of three.
        lines = as_strided(screen, (len(screen), self._length), (screen.strides[0], 1))
        if self._even:
            bands = lines.reshape(len(self._rows), -1, self._length).sum(axis=1, dtype=self._dtype)
        else:
            bands = np.empty((len(self._rows), self._length), self._dtype)
            for band, (top, bottom) in zip(bands, self._rows, strict=True):
                np.add.reduce(lines[top:bottom], 0, self._dtype, band)
        flat = bands.ravel()
        sums = _runs(flat, self._narrowest, self._step).take(self._firsts, mode="wrap")
        if self._wider is not None:
            sums += flat.take(self._lasts, mode="wrap") * self._wider
        sums += self._areas // 2
        sums //= self._areas
        frame: Bytes = sums.astype(np.uint8)
        return frame


_scaler = functools.lru_cache(maxsize=4)(_Scaler)


def as_screen(screen: Any) -> Bytes:
    """The same pixels as an array, or an error that says what a screen must be."""
    array: Bytes = np.asarray(screen)
    shape = array.shape
    if array.dtype != np.uint8 or len(shape) != 3 or shape[2] not in (3, 4) or not array.size:
        found = f"{array.dtype} {list(shape)}" if shape else f"a {type(screen).__name__}"
        raise InputError(
            f"this model reads pixels, and needs a screen as uint8 [height, width, 3 or 4] in the "
            f"order red, green, blue, not {found}"
        )
    if max(shape) > MAX_SIDE:
        raise InputError(f"a screen may be up to {MAX_SIDE} pixels a side, not {list(shape)}")
    return array


def scale(screen: Bytes, size: tuple[int, int] = SIZE) -> Bytes:
    """[height, width, 3 or 4] -> [3, *size]. Each cell is the rounded mean of its pixels.

    So a recording and a larger live screen give the same frame, and nothing small flickers.
    """
    colours = screen[:, :, :3]
    if colours.strides[1] not in (3, 4) or abs(colours.strides[2]) != 1:
        colours = np.array(colours, order="C")
    order = colours.strides[2]  # -1 in a view of a BGR buffer
    scaler = _scaler(len(colours), colours.shape[1], colours.strides[1], size)
    return scaler(colours[:, :, ::order])[::order]


def ages(window_ticks: int, frames: int) -> Ints:
    """How many ticks before a window's last each of its frames is, oldest first."""
    return np.arange(frames)[::-1] * window_ticks // frames


@dataclass(frozen=True, eq=False)
class Clips(Windows):
    """Windows of frames. `ticks` is [ticks, 3, rows, columns], or reads those from a disk."""

    frames: int

    def _rows(self, which: slice | Ints) -> Ints:
        return self.ends[which, None].astype(np.intp) - ages(self.length, self.frames)

    def __getitem__(self, which: slice | Ints) -> Any:
        """uint8 [len(which), 3 * frames, rows, columns]"""
        stacked = self.ticks.take(self._rows(which), axis=0)
        return stacked.reshape(len(stacked), 3 * self.frames, *stacked.shape[3:])

    def trimmed(self) -> Clips:
        """The same windows, in memory, with only the frames that they hold."""
        ticks = self.ticks.take(self._rows(slice(None)).ravel(), axis=0)
        return Clips(ticks, np.arange(1, len(self) + 1) * self.frames - 1, self.frames, self.frames)

    def batches(self) -> Iterator[Floats]:
        return (self[start : start + 16] for start in range(0, len(self), 16))


class ScreenStream:
    """One session. The first screen of a tick stands for it, and the others cost nothing."""

    def __init__(self, tick_seconds: float, window_ticks: int, shape: tuple[int, ...]) -> None:
        """`shape` is the frames in a window, and their rows and columns."""
        frames, rows, columns = shape
        self.window: Bytes | None = None  # [1, 3 * frames, rows, columns], once it is full
        self._tick_seconds, self._size = tick_seconds, (rows, columns)
        self._ring = np.zeros((window_ticks, 3, rows, columns), np.uint8)
        self._ages = ages(window_ticks, frames)
        self._start = self._latest = math.nan
        self._tick = self._run = 0

    def add(self, screen: Any, time: float) -> bool:
        """Take one screen. Return whether it began a tick, and so changed `window`."""
        screen, time = as_screen(screen), float(time)
        if not abs(time) < 2**TIME_BITS:
            raise InputError(f"push needs a finite time in seconds, not {time}")
        if not time >= self._latest - JITTER_SECONDS:  # the first, or a clock that started again
            self._start, self._latest, self._tick, self._run = time, time, -1, 0
        self._latest = max(self._latest, time)
        tick, length = int(tick_number(time - self._start, self._tick_seconds)), len(self._ring)
        if tick <= self._tick:
            return False
        skipped = range(self._tick + 1, tick)
        if len(skipped) > length:
            skipped, self._run = range(0), 0
        for missed in skipped:
            self._ring[missed % length] = self._ring[self._tick % length]
        self._ring[tick % length] = scale(screen, self._size)
        self._tick, self._run, self.window = tick, self._run + len(skipped) + 1, None
        if self._run >= length:
            frames = self._ring.take((tick - self._ages) % length, axis=0)
            self.window = frames.reshape(1, -1, *self._size)
        return True
