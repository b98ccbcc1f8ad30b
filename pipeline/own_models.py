"""Makes a run of a model that the user trained, so that `export` and `bench` take it."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..edge import InputError, Network
from ..edge.framing import BASE_TICK_SECONDS
from ..train import defaults
from ..train.data.windows import Data
from ..train.imported import arrays, to_network
from ..train.pruning.scores import Variance
from ..train.pruning.user_scores import check_pruner
from ..train.traces import baselines
from . import steps, traces
from .config import Config
from .run import Run

log = logging.getLogger(__name__)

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

    if all(isinstance(path, str | os.PathLike) for path in paths):
        if not str(paths[0]).lower().endswith(".npz") or paths[1:]:
            found = traces.read(config := replace(config, logs=tuple(paths)))
            network = to_network(model, found.train.at_most(_CHECKED_ROWS).windows[:])
            if network.outputs > 1:
                raise InputError("a log has one label and the model has more outputs; give arrays")
            return _pruned(network, found, config, baselines.USUAL)
        *given, groups = arrays.read_npz(paths[0])
        data = tuple(given)

    given_x, given_y = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
    x = arrays.inputs(given_x)
    network = to_network(model, x[:: 1 + len(x) // _CHECKED_ROWS])
    if given_y is None:
        log.info("there are no labels, so each CCC is with the model's own predictions")
        y = np.concatenate(
            [network(rows, np.float32) for rows in np.array_split(x, 1 + x.size // 2**20)]
        )
    elif (y := arrays.numbers(given_y, "the labels")).size != len(x) * network.outputs:
        raise InputError(
            f"the labels have the shape {y.shape}, for {len(x):,} rows and {network.outputs} "
            "output(s); give one for each"
        )
    usual = getattr(given_x, "columns", [f"x{index}" for index in range(x.shape[-1])])
    names = list(map(str, usual if features is None else features))
    found = arrays.as_data(x, y.reshape(len(x), -1), groups, names, tick_seconds, config.seed)
    return _pruned(network, found, config, ("ridge",) if network.outputs == 1 else ())


def _pruned(network: Network, data: Data, config: Config, beside: Sequence[str]) -> Run:
    if (weights := sum(layer.weight.size for layer in network.dense)) > defaults.MAX_WEIGHTS:
        raise InputError(
            f"the model has {weights:,} weights and the limit is {defaults.MAX_WEIGHTS:,}"
        )
    from ..train.imported import pruning

    run = traces.run_of(config, data, pruning.bounded(network, data.parts.values()), beside)
    numbered = tuple(f"{data.output}{index}" for index in range(network.outputs))
    run = replace(
        run,
        manifest=replace(run.manifest, outputs=numbered if numbered[1:] else (data.output,)),
        results=replace(run.results, fingerprint=""),
    )
    variance = Variance(config.variance_weight, config.score_form)
    return steps.prune(
        run, data, pruning.prepare(network, data, config.pruner, config.seed, variance)
    )
