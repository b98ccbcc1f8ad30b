"""The class that a game uses."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from . import backends
from .arrays import Floats
from .bundle import PRECISIONS, Bundle
from .errors import CheckFailed, InputError
from .stream import Stream
from .trial import survives


class Predictor:
    """Runs a bundle on the calling thread. Give each player their own: `push` keeps a session."""

    def __init__(self, bundle: Bundle, backend: str, precision: str | None = None) -> None:
        precision = precision or bundle.manifest.default_precision(backend)
        if precision not in PRECISIONS:
            raise InputError(f"there is no precision {precision!r}; choose float32 or int8")
        framing = bundle.manifest.framing
        self.manifest = bundle.manifest
        self.backend = backend
        self.precision = precision
        self.features = framing.features
        self.window_ticks = framing.window_ticks
        self.tick_seconds = framing.tick_seconds
        self._run = backends.load(bundle, backend, precision)
        answers = backends.Answers.of(bundle, backend, precision)
        answers.check(backends.artifact(backend, precision, bundle.manifest.name), self._run)
        self.reset()

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], backend: str | None = None, precision: str | None = None
    ) -> Predictor:
        """Open a bundle, verify its hashes, and check the backend against its known answers.

        The default backend is native where the bundle has a library that passes here, else numpy.
        The default precision is float32, or int8 for a native model where `build` found it as
        accurate and faster.
        """
        bundle = Bundle.open(path)
        known = precision is None or precision in PRECISIONS
        library = backends.artifact("native", model=bundle.manifest.name)
        if known and backend is None and library in bundle.files:
            try:
                if not survives(lambda: cls(bundle, "native", precision)):
                    raise CheckFailed("the native library crashes on this machine")
                return cls(bundle, "native", precision)
            except (CheckFailed, InputError) as error:
                warnings.warn(f"falling back on the numpy backend: {error}", stacklevel=2)
        return cls(bundle, backend or "numpy", precision)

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
        if self.manifest.scaled_by_session:
            raise InputError(
                "this model was trained on AGAIN's clean_data.csv, whose features are scaled over "
                "whole sessions, so a live game can't feed it; build it from unscaled logs"
            )
        self._latest = None
        if self._stream.window is not None:
            self._stream.check_names()
            self._latest = self._run(self._stream.window).item(0)
