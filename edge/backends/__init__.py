"""One small module for each runtime. A runtime is imported only when it is asked for."""

from collections.abc import Callable
from importlib import import_module
from typing import Protocol

import numpy as np

from ..arrays import Floats, unpack
from ..bundle import CHECK, Bundle
from ..errors import CheckFailed, InputError

NAMES = ("native", "numpy", "onnx", "tflite")
TOLERANCE = 1e-4

Run = Callable[[Floats], Floats]  # float32 [n, window_ticks, features] -> float32 [n, outputs]


class Backend(Protocol):
    FILE: str  # the artifact that it runs

    def load(self, bundle: Bundle) -> Run: ...


def get(name: str) -> Backend:
    if name not in NAMES:
        raise InputError(f"there is no backend {name!r}; choose from {', '.join(NAMES)}")
    backend: Backend = import_module(f".{name}", __name__)
    return backend


def with_medians(run: Run, bundle: Bundle) -> Run:
    """Give `run` the training median in place of each non-finite value, as the C code does."""
    medians = np.array(bundle.manifest.framing.medians, np.float32)

    def filled(windows: Floats) -> Floats:
        good = np.isfinite(windows)
        return run(windows if good.all() else np.where(good, windows, medians))

    return filled


def check_windows(bundle: Bundle) -> tuple[Floats, Floats]:
    """The bundle's made-up windows, and their right answers."""
    check = unpack(bundle.read(CHECK), CHECK)
    return check["windows"], check["outputs"]


def compare(artifact: str, found: Floats, expected: Floats) -> float:
    """The largest difference from the reference, which must be within the tolerance."""
    error = float(np.abs(found - expected).max()) if found.shape == expected.shape else np.inf
    if not error <= TOLERANCE:
        raise CheckFailed(
            f"{artifact} differs from the reference by {error:.2g}, and the limit is {TOLERANCE:g}"
        )
    return error
