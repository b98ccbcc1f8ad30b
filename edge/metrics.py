"""Traces are scored by Lin's concordance correlation coefficient (CCC), and states by the AUC."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .arrays import Floats, Ints


def _moments(predicted: Floats, labelled: Floats) -> Floats:
    """Return the terms, [6, n], whose sums determine the CCC of any set of samples.

    Several outputs are pooled, each in units of its own labels' spread.
    """
    x, y = (np.asarray(v, np.float64).reshape(len(labelled), -1) for v in (predicted, labelled))
    spread = np.where(y.std(axis=0) > 1e-12, y.std(axis=0), 1)
    x, y = (x - y.mean(axis=0)) / spread, (y - y.mean(axis=0)) / spread
    terms: Floats = np.stack([np.ones_like(x), x, y, x * x, y * y, x * y]).sum(axis=2)
    return terms


def _ccc_of_sums(sums: Floats) -> Floats:
    x, y, xx, yy, xy = sums[1:] / sums[0]
    spread = xx + yy - 2 * x * y  # both variances, plus the squared difference of the means
    result: Floats = 2 * (xy - x * y) / np.maximum(spread, 1e-12)
    return result


def _player_sums(predicted: Floats, labelled: Floats, players: Ints) -> Floats:
    index = np.unique(players, return_inverse=True)[1]
    return np.stack([np.bincount(index, term) for term in _moments(predicted, labelled)])


def ccc(predicted: Floats, labelled: Floats) -> float:
    """Return Lin's CCC: 1 for identical traces, 0 for unrelated or constant, -1 for mirrored."""
    return float(_ccc_of_sums(_moments(predicted, labelled).sum(axis=1)))


def ccc_by_player(predicted: Floats, labelled: Floats, players: Ints) -> Floats:
    """Return one CCC for each distinct value of `players`, in ascending order."""
    return _ccc_of_sums(_player_sums(predicted, labelled, players))


def ccc_interval(predicted: Floats, labelled: Floats, players: Ints) -> tuple[float, float] | None:
    """Return the pooled CCC's 95% interval by a bootstrap over players, or None for one player."""
    sums = _player_sums(predicted, labelled, players)
    count = sums.shape[1]
    return interval(_ccc_of_sums(sums @ bootstrap_counts(count).T)) if count > 1 else None


def bootstrap_counts(players: int) -> Ints:
    """Return how often each bootstrap resample draws each player, as [2000, players]."""
    return np.random.default_rng(0).multinomial(players, np.full(players, 1 / players), size=2000)


def interval(resampled: Floats) -> tuple[float, float]:
    """Return the 95% percentile interval of the resamples in which a figure is defined."""
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    return float(low), float(high)


def agreement(predicted: Floats, taught: Floats) -> float:
    """Return the lowest CCC between two models' matching outputs, each [n, outputs]."""
    return min(ccc(*pair) for pair in zip(predicted.T, taught.T, strict=True))


def wins(scores: Floats, rivals: Floats) -> Floats:
    """Count how many of the rivals each score exceeds. A tie counts a half."""
    rivals = np.sort(rivals)
    return (np.searchsorted(rivals, scores, "left") + np.searchsorted(rivals, scores, "right")) / 2


def auc(scores: Floats, labels: Floats) -> float:
    """Return the area under the ROC curve for labels of 0 and 1; for [n, states], its mean.

    A state that is always or never present is passed over. If all are, this is chance.
    """
    columns = (np.reshape(array, (len(labels), -1)).T for array in (scores, labels > 0.5))
    areas = [
        wins(score[present], score[~present]).mean() / (~present).sum()
        for score, present in zip(*columns, strict=True)
        if 0 < present.sum() < len(present)
    ]
    return float(np.mean(areas)) if areas else 0.5


class Metric(NamedTuple):
    """A Metric is the one figure by which a task's models are compared. Higher is better."""

    name: str
    score: Callable[[Floats, Floats], float]  # takes the predictions and the labels


CCC, AUC = Metric("CCC", ccc), Metric("AUC", auc)
