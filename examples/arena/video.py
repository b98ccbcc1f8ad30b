"""Films the screen as WebM, on the log's clock. A thread does the encoding."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pygame

RATE = 15  # frames a second
SIZE = (480, 270)
MOST_WAITING = 30  # frames; a machine that falls further behind skips some, and the game goes on


class Video:
    def __init__(self, path: Path, live: bool) -> None:
        """When the game isn't `live`, it waits for the encoder, and no frame is skipped."""
        self._live = live
        self._file = av.open(str(path), "w")
        self._stream = self._file.add_stream(
            "libvpx", RATE, {"deadline": "realtime", "cpu-used": "8"}
        )
        assert isinstance(self._stream, av.VideoStream)
        self._stream.width, self._stream.height = SIZE
        self._stream.bit_rate = 600_000
        self._encoder = ThreadPoolExecutor(1)
        self._waiting: list[Future[None]] = []
        self._next = 0

    def wants(self, seconds: float) -> bool:
        while self._waiting and (self._waiting[0].done() or not self._live):
            self._waiting.pop(0).result()
        return seconds * RATE >= self._next and len(self._waiting) < MOST_WAITING

    def add(self, surface: pygame.Surface, seconds: float) -> None:
        pixels = pygame.image.tobytes(pygame.transform.smoothscale(surface, SIZE), "RGB")
        frame = av.VideoFrame.from_ndarray(np.frombuffer(pixels, np.uint8).reshape(*SIZE[::-1], 3))
        frame.pts = int(seconds * RATE)
        self._next = frame.pts + 1
        self._waiting.append(self._encoder.submit(self._encode, frame))

    def _encode(self, frame: av.VideoFrame | None) -> None:
        assert isinstance(self._stream, av.VideoStream)
        self._file.mux(self._stream.encode(frame))

    def __enter__(self) -> Video:
        return self

    def __exit__(self, *_: object) -> None:
        self._encoder.shutdown()
        with self._file:
            self._encode(None)
