"""This module picks the estimator for a Config and its data. It imports torch."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from ..edge import Network
from ..train.data.dataset import TraceData
from ..train.estimator import Estimator, Fitted
from ..train.findings import DetectorStudy
from ..train.pixels.estimator import PixelEstimator
from ..train.privileged.data import PairedSplit
from ..train.privileged.traces import PrivilegedEstimator
from ..train.states.data import StateData
from ..train.traces.estimator import TraceEstimator
from .config import Config
from .reading import AnyData

_Data = TypeVar("_Data", bound=AnyData)


class Problem(NamedTuple):
    """A Problem is an estimator together with its data, so the steps need not know their types."""

    fit: Callable[[], Fitted]
    restore: Callable[[Network, DetectorStudy | None], Fitted]
    fingerprint: str


def bind(estimator: Estimator[_Data], data: _Data) -> Problem:
    fit, restore = partial(estimator.fit, data), partial(estimator.restore, data)
    return Problem(fit, restore, data.fingerprint())


def problem_for(config: Config, data: AnyData) -> Problem:
    settings = config.recipe, config.hidden, config.seed
    if isinstance(data, TraceData):
        return bind(TraceEstimator(*settings), data)
    if isinstance(data, PairedSplit):
        if data.student.screen:
            return bind(PixelEstimator(*settings).with_teacher(config.alpha), data)
        return bind(PrivilegedEstimator(TraceEstimator(*settings), config.alpha), data)
    from ..train.privileged.states import PrivilegedStateEstimator  # these two are slow to import
    from ..train.states.estimator import StateEstimator

    whole_session = config.statistics == "session"
    plain = StateEstimator(config.search, config.hidden, config.seed, config.joints, whole_session)
    if isinstance(data, StateData):
        return bind(plain, data)
    return bind(PrivilegedStateEstimator(plain, config.alpha), data)
