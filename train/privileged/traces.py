"""This module holds the estimator of a trace whose student learns from a privileged teacher."""

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...edge import Floats, Network
from ...edge.metrics import ccc
from ..data.dataset import TraceData
from ..estimator import Fitted
from ..findings import DetectorStudy, Score
from ..nn.layers import VarianceMatch
from ..nn.loop import one_thread
from ..traces.ensemble import ensemble, standardised
from ..traces.estimator import TraceEstimator
from ..traces.scoring import score
from .choice import ALPHAS, best_alpha
from .data import PairedSplit
from .networks import MakeBranch, trace_student, window_branch

log = logging.getLogger(__name__)

PAPERS_ALPHA = 0.25


@dataclass(frozen=True)
class PrivilegedEstimator:
    """The student reads only what a game has. Alpha is the teacher's share in its loss."""

    student: TraceEstimator
    alpha: float | None = None  # if None, the validation players choose among `alphas`
    alphas: tuple[float, ...] = ALPHAS
    paper_branch: MakeBranch = window_branch  # the student's hidden layers in the paper's recipe

    def fit(self, data: PairedSplit) -> Fitted:
        alpha, student = self.alpha, self.student
        if not np.ptp(data.teacher.train.windows.ticks, axis=0).any():
            log.info("  no column varies, so there is no teacher")
            alpha = 0.0
        with one_thread():
            if student.recipe == "paper":
                alpha = PAPERS_ALPHA if alpha is None else alpha
                dense = trace_student(data, self.paper_branch, student.hidden, alpha, student.seed)
                fitted = self.restore(data, dense)
            elif alpha == 0:
                fitted = student.fit(data.student)
            else:
                fitted, alpha = self._teach(data)
        return replace(fitted, alphas=dict.fromkeys(data.student.outputs, alpha or 0.0))

    def restore(
        self, data: PairedSplit, network: Network, study: DetectorStudy | None = None
    ) -> Fitted:
        return self.student.restore(data.student, network)

    def _teach(self, data: PairedSplit) -> tuple[Fitted, float]:
        """Train a student for each alpha, and return the best one with its alpha."""
        teacher = ensemble(data.teacher, self.student.seed)
        targets, validation = teacher(data.teacher.train), data.student.validation.at_most(8192)
        students, predicted = {}, {}
        for tried in self.alphas if self.alpha is None else (self.alpha,):
            students[tried] = self.student.fit(_relabelled(data.student, targets, tried)).network
            predicted[tried] = validation.predict_with(partial(students[tried], dtype=np.float32))
            found = ccc(predicted[tried], validation.labels)
            log.info("  alpha %g: CCC %.3f on validation players", tried, found)
        labels, players = validation.labels, validation.players
        alpha = self.alpha or best_alpha(predicted, lambda x, rows: ccc(x, labels[rows]), players)
        fitted = self.restore(data, students[alpha])

        def baselines() -> dict[str, Score]:
            scores = fitted.baselines()
            if alpha and 0 in students:
                scores["untaught"] = fitted.score(students[0])
            return scores | {"teacher": score(teacher, data.teacher.validation, data.teacher.test)}

        return replace(fitted, baselines=baselines), alpha


def _relabelled(data: TraceData, targets: Floats, alpha: float) -> TraceData:
    """Mix the labels with the teacher's targets. For a squared error, that mixes the two losses."""
    if not alpha:
        return data
    mixed = (1 - alpha) * standardised(data.train).labels + alpha * targets
    labels = VarianceMatch.fit(mixed, data.train.labels)(mixed).astype(np.float32)
    return replace(data, train=replace(data.train, labels=labels))
