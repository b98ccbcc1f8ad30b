"""This package runs on the device, and holds the types that the others share. It needs NumPy."""

from .arrays import Bools as Bools
from .arrays import Floats as Floats
from .arrays import Ints as Ints
from .bundle import Bundle as Bundle
from .bundle import Manifest as Manifest
from .errors import CheckFailed as CheckFailed
from .errors import InputError as InputError
from .framing import Framing as Framing
from .framing import Windows as Windows
from .network import Dense as Dense
from .network import Network as Network
from .predictor import Predictor as Predictor
from .recorder import Recorder as Recorder
from .samples import Samples as Samples
