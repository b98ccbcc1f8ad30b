"""One small module for each runtime. A runtime is imported only when it is asked for."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from ..arrays import Floats, unpack
from ..bundle import CHECK, Bundle
from ..errors import CheckFailed, InputError

NAMES = ("native", "numpy", "onnx", "tflite")
TOLERANCE = 1e-4

Run = Callable[[Any], Floats]  # [n, window_ticks, features] -> float32 [n, outputs]


class Backend(Protocol):
    FILE: str  # the artifact that it runs

    def load(self, bundle: Bundle) -> Run: ...


def get(name: str) -> Backend:
    if name not in NAMES:
        raise InputError(f"there is no backend {name!r}; choose from {', '.join(NAMES)}")
    backend: Backend = import_module(f".{name}", __name__)
    return backend


def guarded(run: Run, bundle: Bundle, fill: bool = True) -> Run:
    """Give `run` only contiguous float32 windows of the right shape, and at least one.

    With `fill`, each non-finite value becomes the training median, as it does in the C code.
    """
    framing = bundle.manifest.framing
    shape = (framing.window_ticks, len(framing.features))
    medians = np.array(framing.medians, np.float32)

    def checked(windows: Any) -> Floats:
        if type(windows) is not np.ndarray or windows.dtype != np.float32:
            try:
                with np.errstate(over="ignore"):
                    windows = np.asarray(windows, np.float32)
            except (TypeError, ValueError) as error:
                raise InputError(f"predict needs an array of numbers ({error})") from None
        if windows.shape[1:] != shape:
            raise InputError(
                f"predict needs the shape [n, {shape[0]}, {shape[1]}] (windows, ticks, features), "
                f"not {list(windows.shape)}"
            )
        if not len(windows):
            return np.empty((0, len(bundle.manifest.outputs)), np.float32)
        if fill and not (good := np.isfinite(windows)).all():
            windows = np.where(good, windows, medians)
        return run(np.ascontiguousarray(windows))

    return checked


def check_windows(bundle: Bundle) -> tuple[Floats, Floats]:
    """The bundle's made-up windows, and their right answers."""
    arrays = unpack(bundle.read(CHECK), CHECK)
    return arrays["windows"], arrays["outputs"]


def check(artifact: str, run: Run, windows: Floats, expected: Floats) -> float:
    """Compare both ways in: one window, as a game calls it, and many."""
    return compare(artifact, np.concatenate([run(windows[:1]), run(windows[1:])]), expected)


def compare(artifact: str, found: Floats, expected: Floats) -> float:
    """The largest difference from the reference, which must be within the tolerance."""
    error = float(np.abs(found - expected).max()) if found.shape == expected.shape else np.inf
    if not error <= TOLERANCE:
        raise CheckFailed(
            f"{artifact} differs from the reference by {error:.2g}, and the limit is {TOLERANCE:g}"
        )
    return error
