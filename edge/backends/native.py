"""This backend calls the bundle's compiled library through ctypes."""

import ctypes
import functools
import math
import platform
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..bundle import NAME, Manifest
from ..errors import CheckFailed, InputError
from ..inputs import Inference
from ..stream import Frame, as_numbers, as_time


def host() -> str:
    """Return this process's platform, as the bundle's lib folder names it."""
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    machine = platform.machine().lower()
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    if sys.maxsize < 2**32:  # 32-bit Raspberry Pi OS runs on a 64-bit kernel
        arm = machine in ("aarch64", "armv7l", "armv8l")
        machine = "armv7" if arm else machine.removesuffix("_64")
    return f"{system}-{machine}"


def library_file(target: str, name: str = NAME) -> str:
    files = {"macos": f"lib{name}.dylib", "windows": f"{name}.dll"}
    return f"lib/{target}/{files.get(target.partition('-')[0], f'lib{name}.so')}"


FILE = library_file(host())


# These are in the order of affect_python_api, in export/c/templates/python.c.
_PYTHON_API = (
    "PyObject_GetBuffer",
    "PyBuffer_Release",
    "PyTuple_GetItem",
    "PyObject_CallFunctionObjArgs",
    "PyErr_Clear",
    "PyErr_Occurred",
    "PyDict_GetItemWithError",
    "PyDict_Next",
    "PyFloat_AsDouble",
    "PyLong_AsVoidPtr",
    "PyLong_FromLong",
)
_CONVENTIONS = {"predict": 0x8, "push": 0x80}  # METH_O and METH_FASTCALL
_POINTER = ctypes.c_void_p


class _MethodDefinition(ctypes.Structure):
    """This structure mirrors CPython's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", _POINTER),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _address(function: Any) -> int | None:
    return ctypes.cast(function, _POINTER).value


class _Library:
    def __init__(self, content: bytes, prefix: str) -> None:
        # The system's loader would answer a path that it has seen with the old library, and a
        # rebuild could overwrite one that a game is running. So it gets a private copy.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path = Path(folder) / Path(FILE).name
            path.write_bytes(content)
            self._loaded, self._prefix = ctypes.CDLL(str(path)), prefix
        api = (_POINTER * len(_PYTHON_API)).in_dll(self._loaded, f"{prefix}_python_api")
        api[:] = [_address(ctypes.pythonapi[name]) for name in _PYTHON_API]
        self._definitions = {
            name: _MethodDefinition(name.encode(), _address(self.function(f"python_{name}")), flags)
            for name, flags in _CONVENTIONS.items()
        }

    def function(self, name: str, result: Any = None, *arguments: Any) -> Any:
        found = self._loaded[f"{self._prefix}_{name}"]
        found.restype, found.argtypes = result, arguments
        return found

    def builtin(self, name: str, context: object, keep_alive: object = None) -> Any:
        """Make a Python function that calls straight into C and holds on to `keep_alive`."""
        anything = ctypes.py_object
        signature = ctypes.PYFUNCTYPE(anything, _POINTER, anything, anything)
        make = signature(("PyCFunction_NewEx", ctypes.pythonapi))
        return make(ctypes.byref(self._definitions[name]), context, keep_alive)


@functools.cache  # a definition must outlive every function that is made from it
def _open_library(content: bytes, prefix: str) -> _Library:
    try:
        return _Library(content, prefix)
    except (AttributeError, OSError, ValueError) as error:
        raise InputError(f"the library can't be loaded ({error}); use the numpy backend") from error


def load(model: bytes, manifest: Manifest) -> Inference:
    library, outputs = _open_library(model, manifest.name), len(manifest.outputs)
    many = library.function("predict_many", None, _POINTER, ctypes.c_size_t, _POINTER)

    def run(windows: Floats) -> Floats:
        scores = np.empty((len(windows), outputs), np.float32)
        many(windows.ctypes.data, len(windows), scores.ctypes.data)
        return scores

    # The library takes one float32 window itself, and hands anything else back to Python.
    helpers = (np.zeros((1, outputs), np.float32).copy, manifest.input.guard(run, fill=False))
    predict: Inference = library.builtin("predict", helpers)
    return predict


class NativeStream:
    """This stream runs in the library, so it is the code that C, C# and JavaScript games run."""

    def __init__(self, model: bytes, manifest: Manifest) -> None:
        library, outputs = _open_library(model, manifest.name), len(manifest.outputs)
        # Interned, they are the same objects as a game's literals, which a dict finds fastest.
        names = tuple(map(sys.intern, manifest.framing.features))
        size = library.function("state_size", ctypes.c_size_t, ctypes.c_uint32)(manifest.signature)
        if not size:
            raise CheckFailed("the library belongs to a model with other features; build it again")
        state = (ctypes.c_double * math.ceil(size / 8))()
        self.scores: Floats = np.frombuffer(state, np.float32, outputs)
        self.clipped: Ints = np.frombuffer(state, np.uint32, len(names), self.scores.nbytes)
        self.finish = functools.partial(library.function("finish", ctypes.c_int, _POINTER), state)
        push = library.function("push", ctypes.c_int, _POINTER, _POINTER, ctypes.c_double)
        row = ctypes.c_float * len(names)

        places = {name: place for place, name in enumerate(names)}
        keys: list[object] = []  # alive for as long as the library knows their addresses

        def otherwise(values: Frame, time: float) -> Any:
            numbers = row(*as_numbers(values, names))
            if type(values) is dict and len(values) <= 2 * len(names):
                pairs = [n for key in values for n in (id(key), places.get(key, len(names)))]
                stream[usual : usual + len(pairs) + 1] = [*pairs, 0]
                keys[:] = values
            return push(state, numbers, as_time(time))

        # This array has the layout of python_stream, in python.c.
        fields = (ctypes.addressof(state), id(otherwise), id(None), 0, *map(id, names))
        usual = len(fields)
        stream = (ctypes.c_size_t * (usual + 4 * len(names) + 2))(*fields)
        keep_alive = (stream, otherwise)
        self.push = library.builtin("push", ctypes.addressof(stream), keep_alive)
