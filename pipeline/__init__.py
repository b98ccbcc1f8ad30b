"""The whole job as Python functions, and the command line over them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..benchmarks.gate import Limits
    from .config import Config
    from .job import build, export, prune, train
    from .measuring import bench
    from .replay import predict

__all__ = ["Config", "Limits", "bench", "build", "export", "predict", "prune", "train"]
_MODULES = {"Config": "config", "Limits": "measuring", "bench": "measuring", "predict": "replay"}


def __getattr__(name: str) -> object:
    """They are imported on first use, so that `affectedge --help` doesn't wait for NumPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES.get(name, 'job')}", __name__), name)
