"""This backend uses LiteRT, or else tflite-runtime, which alone is built for 32-bit ARM."""

import threading
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..arrays import Floats
from ..bundle import Manifest
from ..errors import require
from ..inputs import Inference

FILE = "model.tflite"


def interpreter(model: bytes, **options: Any) -> Any:
    package = "ai_edge_litert"
    if find_spec(package) is None and find_spec("tflite_runtime") is not None:
        package = "tflite_runtime"
    else:
        require("tflite")
    runtime = import_module(f"{package}.interpreter")
    loaded = runtime.Interpreter(model_content=model, num_threads=1, **options)
    loaded.allocate_tensors()
    return loaded


def load(model: bytes, manifest: Manifest) -> Inference:
    loaded = interpreter(model)
    source, result = loaded.get_input_details()[0]["index"], loaded.get_output_details()[0]["index"]
    outputs = len(manifest.outputs)
    lock = threading.Lock()  # an interpreter has one set of buffers

    def run(windows: Floats) -> Floats:
        scores = np.empty((len(windows), outputs), np.float32)
        with lock:
            for index in range(len(windows)):
                loaded.set_tensor(source, windows[index : index + 1])
                loaded.invoke()
                scores[index] = loaded.get_tensor(result)
        return scores

    return manifest.input.guard(run)
