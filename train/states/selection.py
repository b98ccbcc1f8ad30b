"""This module ranks features, by forward selection under an SVM or by chi-squared."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from sklearn.feature_selection import chi2

from ...edge import Bools, Floats, Ints
from ...edge.arrays import spaced_indices

Folds = Sequence[tuple[Ints, Ints]]  # the rows to fit on, and the rows to score

_LANDMARKS = 48  # the rows that serve as support vectors
_PENALTY = 1e-3
_SHORTLIST, _FULL_EVERY = 64, 4  # between full rounds, only this many candidates are tried
_BATCH = 2**19  # kernel values at a time, so that they stay in the cache


def chi_squared(x: Floats, y: Bools, count: int, folds: Callable[[], Folds]) -> Ints:
    """Return the `count` columns of `x`, which lies in -1..1, that depend most on the class."""
    scores = np.nan_to_num(chi2((x + 1) / 2, y)[0])
    return np.argsort(-scores, kind="stable")[:count]


def forward(x: Floats, y: Bools, count: int, folds: Callable[[], Folds]) -> Ints:
    """Select `count` columns, each the one that then adds most to an SVM's cross-validated AUC.

    The SVM is the least-squares kind, with a Gaussian kernel and a few fixed support vectors, so
    that fitting it is one small linear solve. A Gaussian kernel is a product over features, so a
    candidate costs one multiplication, and every fold shares one pass over the rows.
    """
    parts = [rows for _, rows in folds()]
    order, edges = np.concatenate(parts), np.cumsum([0, *map(len, parts)])
    x, y = x[order].astype(np.float32), y[order]
    x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-6)
    weight = np.where(y, 0.5 / y.sum(), 0.5 / (~y).sum()).astype(np.float32)
    landmarks = x[spaced_indices(len(x), _LANDMARKS)]
    gamma = np.float32(0.5 / max(count, 6))

    def kernels(columns: Ints) -> Floats:  # [columns, landmarks, rows]
        apart = x.T[columns, None, :] - landmarks.T[columns, :, None]
        found: Floats = np.exp(np.square(apart, out=apart) * -gamma)
        return found

    chosen: list[int] = []
    so_far = np.ones((len(landmarks), len(x)), np.float32)
    left = np.arange(x.shape[1])  # the most promising first, as of when each was last tried
    while len(left) and len(chosen) < count:
        tried = left if len(chosen) % _FULL_EVERY == 0 or len(chosen) == 1 else left[:_SHORTLIST]
        batches = np.array_split(tried, min(len(tried), 1 + len(tried) * so_far.size // _BATCH))
        scores = [_scores(kernels(batch) * so_far, y, weight, edges) for batch in batches]
        ranked = tried[np.argsort(-np.concatenate(scores), kind="stable")]
        chosen.append(int(ranked[0]))
        so_far, left = so_far * kernels(ranked[:1])[0], np.append(ranked[1:], left[len(tried) :])
    return np.array(chosen)


def _scores(kernels: Floats, y: Bools, weight: Floats, edges: Ints) -> Floats:
    """Score [candidates, landmarks, rows] in order of AUC. Rows between two edges are a fold."""
    root = np.sqrt(weight)
    kernels -= (kernels @ weight)[:, :, None]  # with balanced classes, this stands for the bias
    kernels *= root
    target = np.where(y, root, -root)
    folds = [slice(start, stop) for start, stop in pairwise(edges)]
    grams = [kernels[:, :, rows] @ kernels[:, :, rows].swapaxes(1, 2) for rows in folds]
    links = [kernels[:, :, rows] @ target[rows] for rows in folds]
    gram, link = sum(grams) + _PENALTY * np.eye(kernels.shape[1], dtype=np.float32), sum(links)
    found = np.empty((len(kernels), len(y)), np.float32)
    for rows, own_gram, own_link in zip(folds, grams, links, strict=True):
        alpha = np.linalg.solve(gram - own_gram, (link - own_link)[:, :, None])
        found[:, rows] = (alpha.swapaxes(1, 2) @ kernels[:, :, rows])[:, 0] / root[rows]
    ranks: Floats = y[np.argsort(found, axis=1)] @ np.arange(len(y), dtype=np.float64)
    return ranks  # the positives' rank sum orders candidates as their AUC does


SELECTORS = {"forward": forward, "chi2": chi_squared}
