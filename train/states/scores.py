"""This module computes AUC, kappa and the other metrics, with intervals that resample players."""

import numpy as np
from sklearn.metrics import roc_curve

from ...edge import Bools, Floats, Framing, Ints, Network, Samples
from ...edge.metrics import auc, bootstrap_counts, interval, wins
from ..findings import METRICS, Detection, DetectorStudy
from .dropout import modality_losses, without_modality

_ROC_POINTS = 101


def _metrics(counts: Floats) -> dict[str, Floats]:
    """Compute the metrics of a confusion matrix. `counts` is [4, ...]: TN, FP, FN and TP."""
    tn, fp, fn, tp = counts

    def ratio(a: Floats, b: Floats) -> Floats:
        return a / np.maximum(b, 1)

    return {
        "kappa": ratio(2 * (tp * tn - fn * fp), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
        "accuracy": ratio(tp + tn, tp + tn + fp + fn),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, tp + fn),
    }


def _confusion(called: Bools, present: Bools, groups: Ints) -> Floats:
    """Return each group's confusion matrix, flattened: [4, groups]."""
    cells = 2 * present + called
    return np.array([np.bincount(groups, cells == cell) for cell in range(4)])


def cross_validated(log_odds: Floats, present: Bools, folds: Ints) -> dict[str, float]:
    """Average AUC over the folds, since each has its own model and scale. Pool the rest."""
    rows = (folds == fold for fold in np.unique(folds))
    areas = [auc(log_odds[r], present[r] * 1.0) for r in rows if 0 < present[r].mean() < 1]
    pooled = _metrics(_confusion(log_odds > 0, present, folds).sum(axis=1))
    return {"auc": float(np.mean(areas))} | {name: float(value) for name, value in pooled.items()}


def best_threshold(probabilities: Floats, present: Bools) -> float:
    """Find the threshold with the best kappa. A rare state's probability seldom reaches a half."""
    tried = np.quantile(probabilities, np.linspace(0.01, 0.99, 99))
    called = probabilities > tried[:, None]
    counts = [(2 * present + called == cell).sum(axis=1) for cell in range(4)]
    return float(tried[_metrics(np.array(counts, float))["kappa"].argmax()])


def held_out(probabilities: Floats, present: Bools, players: Ints, threshold: float) -> Detection:
    players = np.unique(players, return_inverse=True)[1]
    count = int(players.max()) + 1
    weights = np.vstack([np.ones(count), bootstrap_counts(count)])  # first, the players as they are
    counts = _confusion(probabilities > threshold, present, players) @ weights.T

    # How often one player's present rows outscore another's absent ones.
    rivals = (probabilities[~present & (players == player)] for player in range(count))
    positives, owners = probabilities[present], players[present]
    pairs = np.array([np.bincount(owners, wins(positives, own), count) for own in rivals])
    with np.errstate(invalid="ignore"):
        areas = ((weights @ pairs) * weights).sum(axis=1) / counts[:2].sum(0) / counts[2:].sum(0)
    found = {"auc": areas, **_metrics(counts)}

    bins = np.array_split(np.argsort(probabilities), int(np.clip(len(present) // 30, 1, 10)))
    return Detection(
        {name: float(found[name][0]) for name in METRICS},
        {name: interval(found[name][1:]) for name in METRICS if count > 1},
        _roc(probabilities, present),
        [(float(probabilities[rows].mean()), float(present[rows].mean())) for rows in bins],
    )


def by_state(
    probabilities: Floats, test: Samples, thresholds: dict[str, float]
) -> dict[str, Detection]:
    """Score `probabilities`, which is [n, states], with each state at its own threshold."""
    return {
        name: held_out(probabilities[:, index], test.labels[:, index] > 0, test.players, threshold)
        for index, (name, threshold) in enumerate(thresholds.items())
    }


def score_network(
    network: Network, test: Samples, framing: Framing, study: DetectorStudy
) -> dict[str, Detection]:
    """Score each state, and add its AUC in a game that lacks one modality."""
    scores = by_state(test.predict_with(network), test, study.thresholds)
    for modality in (names[0] for names in modality_losses(framing.modalities) if len(names) == 1):
        damaged = without_modality(test, framing, modality).predict_with(network)
        for own, found, labels in zip(scores.values(), damaged.T, test.labels.T, strict=True):
            own.without[modality] = auc(found, labels)
    return scores


def _roc(probabilities: Floats, present: Bools) -> list[float]:
    false, true, _ = roc_curve(present, probabilities)
    rates = np.interp(np.linspace(0, 1, _ROC_POINTS), false, true)
    return [round(rate, 4) for rate in rates.tolist()]
