"""This module holds the estimator of states, such as boredom, from timed observations."""

import logging
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ...edge import Network, Samples
from ...edge.metrics import AUC
from .. import defaults
from ..estimator import Fitted
from ..findings import DetectorStudy
from ..pruning.pruners import Pruning
from .data import StateData
from .distillation import distil, inputs_of, teacher_log_odds
from .distillation_set import DistillationSet
from .options import SearchOptions
from .scores import score_network
from .study import Detectors, compare_detectors, score_baselines

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StateEstimator:
    """A StateEstimator finds the best classifier of each state, and distils them into a network."""

    search: SearchOptions = field(default_factory=SearchOptions)
    hidden: tuple[int, ...] = defaults.HIDDEN
    seed: int = 0
    joints: tuple[str, ...] = ()
    whole_session: bool = False  # also report what statistics of the whole session would add

    def fit(self, data: StateData) -> Fitted:
        return self.distil(data, self.find_detectors(data))

    def find_detectors(self, data: StateData) -> Detectors:
        return compare_detectors(data, self.search, self.seed, self.joints, self.whole_session)

    def distil(self, data: StateData, detectors: Detectors) -> Fitted:
        log.info("distilling the winners into one network")
        examples = DistillationSet.draw(data, self.seed)
        targets = teacher_log_odds(examples, detectors, data.framing)
        front, reads = inputs_of(detectors, data)
        network = distil(examples.seen, targets, front, reads, self.hidden, self.seed)
        fitted = self._fitted(data, network, detectors.study, examples.seen)
        winner = partial(detectors.score, data.test)
        return replace(fitted, baselines=lambda: score_baselines(data) | {"winner": winner()})

    def restore(
        self, data: StateData, network: Network, study: DetectorStudy | None = None
    ) -> Fitted:
        assert study, "the study holds the thresholds at which states are scored"
        return self._fitted(data, network, study, DistillationSet.draw(data, self.seed).seen)

    def _fitted(
        self, data: StateData, network: Network, study: DetectorStudy, repair: Samples
    ) -> Fitted:
        """Build a Fitted whose samples include lost sensors, so that pruning keeps those cases."""
        observed = data.development.at_most(len(repair))
        rng = np.random.default_rng([self.seed, 11])
        validation = DistillationSet.of(observed, data.framing, rng).seen
        pruning = Pruning(network, repair, validation, self.seed, AUC)
        calibration = repair.at_most(defaults.CALIBRATION_WINDOWS)
        scorer = partial(score_network, test=data.test, framing=data.framing, study=study)
        baselines = partial(score_baselines, data)
        return Fitted(network, data, pruning, calibration, scorer, baselines, study)
