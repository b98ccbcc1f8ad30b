"""The whole job as Python functions, and the command line over them."""

from ..benchmarks.gate import Limits
from .config import Config
from .job import build, export, prune, train
from .measuring import bench
from .replay import predict

__all__ = ["Config", "Limits", "bench", "build", "export", "predict", "prune", "train"]
