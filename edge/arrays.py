"""Array types, and the one way that arrays are stored."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def evenly(count: int, most: float) -> Ints:
    """Indices spread over `count` items, from the first to the last: all of them, or `most`."""
    return np.linspace(0, count - 1, int(min(count, most))).astype(np.int64)


def freeze(layer: object, dtype: type, *names: str) -> None:
    """Make these fields of a frozen dataclass read-only arrays of its own."""
    for name in names:
        array: Any = np.array(getattr(layer, name), dtype=dtype, order="C")
        array.flags.writeable = False
        object.__setattr__(layer, name, array)


def pack(arrays: Mapping[str, Any]) -> bytes:
    """The arrays as the content of an .npz file."""
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def unpack(content: bytes, name: str) -> dict[str, NDArray[Any]]:
    """The arrays of the .npz file `name`. Nothing is unpickled."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            return dict(arrays)
    except Exception as error:  # zipfile, zlib and NumPy each raise their own types
        raise InputError(f"{name} is damaged ({error}); build it again") from error
