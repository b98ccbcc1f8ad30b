"""One small module for each runtime. A runtime is imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np

from ..arrays import Floats, unpack
from ..bundle import CHECK, NAME, NO_C, Bundle, Manifest, at_precision
from ..errors import CheckFailed, InputError
from ..screen import ScreenStream
from ..stream import NumpyStream, Stream

NAMES = ("native", "numpy", "onnx", "tflite")
RUNTIMES = {"onnx": ("onnxruntime",), "tflite": ("ai_edge_litert", "tflite_runtime")}
FOR_PIXELS = (*RUNTIMES, "numpy")  # in order of preference
TOLERANCE = 1e-4
EXACT = ("native",)  # these round int8 as the reference does, and so get no wider tolerance

Run = Callable[[Any], Floats]  # n windows -> float32 [n, outputs]


class Backend(Protocol):
    FILE: str  # its float32 artifact

    def load(self, model: bytes, manifest: Manifest) -> Run: ...


def get(name: str) -> Backend:
    if name not in NAMES:
        raise InputError(f"there is no backend {name!r}; choose from {', '.join(NAMES)}")
    backend: Backend = import_module(f".{name}", __name__)
    return backend


def installed(name: str) -> bool:
    return name not in RUNTIMES or any(map(find_spec, RUNTIMES[name]))


def artifact(name: str, precision: str = "float32", model: str = NAME) -> str:
    """The file that a backend runs. A library is called after its model, `Manifest.name`."""
    folder, slash, file = get(name).FILE.rpartition("/")
    return at_precision(folder + slash + file.replace(NAME, model), precision)


def load(bundle: Bundle, name: str, precision: str = "float32") -> Run:
    if bundle.manifest.screen and name == "native":
        raise InputError(f"{NO_C}; choose from {', '.join(FOR_PIXELS)}")
    model = bundle.read(artifact(name, precision, bundle.manifest.name))
    return get(name).load(model, bundle.manifest)


def stream(bundle: Bundle, name: str, precision: str, run: Run) -> Stream:
    """A new session for the backend that `run` came from."""
    if bundle.manifest.screen:
        return ScreenStream(bundle.manifest.framing, bundle.manifest.screen, run)
    if name != "native":
        return NumpyStream(bundle.manifest.framing, run)
    from .native import NativeStream

    library = bundle.read(artifact(name, precision, bundle.manifest.name))
    return NativeStream(library, bundle.manifest)


def guarded(run: Run, manifest: Manifest, fill: bool = True) -> Run:
    """Give `run` only contiguous float32 windows of the right shape, and at least one.

    With `fill`, each non-finite value becomes the training median, as it does in the C code.
    """
    if manifest.screen:
        return _guarded_pixels(run, manifest)
    framing = manifest.framing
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
            return np.empty((0, len(manifest.outputs)), np.float32)
        if fill and not (good := np.isfinite(windows)).all():
            windows = np.where(good, windows, medians)
        return run(np.ascontiguousarray(windows))

    return checked


def _guarded_pixels(run: Run, manifest: Manifest) -> Run:
    frames, rows, columns = manifest.screen
    shape = (3 * frames, rows, columns)

    def checked(windows: Any) -> Floats:
        windows = np.asarray(windows)
        if windows.dtype != np.uint8 or windows.shape[1:] != shape:
            raise InputError(
                f"predict needs uint8 [n, {3 * frames}, {rows}, {columns}] (windows, the red, "
                "green and blue of each frame, rows, columns), "
                f"not {windows.dtype} {list(windows.shape)}"
            )
        if len(windows) == 1:
            return run(np.ascontiguousarray(windows))
        scores = np.empty((len(windows), len(manifest.outputs)), np.float32)
        for start in range(0, len(windows), 16):  # each takes megabytes while it runs
            scores[start : start + 16] = run(np.ascontiguousarray(windows[start : start + 16]))
        return scores

    return checked


@dataclass(frozen=True, eq=False)
class Answers:
    """Windows, the reference's outputs for them, and how far an artifact may be from those."""

    windows: Floats
    outputs: Floats
    tolerance: float = TOLERANCE

    @classmethod
    def of(cls, bundle: Bundle, backend: str = "native", precision: str = "float32") -> Answers:
        """The bundle's own, for made-up windows."""
        arrays = unpack(bundle.read(CHECK), CHECK)
        if precision == "float32":
            return cls(arrays["windows"], arrays["outputs"])
        tolerance = TOLERANCE if backend in EXACT else float(arrays["int8_tolerance"])
        return cls(arrays["windows"], arrays["int8_outputs"], tolerance)

    def check(self, artifact: str, run: Run) -> float:
        """The largest difference, for one window at a time, as a game calls it, and for many."""
        found = np.concatenate([run(self.windows[:1]), run(self.windows[1:])])
        fits = found.shape == self.outputs.shape
        error = float(np.abs(found - self.outputs).max()) if fits else np.inf
        # Outputs above one, which a user's own model may have, get as many digits as others do.
        limit = max(self.tolerance, TOLERANCE * float(np.abs(self.outputs).max()))
        if not error <= limit:
            raise CheckFailed(
                f"{artifact} differs from the reference by {error:.2g}, "
                f"and the limit is {limit:.2g}"
            )
        return error
