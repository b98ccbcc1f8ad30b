"""The class that a game uses."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from . import backends
from .arrays import Floats
from .bundle import Bundle
from .errors import CheckFailed, InputError
from .stream import Stream


class Predictor:
    """Runs a bundle on the calling thread. Give each player their own: `push` keeps a session."""

    def __init__(self, bundle: Bundle, backend: str) -> None:
        runtime = backends.get(backend)
        framing = bundle.manifest.framing
        self.manifest = bundle.manifest
        self.backend = backend
        self.precision = "float32"
        self.features = framing.features
        self.window_ticks = framing.window_ticks
        self.tick_seconds = framing.tick_seconds
        self._run = runtime.load(bundle)
        backends.check(runtime.FILE, self._run, *backends.check_windows(bundle))
        self.reset()

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], backend: str | None = None, precision: str | None = None
    ) -> Predictor:
        """Open a bundle, verify its hashes, and check the backend against its known answers.

        The default backend is native where the bundle has a library that passes here, else numpy.
        """
        bundle = Bundle.open(path)
        if precision not in (None, "float32"):
            raise InputError(f"{path} has no {precision} model; use precision float32")
        if backend is None and backends.get("native").FILE in bundle.files:
            try:
                return cls(bundle, "native")
            except (CheckFailed, InputError) as error:
                warnings.warn(f"falling back on the numpy backend: {error}", stacklevel=2)
        return cls(bundle, backend or "numpy")

    def predict(self, windows: ArrayLike) -> Floats:
        """Raw values [n, window_ticks, features] -> [n, outputs]. Threads may share this.

        A non-finite value is read as the feature's training median.
        """
        return self._run(windows)

    def push(self, values: Mapping[str, Any], t: float) -> float | None:
        """Take one frame's values at `t` seconds. Return the latest full window's prediction.

        That is None until the first window is full, and again after a gap longer than a window.
        """
        if self._stream.add(values, t):
            self._update()
        return self._latest

    def finish(self) -> float | None:
        """End the session as the end of a log does: close the open tick, predict, and reset."""
        self._stream.close_tick()
        self._update()
        latest = self._latest
        self.reset()
        return latest

    def reset(self) -> None:
        """Start a new session."""
        self._stream = Stream(self.manifest.framing)
        self._latest: float | None = None

    def _update(self) -> None:
        self._latest = None
        if self._stream.window is not None:
            self._stream.check_names()
            self._latest = self._run(self._stream.window).item(0)
