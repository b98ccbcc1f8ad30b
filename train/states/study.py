"""This module finds the best detector of each state, on the development players alone."""

import functools
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits

from ...edge import Bools, Floats, InputError, Samples, Windows
from ..data.splits import fold_pairs
from ..findings import DetectorStudy, Score, StateStudy
from ..nn.loop import one_thread
from . import scores, session
from .baselines import BASELINES
from .classifiers import FINAL_TREES
from .data import StateData
from .dropout import modality_losses
from .features import Channel, Features, Scaling, feature_bank
from .options import SearchOptions
from .search import Detector, DetectorSearch, FoldTrainer, alone

log = logging.getLogger(__name__)

MAX_CELLS = 2**25  # of the table of statistics, which each fold holds twice


@dataclass(frozen=True, eq=False)
class Detectors:
    """Detectors holds each state's winner, refitted on all the development players."""

    features: Features
    scaling: Scaling
    # For each state: the modalities that are lost -> the detector to use. With none, the winner.
    by_loss: tuple[dict[tuple[str, ...], Detector], ...]
    out_of_fold: Floats  # [development rows, states], the winners' calibrated log-odds
    study: DetectorStudy

    def columns(self, state: int) -> list[int]:
        """Return the features that any detector of a state reads."""
        return sorted({c for detector in self.by_loss[state].values() for c in detector.columns})

    def score(self, test: Samples) -> Score:
        return scores.by_state(special.expit(self(test.windows)), test, self.study.thresholds)

    def __call__(self, windows: Windows, lost: tuple[str, ...] = ()) -> Floats:
        """Return [n, states] calibrated log-odds, from the modalities that are not `lost`."""
        used = np.unique([c for detectors in self.by_loss for c in detectors[lost].columns])
        x = np.zeros((len(windows), len(self.features.statistics)), np.float32)
        x[:, used] = self.scaling.take(used)(self.features.take(used)(windows))
        return np.column_stack([detectors[lost](x) for detectors in self.by_loss])


@contextmanager
def workers() -> Iterator[Executor]:
    """Yield a thread for each fold. Each sums in one order, so the cores change no result."""
    count = min(5, os.cpu_count() or 1)
    pool = ThreadPoolExecutor(count, initializer=threadpool_limits, initargs=(1, "openmp"))
    with one_thread(), warnings.catch_warnings():  # scikit-learn's threads may leave filters set
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def scaled_tables(
    data: StateData, features: Features, extra: Floats | None = None
) -> Callable[[int], Floats]:
    """Return a function from a fold to all development rows, fitted and scaled on other folds."""
    samples, leaning = data.development, features.leaning
    table = features(samples.windows)

    @functools.cache
    def scaled(fold: int) -> Floats:
        x, seen = table.copy(), np.flatnonzero(data.folds != fold)
        if len(leaning):
            fitted = features.take(leaning).fitted(samples.take(seen).windows)
            x[:, leaning] = fitted(samples.windows)
        x = x if extra is None else np.hstack([x, extra])
        return Scaling.fit(x[seen])(x)

    return scaled


def compare_detectors(
    data: StateData,
    search: SearchOptions,
    seed: int = 0,
    joints: Sequence[str] = (),
    whole_session: bool = False,
) -> Detectors:
    """Find each state's winner. `whole_session` adds a search with those statistics, to report."""
    samples = data.development
    features = feature_bank(data.framing, joints).fitted(samples.windows)
    channels = [statistic.channel for statistic in features.statistics]
    if len(samples) * len(channels) > MAX_CELLS:
        raise InputError(
            f"{len(samples):,} observations of {len(channels):,} statistics are more than the "
            f"limit of {MAX_CELLS:,} values; leave features out with --ignore"
        )
    tables, table = scaled_tables(data, features), features(samples.windows)
    scaling = Scaling.fit(table)
    x = scaling(table)
    if whole_session:
        _, more_channels, extra = session.statistics(data, features)
        longer = scaled_tables(data, features, extra)
    log.info("comparing detectors on %d statistics of the window", len(channels))

    found, by_loss, unseen = {}, [], []
    with workers() as pool:
        for index, name in enumerate(data.states):
            labels, tested = samples.labels[:, index], data.test.labels[:, index]
            present, players = labels > 0, samples.players
            shared = present, players, data.folds, search, seed
            detector_search = DetectorSearch(tables, channels, *shared)
            winner = detector_search.run(pool)
            log.info("  %s: %s, AUC %.3f", name, winner.recipe, winner.scores["auc"])
            whole = FoldTrainer(x, present, players, x[:0], search.select, seed, FINAL_TREES)
            by_loss.append(_refitted(detector_search, whole, channels))
            detector = by_loss[-1][()]
            unseen.append(detector.calibration(detector_search.log_odds[winner.recipe]))
            found[name] = StateStudy(
                observations=int(labels.sum() + tested.sum()),
                players=len({*players[present]}) + len({*data.test.players[tested > 0]}),
                rate=float(present.mean()),
                winner=winner,
                features=[features.statistics[column].name for column in detector.columns],
                threshold=scores.best_threshold(special.expit(unseen[-1]), present),
                trials=list(detector_search.trials.values()),
                baselines={kind: _baseline_auc(data, present, kind) for kind in BASELINES},
            )
            if whole_session:
                best = DetectorSearch(longer, channels + more_channels, *shared).run(pool)
                found[name] = replace(found[name], with_session=best)
    count, folds = len(samples) + len(data.test), len(np.unique(data.folds))
    summary = DetectorStudy(found, data.passed_over, data.agreement, count, folds, search.choose_by)
    return Detectors(features, scaling, tuple(by_loss), np.column_stack(unseen), summary)


def _refitted(
    search: DetectorSearch, whole: FoldTrainer, channels: Sequence[Channel]
) -> dict[tuple[str, ...], Detector]:
    """Refit the winner, and for each loss of sensors a late fusion of the modalities left."""
    refit = functools.cache(lambda recipe: search.refit(recipe, whole))
    winner = refit(search.best().recipe)
    read = {channels[column][0] for column in winner.columns}
    modalities = sorted({modality for modality, _ in channels})
    found: dict[tuple[str, ...], Detector] = {(): winner}
    for lost in modality_losses(modalities):
        left = [search.best(alone(name)).recipe for name in modalities if name not in lost]
        unharmed = read.isdisjoint(lost)
        found[lost] = winner if unharmed else search.late_fusion({r: refit(r) for r in left})
    return found


def _baseline_auc(data: StateData, present: Bools, kind: str) -> float:
    samples, log_odds = data.development, np.empty(len(present))
    for seen, unseen in fold_pairs(data.folds):
        log_odds[unseen] = BASELINES[kind](samples.take(seen), present[seen])(samples.take(unseen))
    return scores.cross_validated(log_odds, present, data.folds)["auc"]


def score_baselines(data: StateData) -> dict[str, Score]:
    """Fit each baseline to the development players, and score it on the test players."""
    samples, found = data.development, dict[str, Score]()
    for kind, fit in BASELINES.items():
        with one_thread():
            models = [fit(samples, labels > 0) for labels in samples.labels.T]
        thresholds = {
            name: scores.best_threshold(special.expit(model(samples)), labels > 0)
            for name, model, labels in zip(data.states, models, samples.labels.T, strict=True)
        }
        log_odds = np.column_stack([model(data.test) for model in models])
        found[kind] = scores.by_state(special.expit(log_odds), data.test, thresholds)
    return found
