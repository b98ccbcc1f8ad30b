"""Each runtime has one small module here, and is imported only when it is asked for."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Protocol, Self

import numpy as np

from ..arrays import Floats, unpack
from ..bundle import CHECK, NAME, Bundle, Manifest, at_precision
from ..errors import CheckFailed, InputError
from ..inputs import Inference
from ..stream import Stream

NAMES = ("native", "numpy", "onnx", "tflite")
RUNTIMES = {"onnx": ("onnxruntime",), "tflite": ("ai_edge_litert", "tflite_runtime")}
TOLERANCE = 1e-4
EXACT = ("native",)  # these round int8 as the reference does, and so get no wider tolerance


class Backend(Protocol):
    FILE: str  # its float32 artifact

    def load(self, model: bytes, manifest: Manifest) -> Inference: ...


def get(name: str) -> Backend:
    if name not in NAMES:
        raise InputError(f"there is no backend {name!r}; choose from {', '.join(NAMES)}")
    backend: Backend = import_module(f".{name}", __name__)
    return backend


def installed(name: str) -> bool:
    return name not in RUNTIMES or any(map(find_spec, RUNTIMES[name]))


def artifact(name: str, precision: str = "float32", model: str = NAME) -> str:
    """Return the file that a backend runs. A library is named after `model`, `Manifest.name`."""
    folder, slash, file = get(name).FILE.rpartition("/")
    return at_precision(folder + slash + file.replace(NAME, model), precision)


def load(bundle: Bundle, name: str, precision: str = "float32") -> Inference:
    backend, kind = get(name), bundle.manifest.input
    if name not in kind.backends:
        raise InputError(f"{kind.note}; choose from {', '.join(kind.backends)}")
    model = bundle.read(artifact(name, precision, bundle.manifest.name))
    return backend.load(model, bundle.manifest)


def stream(name: str, model: bytes, manifest: Manifest, run: Inference) -> Stream:
    """Start a new session on the backend `name`, which loaded `model` as `run`."""
    if name != "native":
        return manifest.input.stream(run)
    from .native import NativeStream

    return NativeStream(model, manifest)


@dataclass(frozen=True, eq=False)
class KnownAnswers:
    """Answers hold windows, the reference's outputs for them, and the error that is allowed."""

    windows: Floats
    outputs: Floats
    tolerance: float = TOLERANCE

    @classmethod
    def of(cls, bundle: Bundle, backend: str = "native", precision: str = "float32") -> Self:
        """Read the known answers that the bundle stores for its synthetic windows."""
        arrays = unpack(bundle.read(CHECK), CHECK)
        if precision == "float32":
            return cls(arrays["windows"], arrays["outputs"])
        tolerance = TOLERANCE if backend in EXACT else float(arrays["int8_tolerance"])
        return cls(arrays["windows"], arrays["int8_outputs"], tolerance)

    def check(self, artifact: str, run: Inference) -> float:
        """Return the largest error, on one window as in a game and on a batch, or fail on it."""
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
