"""This module reduces what observers noted to one state at each of a workable number of moments."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...edge import Bools, Floats, InputError, Ints
from ..findings import Agreement
from ..logs.sessions import Session

log = logging.getLogger(__name__)

PAIR_SECONDS = 2.0  # two observers' notes that are this close are of one moment
MAX_OBSERVATIONS = 6000  # an SVM's cost grows with their square
UNSURE = "?"  # BROMP's code for an observation that could not be made
_STRIDE_SECONDS = 5.0

Words = NDArray[np.str_]


@dataclass(frozen=True, eq=False)
class StateSeries:
    """A StateSeries holds one session's observations, with one state at each time."""

    times: Floats  # [n], sorted
    states: Words  # [n]

    def take(self, which: Ints | Bools) -> Self:
        return replace(self, times=self.times[which], states=self.states[which])


def merge_observers(
    sessions: Sequence[Session], by_row: bool
) -> tuple[list[StateSeries], Agreement | None]:
    """Merge each session's observations, and drop those on which two observers differ.

    `by_row` says that the second column names each row's observer, and is not a second opinion.
    """
    kept, pairs, alone = [], [], 0
    for session in sessions:
        first, *others = _by_observer(session, by_row)
        if not others:
            kept.append(first)
            alone += len(first.times)
            continue
        first, second = (n.take(np.unique(n.times, return_index=True)[1]) for n in (first, *others))
        a, b = _paired(first.times, second.times)
        pairs.append(np.c_[first.states[a], second.states[b]])
        alone += len(first.times) + len(second.times) - 2 * len(a)
        differing = a[first.states[a] != second.states[b]]
        both = StateSeries(
            np.r_[np.delete(first.times, differing), np.delete(second.times, b)],
            np.r_[np.delete(first.states, differing), np.delete(second.states, b)],
        )
        kept.append(both.take(np.argsort(both.times, kind="stable")))
    return kept, _agreement(np.vstack(pairs), alone) if pairs else None


def _by_observer(session: Session, by_row: bool) -> list[StateSeries]:
    assert session.observations
    times, values = session.observations.times, session.observations.values
    series = [StateSeries(times, column) for column in values.T]
    if by_row:
        if len(names := np.unique(values[:, 1])) > 2:
            raise InputError(
                f"player {session.player!r} has {len(names)} observers in one session "
                f"({', '.join(map(repr, names[:5].tolist()))}); keep two, or check --observer"
            )
        series = [series[0].take(values[:, 1] == name) for name in names] or series[:1]
    return [noted.take(~np.isin(noted.states, ["", UNSURE])) for noted in series]


def _paired(a: Floats, b: Floats) -> tuple[Ints, Ints]:
    """Return the indices of the moments that are one another's nearest, and close."""
    if not (len(a) and len(b)):
        return np.zeros(0, int), np.zeros(0, int)
    in_b, in_a = (np.searchsorted((y[1:] + y[:-1]) / 2, x) for x, y in ((a, b), (b, a)))
    mutual = (in_a[in_b] == np.arange(len(a))) & (np.abs(a - b[in_b]) <= PAIR_SECONDS)
    return np.flatnonzero(mutual), in_b[mutual]


def _agreement(pairs: Words, alone: int) -> Agreement:
    from sklearn.metrics import cohen_kappa_score

    kappa = float(cohen_kappa_score(*pairs.T)) if len(np.unique(pairs)) > 1 else None
    return Agreement(kappa, len(pairs), int((pairs[:, 0] == pairs[:, 1]).sum()), alone)


def subsample(sessions: Sequence[StateSeries]) -> list[StateSeries]:
    """Keep one observation every few seconds, if they are on every row or are very many."""
    gaps = np.concatenate([np.diff(noted.times) for noted in sessions])
    gaps = gaps[gaps > 0]
    gap = float(np.median(gaps)) if len(gaps) else math.inf
    if gap >= PAIR_SECONDS and len(gaps) <= MAX_OBSERVATIONS:
        return list(sessions)
    stride = _STRIDE_SECONDS * math.ceil(len(gaps) * gap / MAX_OBSERVATIONS / _STRIDE_SECONDS)
    log.info("the labels come every %.3g s; taking one every %g s", gap, stride)
    bins = ((noted.times - noted.times[:1]) // stride for noted in sessions)
    firsts = (np.unique(numbers, return_index=True)[1] for numbers in bins)
    return [noted.take(rows) for noted, rows in zip(sessions, firsts, strict=True)]
