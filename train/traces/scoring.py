"""This module scores a model of a trace, for builds, sweeps and benchmarks alike."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...edge import CheckFailed, Floats, Network, Samples
from ...edge.metrics import ccc, ccc_by_player, ccc_interval
from ..defaults import VALIDATION_WINDOWS
from ..findings import Accuracy

Predict = Callable[[Samples], Floats]  # gives [n] or [n, outputs]
TITLES = {
    "ccc": "CCC",
    "player_ccc": "mean CCC of a player",
    "worst_tenth_ccc": "CCC of the worst tenth",
    "loss_variance": "variance of loss",
    "pearson": "Pearson r",
    "rmse": "RMSE",
    "direction": "direction",
}


def direction(predicted: Floats, samples: Samples) -> float:
    """Return how often the model moves as the label does, between windows that don't overlap.

    A prediction that stays put counts a half, so chance is 0.5.
    """
    step, shape = samples.windows.length, (len(samples), -1)
    labels, predicted = samples.labels.reshape(shape), predicted.reshape(shape)
    moved, followed = (np.sign(x[step:] - x[:-step]) for x in (labels, predicted))
    counted = (moved != 0) & (samples.sessions[step:] == samples.sessions[:-step])[:, None]
    return float(np.mean(moved * followed, where=counted) + 1) / 2 if counted.any() else 0.5


def measures(predicted: Floats, samples: Samples) -> dict[str, float]:
    """Return each figure of TITLES."""
    x, y = (v.reshape(len(samples), -1).astype(np.float64) for v in (predicted, samples.labels))
    if not np.isfinite(x).all():
        raise CheckFailed("the model's predictions are not finite")
    players = np.unique(samples.players, return_inverse=True)[1]
    by_player, errors = ccc_by_player(x, y, players), ((x - y) ** 2).mean(axis=1)
    spread = x.std(axis=0) * y.std(axis=0)
    pearson = ((x - x.mean(axis=0)) * y).mean(axis=0) / np.where(spread > 1e-9, spread, np.inf)
    return {
        "ccc": ccc(x, y),
        "player_ccc": float(by_player.mean()),
        "worst_tenth_ccc": float(np.sort(by_player)[: math.ceil(len(by_player) / 10)].mean()),
        "loss_variance": float(np.var(np.bincount(players, errors) / np.bincount(players))),
        "pearson": float(pearson.mean()),
        "rmse": float(errors.mean() ** 0.5),
        "direction": direction(x, samples),
    }


def score(predict: Predict, validation: Samples, test: Samples) -> Accuracy:
    """Score on the test players, to report, and on the validation players, to choose by."""
    validation, predicted = validation.at_most(VALIDATION_WINDOWS), predict(test)
    tested, validated = measures(predicted, test), measures(predict(validation), validation)
    interval = ccc_interval(predicted, test.labels, test.players)
    by_player = ccc_by_player(predicted, test.labels, test.players).tolist()
    return Accuracy(tested["ccc"], interval, by_player, validated["ccc"], tested, validated)


def score_network(network: Network, validation: Samples, test: Samples) -> Accuracy:
    """Score a network in float32, which is what a game runs."""
    model = partial(network, dtype=np.float32)
    return score(lambda samples: samples.predict_with(model), validation, test)
