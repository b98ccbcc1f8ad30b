"""A game in Python loads and runs a bundle through the Predictor class."""

import math
import os
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, Self

from numpy.typing import ArrayLike

from . import backends
from .arrays import Floats
from .bundle import PRECISIONS, Bundle
from .errors import CheckFailed, InputError
from .missing import MissingFeatureCheck
from .stream import SAME, WAITING, Frame
from .trial import survives


class Predictor:
    """A Predictor runs a bundle on the calling thread. It keeps a session, so use one a player."""

    def __init__(self, bundle: Bundle, backend: str, precision: str | None = None) -> None:
        precision = precision or bundle.manifest.default_precision(backend)
        if precision not in PRECISIONS:
            raise InputError(f"there is no precision {precision!r}; choose float32 or int8")
        framing = bundle.manifest.framing
        self.manifest = bundle.manifest
        self.backend = backend
        self.precision = precision
        self.features = framing.features
        self.outputs = bundle.manifest.outputs
        self.window_ticks = framing.window_ticks
        self.tick_seconds = framing.tick_seconds
        self._run = backends.load(bundle, backend, precision)
        answers = backends.KnownAnswers.of(bundle, backend, precision)
        artifact = backends.artifact(backend, precision, bundle.manifest.name)
        answers.check(artifact, self._run)
        model = bundle.read(artifact)  # the bundle's other files may be freed
        self._new_stream = partial(backends.stream, backend, model, self.manifest, self._run)
        self.reset()

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], backend: str | None = None, precision: str | None = None
    ) -> Self:
        """Open a bundle, verify its hashes, and check the backend against its known answers.

        The default backend is native where the bundle has a library that passes here, else numpy.
        The default precision is float32, or int8 for a native model where `build` found it as
        accurate and faster. A model of pixels takes ONNX Runtime or LiteRT in native's place.
        """
        bundle = Bundle.open(path)
        fast, model = [], bundle.manifest.name
        if backend is None and (precision is None or precision in PRECISIONS):
            names = filter(backends.installed, bundle.manifest.input.fast_backends)
            fast = [name for name in names if backends.artifact(name, model=model) in bundle.files]
        for name, following in pairwise([*fast, "numpy"]):
            try:
                if name == "native" and not survives(partial(cls, bundle, name, precision)):
                    raise CheckFailed("the native library crashes on this machine")
                return cls(bundle, name, precision)
            except (CheckFailed, InputError) as error:
                warnings.warn(f"falling back on the {following} backend: {error}", stacklevel=2)
        return cls(bundle, backend or "numpy", precision)

    def predict(self, windows: ArrayLike) -> Floats:
        """Map raw values, [n, window_ticks, features], to [n, outputs]. Threads may share this.

        A non-finite value is read as the feature's training median. A model of pixels takes uint8
        [n, 3 * frames, 90, 160]: each frame's planes from `screen.scale`, oldest first.
        """
        return self._run(windows)

    def reset(self) -> None:
        """Start a new session, and set `clipped` to zero."""
        self._stream = self._new_stream()
        self._push: Callable[[Any, float], int] = self._stream.push
        self._missing_check = self.manifest.input.missing_feature_check()
        self._began = math.inf
        self._latest: float | dict[str, float] | None = None

    def push(self, values: Frame | ArrayLike, t: float) -> Any:
        """Take one frame's values at `t` seconds. Return the latest full window's prediction.

        That is a float for a trace, and a dict of each state's probability for states. It is None
        until the first window is full, and again after a gap longer than a window.

        A model of pixels takes the screen, at any size: uint8 [height, width, 3 or 4], in RGB.
        """
        status = self._push(values, t)
        if status != SAME or self._missing_check:
            self._update(status, values, t)
        return self._latest

    def finish(self) -> Any:
        """End the session as the end of a log does: close the open tick, and predict."""
        self._update(self._stream.finish(), {}, self._began)
        latest, self._latest = self._latest, None
        return latest

    @property
    def clipped(self) -> dict[str, int]:
        """Count, for each feature, the ticks since `reset` that lay outside its training range."""
        return dict(zip(self.features, self._stream.clipped.tolist(), strict=True))

    def _update(self, status: int, values: Any, t: float) -> None:
        if self._missing_check:
            self._check_first_window(self._missing_check, status, values, float(t))
        if status == WAITING:
            self._latest = None
        elif self.manifest.task == "states":
            self._latest = dict(zip(self.outputs, self._stream.scores.tolist(), strict=True))
        else:
            self._latest = self._stream.scores.item(0)

    def _check_first_window(
        self, missing_check: MissingFeatureCheck, status: int, values: Frame, t: float
    ) -> None:
        if self.manifest.scaled_by_session:
            raise InputError(
                "this model was trained on AGAIN's clean_data.csv, whose features are scaled over "
                "whole sessions, so a live game can't feed it; build it from raw_data.csv and "
                "raw_annotation.csv"
            )
        missing_check.record(values.keys())
        self._began = min(self._began, t)
        overdue = t - self._began >= self.window_ticks * self.tick_seconds
        if status != WAITING or (overdue and missing_check.only_unknown_names):
            missing_check.check()
            self._missing_check = None
