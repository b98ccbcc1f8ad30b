"""What runs on the device. It needs NumPy alone."""

from .bundle import Bundle, Manifest
from .errors import CheckFailed, InputError
from .framing import Framing
from .network import Network
from .predictor import Predictor
from .recorder import Recorder

__all__ = [
    "Bundle",
    "CheckFailed",
    "Framing",
    "InputError",
    "Manifest",
    "Network",
    "Predictor",
    "Recorder",
]
