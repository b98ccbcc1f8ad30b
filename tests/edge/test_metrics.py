import numpy as np
import pytest

from affectedge.edge.metrics import ccc, ccc_by_player, ccc_interval


def lin(x, y):
    r = np.corrcoef(x, y)[0, 1]
    return 2 * r * x.std() * y.std() / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)


def test_ccc_is_lins_pooled_and_by_player():
    rng = np.random.default_rng(0)
    y, players = rng.random(600), rng.integers(5, size=600) * 2
    x = 0.6 * y + rng.normal(0.1 * players, 0.2)
    assert ccc(x[:, None], y) == pytest.approx(lin(x, y))
    expected = [lin(x[players == player], y[players == player]) for player in range(0, 10, 2)]
    assert ccc_by_player(x, y, players) == pytest.approx(expected)


def test_known_values():
    y = np.array([1.0, 2, 3])
    assert [ccc(x, y) for x in (y, y[::-1], y + 1, y * 0)] == pytest.approx([1, -1, 4 / 7, 0])


def test_the_interval_resamples_players_and_not_rows():
    y, players = np.tile(np.linspace(0, 1, 500), 2), np.repeat([0, 1], 500)
    x = np.where(players, y, 1 - y)
    assert ccc_interval(x, y, players) == pytest.approx((-1, 1))
    assert ccc_interval(x, y, players * 0) is None
