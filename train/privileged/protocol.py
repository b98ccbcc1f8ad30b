"""This module makes the labels and folds of Makantasis, Melhart, Liapis and Yannakakis."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...edge import Floats, InputError, Ints, Samples
from ..logs.sessions import Session
from .data import PairedData, PairedSplit

ALPHAS = (0.2, 0.5, 0.8)
WINDOWS = (1.0, 3.0, 5.0)  # seconds
HOP_SECONDS = 0.5
BAND = 0.1  # around a session's mean; labels within it are neither high nor low
FOLDS = 5
REPEATS = 3
PATIENCE = 15  # epochs
MAX_EPOCHS = 200


def fold_players(players: Sequence[str], repeat: int, fold: int) -> list[set[str]]:
    """Return the players to train on, a tenth to stop and choose with, and those to test on."""
    order = np.random.default_rng([repeat, 8]).permutation(sorted(set(players))).tolist()
    test = order[fold::FOLDS]
    rest = np.random.default_rng([repeat, 8, fold]).permutation(sorted(set(order) - set(test)))
    tenth = max(1, round(len(rest) / 10))
    return [set(rest[tenth:].tolist()), set(rest[:tenth].tolist()), set(test)]


def high_and_low(
    samples: Samples, sessions: Sequence[Session], tick_seconds: float
) -> tuple[Ints, Floats]:
    """Pick samples on a half second and outside the band, and label them: [those, 1], 1 if high."""
    traces = (session.labels[np.isfinite(session.labels)] for session in sessions)
    means = np.array([(trace.mean() - trace.min()) / np.ptp(trace) for trace in traces])
    lead = samples.labels - means[samples.sessions]
    starts = np.round(samples.seconds / tick_seconds) + 1 - samples.windows.length
    spaced = starts % max(1, round(HOP_SECONDS / tick_seconds)) == 0
    kept = np.flatnonzero(spaced & (np.abs(lead) > BAND))
    if not len(kept):
        raise InputError(
            f"no window of {samples.names[0]!r} or the others in that part of the fold is {BAND} "
            "above or below its session's mean; add sessions, or shorten the windows"
        )
    return kept, (lead[kept, None] > 0).astype(np.float32)


def fold(
    paired: PairedData, window: float, repeat: int, index: int, label_delay: float = 0.0
) -> PairedSplit:
    """Return one fold's windows. The student's labels are [n, 1], and 1 for high."""
    split = paired.split_into(fold_players(paired.players, repeat, index), window, label_delay)
    pairs = zip(split.teacher.parts.values(), split.sessions, strict=True)
    tick = split.teacher.framing.tick_seconds
    kept, labels = zip(*(high_and_low(*pair, tick) for pair in pairs), strict=True)
    split = split.take(kept)
    parts = zip(split.student.parts.values(), labels, strict=True)
    student = split.student.with_parts([replace(part, labels=high) for part, high in parts])
    return replace(split, student=student)
