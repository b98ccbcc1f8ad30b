"""These are the array types, and the helpers through which every array is stored."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def spaced_indices(count: int, most: float) -> Ints:
    """Return at most `most` indices, spread evenly from the first of `count` items to the last."""
    return np.linspace(0, count - 1, int(min(count, most))).astype(np.int64)


def freeze(layer: object, dtype: type, *names: str) -> None:
    """Replace these fields of a frozen dataclass with read-only copies, as arrays of `dtype`."""
    for name in names:
        array: Any = np.array(getattr(layer, name), dtype=dtype, order="C")
        array.flags.writeable = False
        object.__setattr__(layer, name, array)


def pack(arrays: Mapping[str, Any]) -> bytes:
    """Return the arrays as the content of an .npz file."""
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def unpack(content: bytes, name: str) -> dict[str, NDArray[Any]]:
    """Read the arrays from the content of the .npz file `name`. Nothing is unpickled."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return dict(arrays)
    except Exception as error:  # zipfile, zlib and NumPy each raise their own types
        raise InputError(f"{name} is damaged ({error}); build it again") from error
