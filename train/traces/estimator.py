"""This module holds the estimator of a trace from a game's values."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...edge import Network
from .. import defaults
from ..data.dataset import TraceData
from ..estimator import Fitted
from ..findings import DetectorStudy, Score
from ..nn.loop import one_thread
from ..pruning.pruners import Pruning
from .baselines import QUICK_BASELINES, Baseline
from .recipes import RECIPES
from .scoring import score, score_network


@dataclass(frozen=True)
class TraceEstimator:
    recipe: str = "default"
    hidden: tuple[int, ...] = defaults.HIDDEN
    seed: int = 0

    def fit(self, data: TraceData) -> Fitted:
        with one_thread():
            return self.restore(data, self._train(data, np.random.default_rng([self.seed, 1])))

    def _train(self, data: TraceData, rng: np.random.Generator) -> Network:
        return RECIPES[self.recipe](data, self.hidden, rng)

    def restore(
        self, data: TraceData, network: Network, study: DetectorStudy | None = None
    ) -> Fitted:
        return fitted_trace(data, Pruning(network, data.train, data.validation, self.seed))


def fitted_trace(
    data: TraceData,
    pruning: Pruning,
    baselines: Mapping[str, Baseline] = QUICK_BASELINES,
    calibration_windows: int = defaults.CALIBRATION_WINDOWS,
) -> Fitted:
    """Give a network of a trace its scorer and its baselines, however it was trained."""

    def score_baselines() -> dict[str, Score]:
        held_out = data.validation, data.test
        return {name: score(fit(data), *held_out) for name, fit in baselines.items()}

    scorer = partial(score_network, validation=data.validation, test=data.test)
    calibration = data.train.at_most(calibration_windows)
    return Fitted(pruning.network, data, pruning, calibration, scorer, score_baselines)
