"""A job can fail in two ways that are not bugs, and each has an exception here."""

from importlib.util import find_spec


class InputError(ValueError):
    """The input or usage is bad. The message is one line with the cause and fix. Exit status 2."""


class CheckFailed(RuntimeError):
    """A budget was missed, or an artifact disagreed with the reference. Exit status 1."""


_EXTRAS = {
    "onnx": "onnxruntime",
    "tflite": "ai_edge_litert",
    "logs": "duckdb pooch pyarrow python_calamine",
    "emulate": "elftools filelock jinja2 platformdirs unicorn ziglang",
    "train": "torch duckdb pooch pyarrow python_calamine onnxruntime ai_edge_litert filelock "
    "flatbuffers jinja2 matplotlib onnx elftools imblearn loky sklearn threadpoolctl tomli_w tqdm "
    "unicorn wasmtime ziglang",
    "cluster": "distributed",
    "video": "av",
}


def require(extra: str) -> None:
    """Fail now, and not halfway through a job, if one of the package's extras is missing."""
    for module in _EXTRAS[extra].split():
        if find_spec(module) is None:
            raise InputError(
                f"{module} is not installed; add the '{extra}' extra: "
                f"pip install 'affectedge[{extra}]'"
            )
