"""This module decides whether a teacher helps. Having none wins, unless it is clearly worse."""

from collections.abc import Callable, Mapping

import numpy as np

from ...edge import Floats, Ints

ALPHAS = (0.0, 0.5, 1.0)
_ERRORS = 1.0  # standard errors
_GROUPS = 32  # more players than this are left out several at a time

RowScorer = Callable[[Floats, Ints], float]  # some rows' predictions, and which rows those are


def best_alpha(predicted: Mapping[float, Floats], accuracy: RowScorer, players: Ints) -> float:
    """Return the alpha that leads 0 by most, less its jackknife standard error over players.

    One player gives no standard error, and so no evidence.
    """
    groups = np.unique(players, return_inverse=True)[1] % _GROUPS
    count = int(groups.max()) + 1

    def lead(alpha: float, rows: Ints) -> float:
        return accuracy(predicted[alpha][rows], rows) - accuracy(predicted[0][rows], rows)

    def lower_bound(alpha: float) -> float:
        jackknife = [lead(alpha, np.flatnonzero(groups != group)) for group in range(count)]
        error = float(np.std(jackknife) * (count - 1) ** 0.5)
        return lead(alpha, np.arange(len(groups))) - _ERRORS * error

    return max(sorted(predicted), key=lower_bound) if count > 1 else 0.0
