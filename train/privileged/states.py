"""A teacher improves the detectors of states: observations are few, but it labels every window."""

import logging
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import special
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, OrthogonalMatchingPursuit

from ...edge import Bools, Floats, Ints, Network, Samples
from ..data.splits import fold_pairs
from ..estimator import Fitted
from ..findings import DetectorStudy, Score
from ..nn.loop import one_thread
from ..states.classifiers import Calibration, Classifier
from ..states.data import StateData
from ..states.estimator import StateEstimator
from ..states.features import Scaling, feature_bank
from ..states.scores import best_threshold, cross_validated
from ..states.search import Detector
from ..states.study import Detectors
from .choice import ALPHAS, best_alpha
from .data import PairedStates, same_moments

log = logging.getLogger(__name__)

_VALUES = 2**24  # in a table of unlabelled windows
_WINDOWS = 8192


@dataclass(frozen=True)
class PrivilegedStateEstimator:
    """Each state's winner is blended with a student of a teacher that sees every column."""

    student: StateEstimator
    alpha: float | None = None  # the teacher's share; if None, the development folds choose it

    def fit(self, data: PairedStates) -> Fitted:
        untaught, test = self.student.find_detectors(data.student), data.student.test
        log.info("teaching the winners")
        taught, alphas = _teach(untaught, data, self.student, self.alpha)
        fitted = self.student.distil(data.student, taught)

        def baselines() -> dict[str, Score]:
            scores = fitted.baselines()
            if any(alphas.values()):
                scores |= {"winner": untaught.score(test), "taught winner": scores["winner"]}
            return scores

        return replace(fitted, baselines=baselines, alphas=alphas)

    def restore(
        self, data: PairedStates, network: Network, study: DetectorStudy | None = None
    ) -> Fitted:
        return self.student.restore(data.student, network, study)


def _teacher(x: Floats, present: Bools, seed: int) -> Classifier:
    """Fit logistic regression and extremely randomised trees, and average their log-odds."""
    if not 0 < present.mean() < 1:
        return lambda rows: np.zeros(len(rows))
    line = LogisticRegression(C=0.1, max_iter=500).fit(x, present)
    forest = ExtraTreesClassifier(40, min_samples_leaf=0.01, random_state=seed).fit(x, present)

    def log_odds(rows: Floats) -> Floats:
        votes = special.logit(forest.predict_proba(rows)[:, 1].clip(0.01, 0.99))
        return np.asarray((line.decision_function(rows) + votes) / 2)

    return log_odds


@dataclass(frozen=True, eq=False)
class _LinearStudent:
    """This student is a weighted sum of a few of a game's statistics that follows the teacher."""

    columns: Ints
    weights: Floats
    bias: float

    @classmethod
    def fit(cls, x: Floats, log_odds: Floats, count: int) -> Self:
        spread = np.maximum(x.std(axis=0), 1e-3)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # fewer sufficed
            pursuit = OrthogonalMatchingPursuit(n_nonzero_coefs=min(count, x.shape[1]))
            pursuit.fit(x / spread, log_odds)
        used = np.flatnonzero(pursuit.coef_)
        return cls(used, (pursuit.coef_ / spread)[used], float(pursuit.intercept_))

    def __call__(self, x: Floats) -> Floats:
        return x[:, self.columns] @ self.weights + self.bias


def _table(data: StateData, joints: Sequence[str]) -> Callable[[Samples], Floats]:
    features = feature_bank(data.framing, joints).fitted(data.development.windows)
    scaling = Scaling.fit(features(data.development.windows))
    return lambda samples: scaling(features(samples.windows))


def _teach(
    untaught: Detectors, paired: PairedStates, settings: StateEstimator, alpha: float | None
) -> tuple[Detectors, dict[str, float]]:
    """Return the blended detectors and their alphas. A fold's teacher never sees its players."""
    data, whole = paired.student, paired.teacher
    samples, everything = data.development, _table(whole, settings.joints)
    pool = data.unlabelled.at_most(
        min(_WINDOWS, _VALUES // len(feature_bank(whole.framing).statistics))
    )
    teacher_inputs = everything(same_moments(whole.unlabelled, samples))
    teacher_pool = everything(same_moments(whole.unlabelled, pool))
    student_inputs = untaught.scaling(untaught.features(samples.windows))
    student_pool = untaught.scaling(untaught.features(pool.windows))

    def student(present: Bools, seen: Ints) -> _LinearStudent:
        theirs = np.isin(pool.players, samples.players[seen])
        targets = _teacher(teacher_inputs[seen], present[seen], settings.seed)(teacher_pool[theirs])
        return _LinearStudent.fit(student_pool[theirs], targets, settings.search.select)

    def area(present: Bools, found: Floats, rows: Ints | slice = slice(None)) -> float:
        return cross_validated(found, present[rows], data.folds[rows])["auc"]

    by_loss, states, alphas = list(untaught.by_loss), dict(untaught.study.states), {}
    for index, name in enumerate(data.states):
        present, learnt = samples.labels[:, index] > 0, np.empty(len(samples))
        with one_thread():
            for seen, unseen in fold_pairs(data.folds):
                learnt[unseen] = student(present, seen)(student_inputs[unseen])
            final = student(present, np.arange(len(samples)))

        calibrated, own = Calibration.fit(learnt, present), untaught.out_of_fold[:, index]
        tried, auc = ALPHAS if alpha is None else (alpha,), partial(area, present)
        mixed = {share: (1 - share) * own + share * calibrated(learnt) for share in tried}
        share = alphas[name] = best_alpha(mixed, auc, samples.players) if alpha is None else alpha
        areas = ", ".join(f"{auc(found):.3f} at alpha {a:g}" for a, found in mixed.items())
        log.info("  %s: cross-validated AUC %s; took %g", name, areas, share)
        if share:
            calibration = Calibration.fit(mixed[share], present)
            blend = _blend(by_loss[index][()], final, calibrated, share, calibration)
            by_loss[index] = {**by_loss[index], (): blend}
            threshold = best_threshold(special.expit(calibration(mixed[share])), present)
            read = [untaught.features.statistics[column].name for column in blend.columns]
            states[name] = replace(states[name], threshold=threshold, features=read)
    study = replace(untaught.study, states=states)
    return replace(untaught, by_loss=tuple(by_loss), study=study), alphas


def _blend(
    winner: Detector, student: _LinearStudent, platt: Calibration, alpha: float, final: Calibration
) -> Detector:
    """Mix the winner with the student. `platt` calibrates the student, and `final` the mixture."""

    def model(x: Floats) -> Floats:
        return (1 - alpha) * winner(x) + alpha * platt(student(x))

    columns = tuple(dict.fromkeys([*winner.columns, *student.columns.tolist()]))
    return Detector((model,), columns, final)
