"""Wasmtime runs the WebAssembly build here, so that `build` can verify it without a browser."""

import numpy as np
import wasmtime

from ...edge import Floats, Manifest
from ...edge.inputs import Inference

_PAGE = 1 << 16


def load(content: bytes, manifest: Manifest) -> Inference:
    store = wasmtime.Store()
    exports = wasmtime.Instance(store, wasmtime.Module(store.engine, content), []).exports(store)
    memory, many = exports["memory"], exports[f"{manifest.name}_predict_many"]
    assert isinstance(memory, wasmtime.Memory)
    assert isinstance(many, wasmtime.Func)

    def run(windows: Floats) -> Floats:
        given, size = windows.astype("<f4").tobytes(), 4 * len(windows) * len(manifest.outputs)
        start = _PAGE * memory.grow(store, 1 + (len(given) + size) // _PAGE)
        end = start + len(given)
        memory.write(store, given, start)
        many(store, start, len(windows), end)
        return np.frombuffer(memory.read(store, end, end + size), "<f4").reshape(len(windows), -1)

    return run
