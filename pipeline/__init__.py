"""The whole job as Python functions, and the command line over them."""

from .config import Config
from .job import bench, build, export, prune, train
from .replay import predict

__all__ = ["Config", "bench", "build", "export", "predict", "prune", "train"]
