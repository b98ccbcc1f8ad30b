"""This backend runs the bundle's ONNX file in ONNX Runtime."""

from typing import Any

from ..bundle import Manifest
from ..errors import require
from ..inputs import Inference

FILE = "model.onnx"


def session(model: bytes) -> Any:
    """Open a session that works on the calling thread. By default, workers spin while idle."""
    require("onnx")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.inter_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def load(model: bytes, manifest: Manifest) -> Inference:
    run, outputs = session(model).run, ["scores"]
    return manifest.input.guard(lambda windows: run(outputs, {"windows": windows})[0])
