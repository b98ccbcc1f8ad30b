"""This package offers each job as a Python function, and puts the command line on top."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..benchmarks.measure.gate import Limits as Limits
    from ..benchmarks.sweep.running import Sweep as Sweep
    from ..train.pruning.user_scores import register_score as register_score
    from .config import Config as Config
    from .job import build as build
    from .job import export as export
    from .job import prune as prune
    from .job import train as train
    from .measuring import bench as bench
    from .replay import predict as predict
    from .sweeping import sweep as sweep

_MODULES = {
    "Config": ".config",
    "Limits": "..benchmarks.measure.gate",
    "Sweep": "..benchmarks.sweep.running",
    "bench": ".measuring",
    "build": ".job",
    "export": ".job",
    "predict": ".replay",
    "prune": ".job",
    "register_score": "..train.pruning.user_scores",
    "sweep": ".sweeping",
    "train": ".job",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    """Import a name on first use, so that `affectedge --help` doesn't wait for NumPy."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
