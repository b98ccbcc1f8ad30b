"""This module caches a scaled frame of video for each tick, and reads only what a batch needs."""

import hashlib
import math
import struct
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import av
import numpy as np

from ...edge import Floats, InputError, Ints
from ...edge.framing import BASE_TICK_SECONDS as TICK
from ...edge.framing import tick_number
from ...edge.screen import SIZE, Bytes, Clips, scale
from ..cache import cache

FRAME = (3, *SIZE)
_FRAME_BYTES = math.prod(FRAME)
_HEADER = struct.Struct("<dq")  # the video's seconds, and the number of frames that follow
_VERSION = 1  # of how frames are picked and scaled
_UNUSED_SECONDS = 30 * 86_400
_CONTAINERS = {"format_whitelist": "matroska,webm,mov,mp4"}  # others may name further files to open


class TooLong(InputError):
    """Decoding stopped, because the video went on past where it was expected to end."""

    def __init__(self, video: Path, seconds: float) -> None:
        super().__init__(f"{video} lasts over {seconds:.0f} s, which is too long; split it")
        self.seconds = seconds


@dataclass(frozen=True)
class Recording:
    """A Recording describes a decoded video in the cache."""

    file: Path  # in the cache
    seconds: float  # the video's length
    first: int  # the log's tick that its first frame stands for
    ticks: int


def folder() -> Path:
    return cache() / "frames"


@contextmanager
def decoding() -> Iterator[None]:
    """Prepare for calls of `decode`: tidy the cache, and log the damage that FFmpeg passes over."""
    folder().mkdir(parents=True, exist_ok=True)
    for file in folder().glob("*.frames"):
        with suppress(OSError):  # another process may be tidying too
            if file.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                file.unlink()
    level, skipping = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        yield
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skipping)


def decode(video: Path, offset: float, longest: float) -> Recording:
    """Decode a video, unless it is cached. The log starts `offset` seconds into the video."""
    first = max(0, math.ceil(-offset / TICK))
    start, status = offset + first * TICK, video.stat()
    identity = (_VERSION, str(video.resolve()), status.st_size, status.st_mtime_ns, start)
    file = folder() / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}.frames"
    if not (header := _header(file)):
        partial = file.with_stem(f"partial-{uuid.uuid4()}")  # if killed, it goes as unused ones do
        try:
            with partial.open("xb") as out:
                out.seek(_HEADER.size)
                seconds = _write_frames(video, start, longest, out)
                header = seconds, (out.tell() - _HEADER.size) // _FRAME_BYTES
                out.seek(0)
                out.write(_HEADER.pack(*header))
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)
    file.touch()
    return Recording(file, header[0], first, header[1])


def _header(file: Path) -> tuple[float, int] | None:
    """Return a cached file's seconds and frames, or None unless it is there and whole."""
    with suppress(FileNotFoundError, struct.error), file.open("rb") as opened:
        seconds, ticks = _HEADER.unpack(opened.read(_HEADER.size))
        if file.stat().st_size == _HEADER.size + ticks * _FRAME_BYTES:
            return seconds, ticks
    return None


def _write_frames(video: Path, start: float, longest: float, out: IO[bytes]) -> float:
    """Write each tick's first frame, as `push` would take it. Return the video's length.

    A tick with no frame, as a variable frame rate leaves, has the one that was still showing.
    """
    written, end = 0, 0.0
    showing: av.VideoFrame | None = None

    def fill(until: int, frame: av.VideoFrame) -> int:
        if until > written:
            image = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
            scaled = scale(image.astype(np.uint8, copy=False)).tobytes()
            out.writelines([scaled] * (until - written))
        return max(until, written)

    for seconds, frame in _frames(video):
        end = max(end, seconds + float(frame.duration * (frame.time_base or 0)))
        if end > longest:
            raise TooLong(video, end)
        tick = int(tick_number(seconds - start, TICK))
        written = fill(tick, showing or frame)
        written, showing = fill(tick + 1, frame), frame
    if showing is None:
        raise InputError(f"{video} holds no frames")
    fill(math.ceil((end - start) / TICK - 0.01), showing)
    return end


def _frames(video: Path) -> Iterator[tuple[float, av.VideoFrame]]:
    """Yield every frame, with the time at which it shows."""
    reached = 0.0
    try:
        with (
            av.logging.Capture() as complaints,
            av.open(str(video.absolute()), container_options=_CONTAINERS) as container,
        ):
            if not container.streams.video:
                raise InputError(f"{video} holds no video")
            stream, zero = container.streams.video[0], (container.start_time or 0) / av.time_base
            stream.codec_context.options = {"err_detect": "explode"}
            stream.codec_context.thread_count = 1  # complaints are heard on this thread only
            for packet in container.demux():
                if packet.pts is not None:
                    ticks = packet.pts + (packet.duration or 0)
                    reached = max(reached, float(ticks * packet.time_base) - zero)
                for frame in stream.decode(packet) if packet.stream is stream else ():
                    if frame.is_corrupt or frame.time is None:
                        raise InputError(f"{video} is damaged at {reached:.1f} s")
                    yield frame.time - zero, frame
                if complaints or packet.is_corrupt:
                    cause = complaints[0][2].strip() if complaints else "a packet is incomplete"
                    where = f"at {reached:.1f} s"
                    raise InputError(f"{video} is truncated or damaged {where} ({cause})")
            if (stated := (container.duration or 0) / av.time_base - zero) > reached + 1:
                raise InputError(f"{video} is truncated: it holds {reached:.1f} of {stated:.1f} s")
    except av.FFmpegError as error:
        where = f" past {reached:.1f} s" if reached else " as WebM or MP4"
        raise InputError(f"{video} can't be decoded{where} ({error.strerror})") from error


class Footage:
    """Footage lets Clips read recordings, end to end, as an array [ticks, 3, rows, columns].

    Frames are read and not mapped, as mapped pages would count against the process until evicted.
    """

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._files = [recording.file for recording in recordings]
        self.starts = np.cumsum([0, *(recording.ticks for recording in recordings)])

    def clips(self, ends: Ints, window_ticks: int, frames: int) -> Clips:
        return Clips(cast(Floats, self), ends, window_ticks, frames)

    def take(self, rows: Ints, axis: int = 0) -> Bytes:
        frames = np.empty((rows.size, *FRAME), np.uint8)
        owners = np.searchsorted(self.starts, rows.ravel(), side="right") - 1
        places = _HEADER.size + (rows.ravel() - self.starts[owners]) * _FRAME_BYTES
        for owner in np.unique(owners):
            with self._files[owner].open("rb", buffering=0) as file:
                for index in np.flatnonzero(owners == owner):
                    file.seek(places[index])
                    if file.readinto(frames[index]) != _FRAME_BYTES:
                        raise InputError(f"{file.name} was cut short while in use; run this again")
        return frames.reshape(*rows.shape, *FRAME)

    def tobytes(self) -> bytes:
        """Return what the frames depend on, for a fingerprint."""
        return "".join(file.name for file in self._files).encode()
