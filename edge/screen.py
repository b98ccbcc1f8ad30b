"""This module turns screens into frames and windows, alike for training, `predict` and `push`."""

import functools
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .arrays import Floats, Ints
from .errors import InputError
from .framing import JITTER_SECONDS, Framing, Windows, tick_number
from .stream import NEW, SAME, WAITING, as_time

Bytes = NDArray[np.uint8]

SIZE = (90, 160)  # rows and columns of a frame
FRAMES = 4  # in a window, unless --frames-per-window says otherwise
MAX_SIDE = 16_384


def _cell_spans(source: int, target: int) -> tuple[Ints, Ints]:
    """Return each cell's first pixel and count. It has those centred in it, or else the nearest."""
    edges = (2 * np.arange(target + 1) * source + target) // (2 * target)
    nearest = (2 * np.arange(target) + 1) * source // (2 * target)
    return np.minimum(edges[:-1], nearest), np.maximum(np.diff(edges), 1)


def _sliding_sums(flat: Any, count: int, step: int, buffers: Any) -> Any:
    """Return, at each place, the sum of `count` values `step` apart, by recursive doubling.

    The sums are left in the first of the two `buffers`.
    """
    if count == 1:
        return flat
    half, gap = _sliding_sums(flat, count // 2, step, buffers[::-1]), count // 2 * step
    total = np.add(half[:-gap], half[gap:], out=buffers[0][: len(half) - gap])
    if count % 2:
        total = total[:-step]
        total += flat[2 * gap :]
    return total


class _Scaler:
    """A scaler box-filters screens of one size, whose pixels lie `step` bytes apart.

    It keeps its buffers: new ones this large can cost more in page faults than the sums do.
    """

    def __init__(self, height: int, width: int, step: int, size: tuple[int, int]) -> None:
        (tops, heights), (lefts, widths) = _cell_spans(height, size[0]), _cell_spans(width, size[1])
        self._rows = list(zip(tops.tolist(), (tops + heights).tolist(), strict=True))
        self._even = height % size[0] == 0
        self._step, self._length, self._narrowest = step, (width - 1) * step + 3, int(widths.min())
        areas = np.outer(heights, widths)
        dtype = np.min_scalar_type(int(areas.max()) * 256 - 1).type
        self._areas = areas.astype(dtype) if np.ptp(areas) else dtype(areas[0, 0])
        self._bands, *self._buffers = np.empty((3, size[0] * self._length), dtype)
        starts = np.arange(size[0])[:, None] * self._length + np.arange(3)[:, None, None]
        self._firsts, self._lasts = starts + lefts * step, starts + (lefts + widths - 1) * step
        self._wider = (widths > self._narrowest).astype(dtype) if np.ptp(widths) else None

    def __call__(self, screen: Bytes) -> Bytes:
        # Sum whole rows of bytes, padding and all, because NumPy is slow along an axis of three.
        lines = as_strided(screen, (len(screen), self._length), (screen.strides[0], 1))
        bands = self._bands.reshape(-1, self._length)
        if self._even:
            np.add.reduce(lines.reshape(len(bands), -1, self._length), 1, bands.dtype, bands)
        else:
            for band, (top, bottom) in zip(bands, self._rows, strict=True):
                np.add.reduce(lines[top:bottom], 0, bands.dtype, band)
        runs = _sliding_sums(self._bands, self._narrowest, self._step, self._buffers)
        sums = runs.take(self._firsts, mode="wrap")  # the mode with the cheapest check
        if self._wider is not None:
            sums += self._bands.take(self._lasts, mode="wrap") * self._wider
        sums += self._areas // 2
        sums //= self._areas
        frame: Bytes = sums.astype(np.uint8)
        return frame


class _Scalers(threading.local):
    """Each thread caches its own scalers, because their buffers can't be shared."""

    def __init__(self) -> None:
        self.get = functools.lru_cache(maxsize=4)(_Scaler)


_SCALERS = _Scalers()


def as_screen(screen: Any) -> Bytes:
    """Return the screen as an array, or raise an error that says what a screen must be."""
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
    """Resize [height, width, 3 or 4] to [3, *size]. Each cell is its pixels' rounded mean.

    A recording and a larger live screen thus give the same frame, and nothing small flickers.
    """
    colours = screen[:, :, :3]
    if colours.strides[1] not in (3, 4) or abs(colours.strides[2]) != 1:
        colours = np.array(colours, order="C")
    order = colours.strides[2]  # -1 in a view of a BGR buffer
    scaler = _SCALERS.get(len(colours), colours.shape[1], colours.strides[1], size)
    return scaler(colours[:, :, ::order])[::order]


def ages(window_ticks: int, frames: int) -> Ints:
    """Return how many ticks before a window's last tick each of its frames is, oldest first."""
    return np.arange(frames)[::-1] * window_ticks // frames


@dataclass(frozen=True, eq=False)
class Clips(Windows):
    """Clips are windows of frames. `ticks` is [ticks, 3, rows, columns], in memory or on disk."""

    frames: int

    def _rows(self, which: slice | Ints) -> Ints:
        return self.ends[which, None].astype(np.intp) - ages(self.length, self.frames)

    def __getitem__(self, which: slice | Ints) -> Any:
        """Return the chosen windows, as uint8 [len(which), 3 * frames, rows, columns]."""
        stacked = self.ticks.take(self._rows(which), axis=0)
        return stacked.reshape(len(stacked), 3 * self.frames, *stacked.shape[3:])

    def trimmed(self) -> Self:
        """Return the same windows in memory, with only the frames that they hold."""
        ticks = self.ticks.take(self._rows(slice(None)).ravel(), axis=0)
        ends = np.arange(1, len(self) + 1) * self.frames - 1
        return replace(self, ticks=ticks, ends=ends, length=self.frames)

    def batches(self) -> Iterator[Floats]:
        return (self[start : start + 16] for start in range(0, len(self), 16))


class ScreenStream:
    """This stream takes screens. It scales the first of each tick, and skips the others."""

    def __init__(
        self, framing: Framing, shape: tuple[int, ...], run: Callable[[Any], Floats]
    ) -> None:
        """Start a stream. `shape` is the frames in a window, and their rows and columns."""
        frames, rows, columns = shape
        self.scores: Floats = np.zeros(0, np.float32)
        self.clipped: Ints = np.zeros(0, np.uint32)
        self._tick_seconds, self._size, self._run = framing.tick_seconds, (rows, columns), run
        self._ring = np.zeros((framing.window_ticks, 3, rows, columns), np.uint8)
        self._ages = ages(framing.window_ticks, frames)
        self._begin(math.inf)

    def _begin(self, time: float) -> None:
        self._first = self._latest = time
        self._tick, self._held = -1, 0  # the latest, and how many since the window started afresh

    def push(self, screen: Any, time: float, /) -> int:
        screen, time, length = as_screen(screen), as_time(time), len(self._ring)
        if self._latest - time > JITTER_SECONDS:
            self._begin(time)
        self._latest = max(self._latest, time)
        tick = int(tick_number(self._latest - self._first, self._tick_seconds))
        if tick == self._tick:
            return SAME if self._held >= length else WAITING
        skipped = range(self._tick + 1, tick)
        if tick - self._tick - 1 > length:
            skipped, self._held = range(0), 0
        for missed in skipped:
            self._ring[missed % length] = self._ring[self._tick % length]
        self._ring[tick % length] = scale(screen, self._size)
        self._tick, self._held = tick, self._held + len(skipped) + 1
        if self._held < length:
            return WAITING
        frames = self._ring.take((tick - self._ages) % length, axis=0)
        self.scores = self._run(frames.reshape(1, -1, *self._size))[0]
        return NEW

    def finish(self) -> int:
        status = SAME if self._held >= len(self._ring) else WAITING
        self._begin(math.inf)
        return status
