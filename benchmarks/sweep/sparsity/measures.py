"""The accuracy figures of one model of a trace."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ....edge.arrays import Floats
from ....edge.metrics import ccc, ccc_by_player, ccc_interval
from ....edge.samples import Samples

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
    """Where the label moves from one window to the next clear of it, how often the model does too.

    A prediction that stays put counts a half, so chance is 0.5.
    """
    step = samples.windows.length
    moved, followed = (np.sign(x[step:] - x[:-step]) for x in (samples.labels, predicted))
    counted = (moved != 0) & (samples.sessions[step:] == samples.sessions[:-step])
    return float(np.mean(moved * followed, where=counted) + 1) / 2 if counted.any() else 0.5


def measures(predicted: Floats, samples: Samples) -> dict[str, Any]:
    x, y = predicted.ravel().astype(np.float64), samples.labels.astype(np.float64)
    if not np.isfinite(x).all():
        raise ArithmeticError("the model's predictions are not finite")
    present, players = np.unique(samples.players, return_inverse=True)
    by_player = ccc_by_player(x, y, players)
    losses = np.bincount(players, (x - y) ** 2) / np.bincount(players)
    spread = x.std() * y.std()
    return {
        "ccc": ccc(x, y),
        "player_ccc": float(by_player.mean()),
        "worst_tenth_ccc": float(np.sort(by_player)[: math.ceil(len(by_player) / 10)].mean()),
        "loss_variance": float(losses.var()),
        "pearson": float(np.mean((x - x.mean()) * y) / spread) if spread > 1e-9 else 0.0,
        "rmse": float(np.mean((x - y) ** 2) ** 0.5),
        "direction": direction(x, samples),
        "by_player": {
            samples.names[player]: float(score)
            for player, score in zip(present, by_player, strict=True)
        },
    }


def scored(
    model: Callable[[Samples], Floats], validation: Samples, test: Samples
) -> dict[str, Any]:
    """The test players' figures, and then the validation players', to choose by."""
    predicted, chosen_on = model(test), measures(model(validation), validation)
    low, high = ccc_interval(predicted, test.labels, test.players) or (None, None)
    return {
        **measures(predicted, test),
        "ccc_low": low,
        "ccc_high": high,
        **{f"validation_{name}": chosen_on[name] for name in TITLES},
    }
