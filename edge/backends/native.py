"""The bundle's compiled library, through ctypes."""

import ctypes
import functools
import platform
import sys
import tempfile
from pathlib import Path

import numpy as np

from ..arrays import Floats
from ..bundle import Bundle
from ..errors import InputError
from . import Run


def host() -> str:
    """This process's platform, as the bundle's lib folder names it."""
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    machine = platform.machine().lower()
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    if sys.maxsize < 2**32:  # 32-bit Raspberry Pi OS runs on a 64-bit kernel
        arm = machine in ("aarch64", "armv7l", "armv8l")
        machine = "armv7" if arm else machine.removesuffix("_64")
    return f"{system}-{machine}"


def library_file(target: str) -> str:
    names = {"macos": "libaffect.dylib", "windows": "affect.dll"}
    return f"lib/{target}/{names.get(target.partition('-')[0], 'libaffect.so')}"


FILE = library_file(host())


@functools.cache
def open_library(content: bytes) -> ctypes.CDLL:
    """Load a private copy.

    The system's loader would answer a path that it has seen with the old library, and a rebuild
    could overwrite one that a game is running.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder) / Path(FILE).name
        path.write_bytes(content)
        return ctypes.CDLL(str(path))


def load(bundle: Bundle) -> Run:
    try:
        library = open_library(bundle.read(FILE))
    except OSError as error:
        raise InputError(f"{FILE} can't be loaded ({error}); use the numpy backend") from error
    outputs = len(bundle.manifest.outputs)

    many = library.affect_predict_many
    many.argtypes, many.restype = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p], None

    # One window takes less time than releasing the GIL, or than asking NumPy for an address.
    # So it goes in as bytes, and comes out through a buffer whose address is already known.
    one = ctypes.PYFUNCTYPE(None)(("affect_predict", library))
    one.argtypes = None  # type: ignore[assignment]
    spare: list[tuple[Floats, object]] = []  # one buffer for each thread that is in a call

    def run(windows: Floats) -> Floats:
        if len(windows) == 1:
            try:
                buffer = spare.pop()
            except IndexError:
                cells = (ctypes.c_float * outputs)()
                buffer = np.asarray(cells).reshape(1, -1), ctypes.byref(cells)
            one(windows.tobytes(), buffer[1])
            scores = buffer[0].copy()
            spare.append(buffer)
            return scores
        windows = np.ascontiguousarray(windows)
        scores = np.empty((len(windows), outputs), np.float32)
        many(windows.ctypes.data, len(windows), scores.ctypes.data)
        return scores

    return run
