"""Lin's concordance correlation coefficient (CCC): pooled, by player, and with an interval."""

import numpy as np

from .arrays import Floats, Ints


def _moments(predicted: Floats, labelled: Floats) -> Floats:
    """[6, n]: the terms whose sums determine the CCC of any set of samples."""
    x, y = np.asarray(predicted, np.float64).ravel(), np.asarray(labelled, np.float64).ravel()
    x, y = x - y.mean(), y - y.mean()
    return np.stack([np.ones_like(x), x, y, x * x, y * y, x * y])


def _from_sums(sums: Floats) -> Floats:
    x, y, xx, yy, xy = sums[1:] / sums[0]
    spread = xx + yy - 2 * x * y  # both variances, plus the squared difference of the means
    result: Floats = 2 * (xy - x * y) / np.maximum(spread, 1e-12)
    return result


def _player_sums(predicted: Floats, labelled: Floats, players: Ints) -> Floats:
    index = np.unique(players, return_inverse=True)[1]
    return np.stack([np.bincount(index, term) for term in _moments(predicted, labelled)])


def ccc(predicted: Floats, labelled: Floats) -> float:
    """1 for identical traces, 0 for unrelated or constant ones, -1 for mirrored ones."""
    return float(_from_sums(_moments(predicted, labelled).sum(axis=1)))


def ccc_by_player(predicted: Floats, labelled: Floats, players: Ints) -> Floats:
    """One CCC for each distinct value of `players`, in ascending order."""
    return _from_sums(_player_sums(predicted, labelled, players))


def ccc_interval(predicted: Floats, labelled: Floats, players: Ints) -> tuple[float, float] | None:
    """The pooled CCC's 95% interval, by resampling whole players. None for a single player."""
    sums = _player_sums(predicted, labelled, players)
    count = sums.shape[1]
    if count < 2:
        return None
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), size=2000)
    low, high = np.quantile(_from_sums(sums @ draws.T), [0.025, 0.975])
    return float(low), float(high)
