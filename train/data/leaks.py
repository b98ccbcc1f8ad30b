"""This module finds the features whose values show that a model should not learn from them."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...edge import Bools, Floats
from ..logs import columns
from ..logs.sessions import Log, Session

log = logging.getLogger(__name__)

_LABEL_CORRELATION = 0.99
_CLOCK_CORRELATION = 0.99999
_SESSIONS, _ROWS = 64, 256  # about how many of each are compared with the label and the clock


def unusable(source: Log, training: Sequence[Session]) -> dict[str, str]:
    """Return the features to leave out, and why. One that only tells the time gets a warning."""
    sample = training[:: max(1, len(training) // _SESSIONS)]
    votes = np.mean([_follows_label_or_clock(session) for session in sample], axis=0)
    copies, clocks = votes > 0.5
    ids = _id_columns(training)
    unseen = np.arange(len(source.features))
    for session in training:
        unseen = unseen[~np.isfinite(session.rows[:, unseen]).any(axis=0)]

    left_out = {}
    for index, name in enumerate(source.features):
        if index in unseen:
            left_out[name] = "empty for the training players"
        elif columns.matches(name, source.keep):
            continue
        elif copies[index]:
            left_out[name] = "a copy of the label"
        elif ids[index]:
            left_out[name] = "an id: it is fixed in a session, and differs for each player"
        elif clocks[index] and columns.is_a_counter(name):
            left_out[name] = columns.AN_ID
        elif clocks[index]:
            log.warning(
                "%r tells the time, so it may score well here and fail in a longer game; "
                "name it in --ignore, or in --keep",
                name,
            )
    return left_out


def _follows_label_or_clock(session: Session) -> Bools:
    """Return [2, features]: which follow the label or its steps, and which follow the clock."""
    usable = np.isfinite(session.labels)
    rows = np.flatnonzero(usable) if usable.any() else np.arange(len(usable))
    steps = np.diff(session.labels[rows], prepend=session.labels[rows[0]])
    targets = np.array([session.labels[rows], steps, session.times[rows], rows])
    stride = max(1, len(rows) // _ROWS)
    label, step, time, count = _correlations(targets[:, ::stride], session.rows[rows[::stride]])
    copies = np.maximum(label, step) > _LABEL_CORRELATION
    return np.array([copies, np.maximum(time, count) > _CLOCK_CORRELATION])


def _correlations(targets: Floats, values: Floats) -> Floats:
    """Correlate [targets, rows] with [rows, features] over finite rows, and drop the signs."""
    good = np.isfinite(values)
    weights, count = good.astype(np.float64), np.maximum(good.sum(axis=0), 1)
    x = np.where(good, values, 0).astype(np.float64)
    x = (x - x.sum(axis=0) / count) * weights
    y = np.nan_to_num(targets - targets[:, :1])
    squares = np.maximum(y * y @ weights - (y @ weights) ** 2 / count, 0)
    spread = np.sqrt(squares * (x * x).sum(axis=0))
    return np.where((count > 4) & (spread > 0), abs(y @ x) / np.maximum(spread, 1e-300), 0)


def _id_columns(sessions: Sequence[Session]) -> Bools:
    """Flag whole numbers that no session changes, and that single out nearly every player."""
    found = np.zeros(sessions[0].rows.shape[1], bool)
    fixed = np.arange(len(found))
    values = np.full((len(sessions), len(found)), np.nan)
    for index, session in enumerate(sessions):
        low, high = (end.reduce(session.rows[:, fixed]) for end in (np.fmin, np.fmax))
        values[index, fixed] = low
        fixed = fixed[np.isnan(low) | ((low == high) & (low == low.round()))]
    players = {session.player for session in sessions}
    for feature in fixed if len(players) > 2 else ():
        given = np.flatnonzero(np.isfinite(values[:, feature])).tolist()
        pairs = {(sessions[index].player, values[index, feature]) for index in given}
        owners = Counter(value for _, value in pairs)
        named = {player for player, value in pairs if owners[value] == 1}
        found[feature] = len(named) >= 0.9 * len(players)
    return found
