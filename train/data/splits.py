"""This module splits players into parts and folds. No player is ever in two of them."""

from collections.abc import Sequence

import numpy as np

from ...edge import Floats, Ints

MIN_PLAYERS = 5
_DRAWS = 200


def split_players(players: Sequence[str], seed: int) -> list[set[str]]:
    """Split the players: 60% to train on, 20% to choose with, and 20% to test on."""
    order = sorted(set(players))
    shuffled = [order[index] for index in np.random.default_rng(seed).permutation(len(order))]
    fifth = round(len(order) / 5)
    return [set(shuffled[2 * fifth :]), set(shuffled[fifth : 2 * fifth]), set(shuffled[:fifth])]


def stratified_folds(labels: Floats, players: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Return each row's fold, from the most even of many random deals of the players.

    Even means in observations and in players, since one player may hold most of a rare state.
    `labels` is [n, states]. StratifiedGroupKFold deals greedily, and so all but ignores its seed.
    """
    players = np.unique(players, return_inverse=True)[1]
    present = np.reshape(labels, (len(labels), -1)) > 0.5
    held = np.array([np.bincount(players, column) for column in np.c_[present, ~present].T])
    shares = np.vstack([held, held > 0])  # [what to share out, players]
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
    deals = rng.permuted(np.tile(np.arange(held.shape[1]) % count, (_DRAWS, 1)), axis=1)
    found = np.array([(deals == fold) @ shares.T for fold in range(count)])
    unevenness = (np.square(found - 1 / count) + (found == 0)).sum(axis=(0, 2))
    folds: Ints = deals[unevenness.argmin()][players]
    return folds


def fold_pairs(folds: Ints) -> list[tuple[Ints, Ints]]:
    """Return the rows to fit on and the rows to score, for each fold."""
    return [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in np.unique(folds)]
