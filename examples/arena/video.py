"""Films the screen as WebM, on the log's clock. A thread does the encoding."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pygame

RATE = 15  # frames a second
HEIGHT = 270  # pixels
MOST_WAITING = 30  # frames; a machine that falls further behind skips some, and the game goes on


class Video:
    def __init__(self, path: Path, live: bool, height: int = HEIGHT, rate: int = RATE) -> None:
        """When the game isn't `live`, it waits for the encoder, and no frame is skipped."""
        self._live, self._rate, self._size = live, rate, (2 * round(height * 8 / 9), height)
        self._file = av.open(str(path), "w")
        self._stream = self._file.add_stream(
            "libvpx", rate, {"deadline": "realtime", "cpu-used": "8"}
        )
        codec = self._stream.codec_context
        codec.width, codec.height = self._size
        codec.bit_rate = codec.width * codec.height * rate // 3
        codec.thread_count = 1  # more of them spin, and take the game's cores
        self._encoder = ThreadPoolExecutor(1)
        self._waiting: list[Future[None]] = []
        self._next = 0

    def wants(self, seconds: float) -> bool:
        while self._waiting and (self._waiting[0].done() or not self._live):
            self._waiting.pop(0).result()
        return seconds * self._rate + 1e-6 >= self._next and len(self._waiting) < MOST_WAITING

    def add(self, surface: pygame.Surface, seconds: float) -> None:
        pixels = pygame.image.tobytes(pygame.transform.smoothscale(surface, self._size), "RGB")
        picture = np.frombuffer(pixels, np.uint8).reshape(*self._size[::-1], 3)
        frame = av.VideoFrame.from_ndarray(picture)
        frame.pts = int(seconds * self._rate + 1e-6)
        self._next = frame.pts + 1
        self._waiting.append(self._encoder.submit(self._encode, frame))

    def _encode(self, frame: av.VideoFrame | None) -> None:
        self._file.mux(self._stream.encode(frame))

    def __enter__(self) -> Video:
        return self

    def __exit__(self, *_: object) -> None:
        self._encoder.shutdown()
        with self._file:
            self._encode(None)
