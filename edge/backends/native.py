"""The bundle's compiled library."""

import ctypes
import functools
import platform
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Floats
from ..bundle import NAME, Manifest
from ..errors import InputError
from . import Run, guarded


def host() -> str:
    """This process's platform, as the bundle's lib folder names it."""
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


# In the order of affect_python_api, in export/templates/python.c.
_PYTHON_API = (
    "PyObject_GetBuffer",
    "PyBuffer_Release",
    "PyTuple_GetItem",
    "PyObject_CallFunctionObjArgs",
    "PyErr_Clear",
)


class _MethodDefinition(ctypes.Structure):
    """CPython's PyMethodDef."""

    ONE_ARGUMENT = 0x8
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value


@functools.cache  # the definition must outlive every function that is made from it
def _open(content: bytes, prefix: str) -> tuple[ctypes.CDLL, _MethodDefinition]:
    # The system's loader would answer a path that it has seen with the old library, and a rebuild
    # could overwrite one that a game is running. So it gets a private copy.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder) / Path(FILE).name
        path.write_bytes(content)
        library = ctypes.CDLL(str(path))
    api = (ctypes.c_void_p * len(_PYTHON_API)).in_dll(library, f"{prefix}_python_api")
    api[:] = [_address(ctypes.pythonapi[name]) for name in _PYTHON_API]
    function = _address(library[f"{prefix}_python_predict"])
    return library, _MethodDefinition(b"predict", function, _MethodDefinition.ONE_ARGUMENT)


def load(model: bytes, manifest: Manifest) -> Run:
    try:
        library, definition = _open(model, manifest.name)
    except OSError as error:
        raise InputError(f"the library can't be loaded ({error}); use the numpy backend") from error
    outputs = len(manifest.outputs)
    many = library[f"{manifest.name}_predict_many"]
    many.argtypes, many.restype = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p], None

    def run(windows: Floats) -> Floats:
        scores = np.empty((len(windows), outputs), np.float32)
        many(windows.ctypes.data, len(windows), scores.ctypes.data)
        return scores

    # The library takes one float32 window itself, and hands anything else back to Python.
    helpers = (np.zeros((1, outputs), np.float32).copy, guarded(run, manifest, fill=False))
    anything, pointer = ctypes.py_object, ctypes.c_void_p
    signature = ctypes.PYFUNCTYPE(anything, pointer, anything, pointer)
    make_function = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    predict: Run = make_function(ctypes.byref(definition), helpers, None)
    return predict
