"""A student of a trace, which reads only what a game has: some of the columns, or the screen."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...edge import Network
from ...edge.arrays import Floats
from ...edge.metrics import ccc
from ...edge.screen import Clips
from ..data.windows import Data
from ..nn.fit import one_thread
from ..pixels import recipe
from ..traces import recipes
from ..traces.baselines import Baseline, matching
from ..traces.ensemble import ensemble, standardised
from .choice import ALPHAS, best_alpha
from .lab import Views
from .networks import trace_student

log = logging.getLogger(__name__)

PIXEL_ALPHAS = (0.0, 0.8)  # each costs a whole training
PAPERS_ALPHA = 0.25


@dataclass(frozen=True)
class Taught:
    students: dict[float, Network]  # for each alpha that was tried; 0 has no teacher
    alpha: float
    teacher: Baseline | None = None  # of the samples of Views.teacher

    @property
    def student(self) -> Network:
        return self.students[self.alpha]


def teach(
    views: Views, recipe: str, hidden: Sequence[int], seed: int, alpha: float | None = None
) -> Taught:
    """With no `alpha`, the default recipe chooses one on the validation players."""
    with one_thread():
        if not np.ptp(views.teacher.train.windows.ticks, axis=0).any():
            log.info("  no column varies, so there is no teacher")
            alpha = 0.0
        if recipe == "paper":
            alpha = PAPERS_ALPHA if alpha is None else alpha
            return Taught({alpha: trace_student(views, hidden, alpha, seed)}, alpha)
        if alpha == 0:
            return Taught({0.0: _learn(views.student, hidden, seed)}, 0.0)

        teacher = ensemble(views.teacher, seed)
        lesson, data = teacher(views.teacher.train), views.student
        validation = data.validation.at_most(1024 if _is_filmed(data) else 8192)
        students, predicted = {}, {}
        usual = PIXEL_ALPHAS if _is_filmed(data) else ALPHAS
        for tried in usual if alpha is None else (alpha,):
            students[tried] = _learn(_relabelled(data, lesson, tried), hidden, seed)
            predicted[tried] = validation.through(partial(students[tried], dtype=np.float32))
            score = ccc(predicted[tried], validation.labels)
            log.info("  alpha %g: CCC %.3f on validation players", tried, score)
        if alpha is None:
            alpha = best_alpha(
                predicted,
                lambda found, rows: ccc(found, validation.labels[rows]),
                validation.players,
            )
    return Taught(students, alpha, teacher)


def _is_filmed(data: Data) -> bool:
    return isinstance(data.train.windows, Clips)


def _learn(data: Data, hidden: Sequence[int], seed: int) -> Network:
    if _is_filmed(data):
        return recipe.train(data, hidden, np.random.default_rng([seed, 1]))
    return recipes.train(data, "default", hidden, seed)


def _relabelled(data: Data, lesson: Floats, alpha: float) -> Data:
    """For a squared error, mixing the two targets is the same as mixing the two losses."""
    if not alpha:
        return data
    mixed = (1 - alpha) * standardised(data.train).labels + alpha * lesson
    labels = matching(mixed, data.train.labels)(mixed).astype(np.float32)
    return replace(data, train=replace(data.train, labels=labels))
