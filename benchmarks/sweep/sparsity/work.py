"""The work of a sparsity study: training, pruning, scoring and timing one split's models.

torch is imported late, so that a process that only shares the work out never waits for it.
"""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from ....edge import CheckFailed, Manifest, Network
from ....edge.arrays import Floats
from ....edge.backends.onnx import session
from ....edge.bundle import write_files
from ....edge.compact import compact
from ....edge.samples import Samples
from ....train import defaults
from ....train.data.windows import Data
from ....train.pruning import masks
from ....train.pruning.scores import Variance
from ....train.pruning.user_scores import UserScore
from ....train.traces.baselines import BASELINES
from ...measure import host
from ...measure.rows import Request
from ..tasks import Result
from .measures import scored

SCRATCH = "scratch"
_MOST_VALIDATION = 32_768

Split = Callable[[int], Data]  # from a seed


@dataclass(frozen=True)
class Cut:
    """How to get one model from a dense network."""

    pruner: str | UserScore = "none"  # or SCRATCH, which trains a network of that size anew
    variance: Variance | None = None
    sparsity: float = 0.0


def _judged_on(data: Data) -> tuple[Samples, Samples]:
    return data.validation.at_most(_MOST_VALIDATION), data.test


def baselines(split: Split, seed: int) -> Callable[[str], Result]:
    import_module("sklearn.ensemble")  # its threads can be limited only once it is loaded
    data = split(seed)

    def baseline(name: str) -> Result:
        with threadpool_limits(1):
            return Result(scored(BASELINES[name](data), *_judged_on(data)))

    return baseline


def training(split: Split, seed: int, recipe: str) -> Callable[[tuple[int, ...]], Result]:
    from ....train.traces import recipes

    data = split(seed)
    return lambda hidden: Result(content=recipes.train(data, recipe, hidden, seed).to_bytes())


class Models:
    """What can be made of one dense network. Its statistics are gathered once, when first asked."""

    def __init__(self, split: Split, seed: int, recipe: str, dense: bytes) -> None:
        from ....train.pruning.pruners import Pruning

        self._data, self._seed, self._recipe = split(seed), seed, recipe
        self._dense = Network.from_bytes(dense)
        pruning = Pruning(self._dense, self._data.train, self._data.validation, seed)
        self._pruner = functools.lru_cache(1)(pruning.prepare)
        self._parts = _judged_on(self._data)

    def make(self, cut: Cut) -> Network:
        from ....train.traces import recipes

        if cut.pruner == SCRATCH:
            hidden = masks.hidden_widths(self._dense.dense, cut.sparsity)
            return recipes.train(self._data, self._recipe, hidden, self._seed)
        return self._pruner(cut.pruner, cut.variance)(cut.sparsity)

    def accuracy(self, cut: Cut) -> Result:
        from ....export.onnx import to_onnx

        small = compact(self.make(cut))
        run = session(to_onnx(small)).run  # quicker than NumPy: it packs the weights once

        def model(samples: Samples) -> Floats:
            return samples.through(lambda windows: run(None, {"windows": windows})[0])

        with threadpool_limits(1):
            found = scored(model, *self._parts)
        return Result({**found, "weights": small.weights, "shape": small.shape})

    def costs(self, piece: tuple[Cut, bool]) -> Result:
        """Of the artifact that a game would load, and, if asked, then of all the others."""
        from ....export.bundle import make_bundle
        from ....export.c.libraries import host_targets

        (cut, every_artifact), data = piece, self._data
        manifest = Manifest(data.framing, (data.output,), {}, data.simulated)
        calibration = data.train.at_most(defaults.CALIBRATION_WINDOWS).windows[:]
        bundle = make_bundle(self.make(cut), manifest, calibration, self._parts[0], host_targets())
        default = "native", bundle.manifest.native_precision
        with tempfile.TemporaryDirectory() as scratch:
            folder, holdout = Path(scratch), Path(scratch) / "holdout.npz"
            write_files(folder, {**bundle.contents(), holdout.name: data.test.to_bytes()})
            rows = host.measure(Request(folder, holdout, 0, *(() if every_artifact else default)))
        for row in filter(lambda row: row.error, rows):
            raise CheckFailed(f"{row.name}: {row.error}")
        rows.sort(key=lambda row: (row.backend, row.precision) != default)
        return Result({"artifacts": list(map(asdict, rows))})


def accuracy(*arguments: Any) -> Callable[[Cut], Result]:
    return Models(*arguments).accuracy


def costs(*arguments: Any) -> Callable[[tuple[Cut, bool]], Result]:
    return Models(*arguments).costs
