"""A model reads one kind of input: a game's values or its screen. Their differences are here."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Floats
from .errors import InputError
from .framing import Framing
from .missing import MissingFeatureCheck
from .screen import ScreenStream
from .stream import NumpyStream, Stream

Inference = Callable[[Any], Floats]  # n windows -> float32 [n, outputs]
NO_C = (
    "a model that reads pixels has no C export and no native library, because the convolutions "
    "of ONNX Runtime and LiteRT are well tuned already"
)


@dataclass(frozen=True)
class Telemetry:
    """The model reads a window of named values, such as speed and health."""

    framing: Framing
    outputs: int

    backends = ("native", "numpy", "onnx", "tflite")  # those that can run it, the default first
    fast_backends = ("native",)  # a Predictor tries these before it falls back on numpy
    note = ""  # says why a backend is missing
    stored_windows = math.inf  # a run keeps this many of each set of samples
    verified_windows = 256  # each artifact is run on this many of the test players' windows
    warm_up_calls = 200

    def guard(self, run: Inference, fill: bool = True) -> Inference:
        """Give `run` only contiguous float32 windows of the right shape, and at least one.

        With `fill`, each non-finite value becomes the training median, as it does in the C code.
        """
        shape = (self.framing.window_ticks, len(self.framing.features))
        medians = np.array(self.framing.medians, np.float32)

        def checked(windows: Any) -> Floats:
            if type(windows) is not np.ndarray or windows.dtype != np.float32:
                try:
                    with np.errstate(over="ignore"):
                        windows = np.asarray(windows, np.float32)
                except (TypeError, ValueError) as error:
                    raise InputError(f"predict needs an array of numbers ({error})") from None
            if windows.shape[1:] != shape:
                raise InputError(
                    f"predict needs the shape [n, {shape[0]}, {shape[1]}] (windows, ticks, "
                    f"features), not {list(windows.shape)}"
                )
            if not len(windows):
                return np.empty((0, self.outputs), np.float32)
            if fill and not (good := np.isfinite(windows)).all():
                windows = np.where(good, windows, medians)
            return run(np.ascontiguousarray(windows))

        return checked

    def stream(self, run: Inference) -> Stream:
        return NumpyStream(self.framing, run)

    def missing_feature_check(self) -> MissingFeatureCheck | None:
        return MissingFeatureCheck(self.framing)


@dataclass(frozen=True)
class Screens:
    """The model reads a few scaled frames of the screen. One window takes about 170 kB."""

    framing: Framing
    outputs: int
    shape: tuple[int, ...]  # frames, rows and columns

    backends = ("onnx", "tflite", "numpy")
    fast_backends = ("onnx", "tflite")
    note = NO_C
    stored_windows = 256
    verified_windows = 32
    warm_up_calls = 10

    def guard(self, run: Inference, fill: bool = True) -> Inference:
        """Give `run` only contiguous bytes of the right shape. No byte is ever missing."""
        frames, rows, columns = self.shape

        def checked(windows: Any) -> Floats:
            windows = np.asarray(windows)
            if windows.dtype != np.uint8 or windows.shape[1:] != (3 * frames, rows, columns):
                raise InputError(
                    f"predict needs uint8 [n, {3 * frames}, {rows}, {columns}] (windows, the red, "
                    "green and blue of each frame, rows, columns), "
                    f"not {windows.dtype} {list(windows.shape)}"
                )
            if len(windows) == 1:
                return run(np.ascontiguousarray(windows))
            scores = np.empty((len(windows), self.outputs), np.float32)
            for start in range(0, len(windows), 16):  # each takes megabytes while it runs
                scores[start : start + 16] = run(np.ascontiguousarray(windows[start : start + 16]))
            return scores

        return checked

    def stream(self, run: Inference) -> Stream:
        return ScreenStream(self.framing, self.shape, run)

    def missing_feature_check(self) -> MissingFeatureCheck | None:
        return None


Input = Telemetry | Screens
