"""This module makes a run of a model that the user trained, for `export` and `bench`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..edge import InputError
from ..edge.framing import BASE_TICK_SECONDS
from ..train.imported import arrays, to_network
from ..train.imported.estimator import ImportedEstimator
from ..train.pruning.user_scores import check_pruner
from ..train.traces.baselines import QUICK_BASELINES, ridge
from . import reading, steps
from .config import Config
from .estimators import Problem, bind
from .run import Run

_CHECKED_ROWS = 64


def prune(
    model: Any,
    data: Any,
    groups: Any,
    features: Sequence[str] | None = None,
    tick_seconds: float = BASE_TICK_SECONDS,
    **options: Any,
) -> Run:
    config = Config(**options)
    check_pruner(config.pruner)
    if not 0 < tick_seconds <= 600:
        raise InputError(f"tick_seconds takes a number above 0 and up to 600, not {tick_seconds}")
    paths = data if isinstance(data, list) else [data]
    if data is None or not paths:
        raise InputError("pruning a model takes its data too: arrays, an .npz file, or logs")
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        x, y = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
        problem = _on_arrays(model, x, y, groups, features, tick_seconds, config.seed)
    elif len(paths) == 1 and str(paths[0]).lower().endswith(".npz"):
        problem = _on_arrays(model, *arrays.read_npz(paths[0]), features, tick_seconds, config.seed)
    else:
        problem = _on_logs(model, config := replace(config, logs=tuple(paths)))
    return steps.prune(*steps.train(config, problem, imported=True))


def _on_logs(model: Any, config: Config) -> Problem:
    data = reading.trace_data(config)
    network = to_network(model, data.train.at_most(_CHECKED_ROWS).windows[:])
    if network.outputs > 1:
        raise InputError("a log has one label and the model has more outputs; give arrays")
    return bind(ImportedEstimator(network, QUICK_BASELINES, config.seed), data)


def _on_arrays(
    model: Any, x: Any, y: Any, groups: Any, features: Sequence[str] | None, tick: float, seed: int
) -> Problem:
    inputs = arrays.inputs(x)
    network = to_network(model, inputs[:: 1 + len(inputs) // _CHECKED_ROWS])
    usual = getattr(x, "columns", [f"x{index}" for index in range(inputs.shape[-1])])
    names = list(map(str, usual if features is None else features))
    data = arrays.as_data(inputs, arrays.labels(y, network, inputs), groups, names, tick, seed)
    baselines = {"ridge": ridge} if network.outputs == 1 else {}
    return bind(ImportedEstimator(network, baselines, seed), data)
