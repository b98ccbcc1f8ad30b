"""This backend evaluates the Network in NumPy. It works anywhere, and runs no bundled code."""

import numpy as np

from ..arrays import Floats
from ..bundle import NETWORK, Manifest
from ..inputs import Inference
from ..network import Network

FILE = NETWORK


def load(model: bytes, manifest: Manifest) -> Inference:
    network = Network.from_bytes(model)

    def run(windows: Floats) -> Floats:
        with np.errstate(over="ignore"):  # a value that overflows in scaling is clipped next
            # BLAS would wake threads that then spin on the game's other cores.
            return network(windows, np.float32, blas=False)

    return manifest.input.guard(run)
