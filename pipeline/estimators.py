"""This module picks the estimator that a Config asks for, and reads its data.

The estimators import torch, which takes seconds. Each is imported once its data has been accepted.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeVar

from ..edge import Network
from ..train.findings import DetectorStudy
from ..train.pruning.user_scores import check_pruner
from . import reading
from .config import Config

if TYPE_CHECKING:
    from ..train.estimator import Estimator, Fitted
    from ..train.states.options import SearchOptions


class _Fingerprinted(Protocol):
    def fingerprint(self) -> str: ...


_Data = TypeVar("_Data", bound=_Fingerprinted)


@dataclass(frozen=True)
class Problem:
    """A Problem is an estimator together with its data, so the steps need not know their types."""

    fit: Callable[[], Fitted]
    restore: Callable[[Network, DetectorStudy | None], Fitted]
    fingerprint: str

    @classmethod
    def of(cls, estimator: Estimator[_Data], data: _Data) -> Problem:
        return cls(
            partial(estimator.fit, data), partial(estimator.restore, data), data.fingerprint()
        )


def read_problem(config: Config) -> Problem:
    check_pruner(config.pruner)
    config.check_task()
    if config.task == "states":
        return _taught_states(config) if config.privileged else _states(config)
    return _taught_trace(config) if config.privileged or config.video else _trace(config)


def _trace(config: Config) -> Problem:
    data = reading.trace_data(config)
    from ..train.traces.estimator import TraceEstimator

    return Problem.of(TraceEstimator(config.recipe, config.hidden, config.seed), data)


def _taught_trace(config: Config) -> Problem:
    data, settings = reading.paired_trace_data(config), (config.recipe, config.hidden, config.seed)
    from ..train.pixels.estimator import PixelEstimator
    from ..train.privileged.traces import PrivilegedEstimator
    from ..train.traces.estimator import TraceEstimator

    if config.video:
        return Problem.of(PixelEstimator(*settings).taught(config.alpha), data)
    return Problem.of(PrivilegedEstimator(TraceEstimator(*settings), config.alpha), data)


def _states(config: Config) -> Problem:
    settings, data = _state_settings(config), reading.state_data(config)
    from ..train.states.estimator import StateEstimator

    return Problem.of(StateEstimator(*settings), data)


def _taught_states(config: Config) -> Problem:
    settings, data = _state_settings(config), reading.paired_state_data(config)
    from ..train.privileged.states import PrivilegedStateEstimator
    from ..train.states.estimator import StateEstimator

    return Problem.of(PrivilegedStateEstimator(StateEstimator(*settings), config.alpha), data)


def _state_settings(
    config: Config,
) -> tuple[SearchOptions, tuple[int, ...], int, tuple[str, ...], bool]:
    return config.search, config.hidden, config.seed, config.joints, config.statistics == "session"
