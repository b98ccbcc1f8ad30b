"""A worker runs these functions to train, prune, score and time the models of one split.

torch is imported late, so that a process that only shares the work out never waits for it.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ....edge import Network
from ....edge.backends.onnx import session
from ....train.data.dataset import TraceData
from ....train.defaults import VALIDATION_WINDOWS
from ....train.pruning import masks
from ....train.pruning.options import Budget, Variance
from ....train.pruning.user_scores import UserScore
from ....train.traces.baselines import BASELINES
from ....train.traces.scoring import Predict, score
from ...measure import host
from ..tasks import Result

SCRATCH = "scratch"

Split = Callable[[int], TraceData]  # takes a seed


@dataclass(frozen=True)
class Variant:
    """A Variant says how to get one model from a dense network."""

    pruner: str | UserScore = "none"  # or SCRATCH, which trains a network of that size anew
    variance: Variance | None = None
    sparsity: float = 0.0


def _figures(predict: Predict, data: TraceData) -> dict[str, Any]:
    """Score a model, and lay its figures out as the columns of a row."""
    found, test = score(predict, data.validation, data.test), data.test
    low, high = found.interval or (None, None)
    players = (test.names[player] for player in np.unique(test.players))
    return {
        **found.test_measures,
        "by_player": dict(zip(players, found.by_player, strict=True)),
        "ccc_low": low,
        "ccc_high": high,
        **{f"validation_{name}": value for name, value in found.validation_measures.items()},
    }


def baselines(split: Split, seed: int) -> Callable[[str], Result]:
    import_module("sklearn.ensemble")  # its threads can be limited only once it is loaded
    data = split(seed)

    def baseline(name: str) -> Result:
        with threadpool_limits(1):
            return Result(_figures(BASELINES[name](data), data))

    return baseline


def training(split: Split, seed: int, recipe: str) -> Callable[[tuple[int, ...]], Result]:
    from ....train.traces.estimator import TraceEstimator

    data = split(seed)
    return lambda hidden: Result(
        content=TraceEstimator(recipe, hidden, seed).fit(data).network.to_bytes()
    )


class _Variants:
    """This class makes the variants of one dense network, and gathers its statistics only once."""

    def __init__(self, split: Split, seed: int, recipe: str, dense: bytes) -> None:
        from ....train.traces.estimator import TraceEstimator

        self._data, self._estimator = split(seed), TraceEstimator(recipe, seed=seed)
        self._fitted = self._estimator.restore(self._data, Network.from_bytes(dense))

    def _make(self, variant: Variant) -> Network:
        from ....train.estimator import shrink

        if variant.pruner == SCRATCH:
            hidden = tuple(masks.hidden_widths(self._fitted.network.dense, variant.sparsity))
            return shrink(replace(self._estimator, hidden=hidden).fit(self._data), "none").network
        budget = Budget(variant.sparsity)
        return shrink(self._fitted, variant.pruner, budget, variant.variance).network

    def accuracy(self, variant: Variant) -> Result:
        from ....export.onnx import to_onnx

        network, data = self._make(variant), self._data
        run = session(to_onnx(network)).run  # quicker than NumPy: it packs the weights once
        with threadpool_limits(1):
            found = _figures(lambda s: s.predict_with(lambda w: run(None, {"windows": w})[0]), data)
        return Result({**found, "weights": network.weights, "shape": network.shape})

    def costs(self, piece: tuple[Variant, bool]) -> Result:
        """Measure the artifact that a game would load, and then, if asked, all the others."""
        from ....export.bundle import make_bundle
        from ....export.c.libraries import host_targets

        (variant, every_artifact), data = piece, self._data
        calibration = self._fitted.calibration.windows[:]
        validation = data.validation.at_most(VALIDATION_WINDOWS)
        network = self._make(variant)
        bundle = make_bundle(network, data.manifest, calibration, validation, host_targets())
        default = {"backend": "native", "precision": bundle.manifest.native_precision}
        only: dict[str, Any] = {} if every_artifact else default
        rows = list(map(asdict, host.measure_in_memory(bundle, data.test, frames=0, **only)))
        rows.sort(key=lambda row: not default.items() <= row.items())
        return Result({"artifacts": rows})


def accuracy(*arguments: Any) -> Callable[[Variant], Result]:
    return _Variants(*arguments).accuracy


def costs(*arguments: Any) -> Callable[[tuple[Variant, bool]], Result]:
    return _Variants(*arguments).costs
