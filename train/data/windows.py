"""This module cuts sessions into labelled windows. Only training players shape the framing."""

import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ...edge import Floats, Framing, InputError, Ints, Samples, Windows
from ...edge.framing import BASE_TICK_SECONDS, frame_session, tick_starts, to_ticks, totals
from ..defaults import LABEL_DELAY_SECONDS, WINDOW_SECONDS
from ..logs import columns, limits
from ..logs.sessions import Log, Session, listed
from .dataset import TraceData
from .leaks import unusable
from .splits import MIN_PLAYERS, split_players

log = logging.getLogger(__name__)

_THREADS = min(4, os.cpu_count() or 1)

Chosen = list[int] | slice
_ALL = slice(None)


def row_interval(sessions: Sequence[Session]) -> float:
    """Return the median step between rows. Of several streams, the fastest counts."""
    steps = np.concatenate([np.diff(s.times if s.fastest is None else s.fastest) for s in sessions])
    return float(np.median(steps[steps > 0])) if steps.any() else BASE_TICK_SECONDS


def tick_seconds(sessions: Sequence[Session]) -> float:
    return BASE_TICK_SECONDS * max(1, round(row_interval(sessions) / BASE_TICK_SECONDS))


def prepare(
    source: Log,
    seed: int,
    events: Sequence[str] = (),
    window: float = WINDOW_SECONDS,
    label_delay: float = LABEL_DELAY_SECONDS,
) -> TraceData:
    """Split by player, then frame. `window` and `label_delay` are in seconds."""
    source = replace(source, sessions=tuple(labelled(source)))
    groups = split_players([session.player for session in source.sessions], seed)
    return frame_split(source, groups, events, window, label_delay)


def sessions_of(source: Log, groups: Sequence[set[str]]) -> list[list[Session]]:
    return [[session for session in source.sessions if session.player in group] for group in groups]


def frame_split(
    source: Log, groups: Sequence[set[str]], events: Sequence[str], window: float, delay: float
) -> TraceData:
    """Frame the training, validation and test players. The label is `delay` seconds late."""
    parts = sessions_of(source, groups)
    left_out = unusable(source, parts[0])
    kept = [index for index, name in enumerate(source.features) if name not in left_out]
    if not kept:
        raise InputError(
            f"no feature is left to learn from ({left_out}); log more game values, or --keep one"
        )
    features = [source.features[index] for index in kept]
    chosen = kept if left_out else _ALL
    framing = fit_framing(features, parts[0], (*events, *source.events), window, chosen)

    lag = round(delay / framing.tick_seconds)
    ticks = sum(_most_ticks(session, framing) for part in parts for session in part)
    limits.check_size(ticks, "ticks", len(kept), "use fewer sessions")
    train, validation, test = (_samples(part, framing, lag, chosen) for part in parts)
    outputs, left_out = (columns.output_name(source.roles["label"]),), source.left_out | left_out
    return TraceData(framing, outputs, train, validation, test, left_out, source.scaled_by_session)


def labelled(source: Log) -> list[Session]:
    """Return the sessions whose label changes. The others can't be scaled, and teach nothing."""
    label = source.roles["label"]
    sessions = [s for s in source.sessions if len(np.unique(s.labels[np.isfinite(s.labels)])) > 1]
    if not sessions:
        raise InputError(
            f"the label {label!r} is constant or empty in every session; "
            "name a column that changes during play with --label"
        )
    others = sorted(set(source.sessions) - set(sessions), key=lambda s: (s.player, s.name))
    reasons = {False: "that nobody labelled", True: f"in which {label!r} is constant"}
    for traced, why in reasons.items():
        if names := [(s.player, s.name) for s in others if np.isfinite(s.labels).any() == traced]:
            log.warning("left out %d session(s) %s: %s", len(names), why, listed(names))
    if (count := len({session.player for session in sessions})) < MIN_PLAYERS:
        raise InputError(
            f"too few players: {count} with a label that changes, and training, validating and "
            f"testing on different people takes {MIN_PLAYERS}; add logs, or check --player"
        )
    return sessions


def fit_framing(
    features: Sequence[str],
    training: Sequence[Session],
    events: Sequence[str],
    window: float,
    chosen: Chosen = _ALL,
) -> Framing:
    """Fit the tick, medians and ranges. `chosen` picks `features` from the sessions' columns."""
    tick = tick_seconds(training)
    window_ticks = max(1, round(window / tick))
    if window_ticks * len(features) > limits.MAX_INPUTS:
        raise InputError(
            f"{window_ticks} ticks of {len(features)} features are more than the limit of "
            f"{limits.MAX_INPUTS} inputs; shorten --window, or leave features out with --ignore"
        )
    is_event = np.array([name in events or columns.matches(name, events) for name in features])
    starts = [tick_starts(session.times, tick)[1] for session in training]
    edges = np.cumsum([0, *map(len, starts)])
    ticks = np.empty((len(features), edges[-1]), np.float32)

    def fill(index: int) -> None:
        values = to_ticks(training[index].rows[:, chosen], starts[index], is_event)
        ticks[:, edges[index] : edges[index + 1]] = values.T

    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(fill, range(len(training))))
        medians, lows, highs = zip(*pool.map(_median_and_range, ticks, is_event), strict=True)
    summed = tuple(name for name, event in zip(features, is_event, strict=True) if event)
    return Framing(tuple(features), medians, summed, tick, window_ticks, lows=lows, highs=highs)


def _median_and_range(ticks: Floats, is_event: bool) -> tuple[float, float, float]:
    """Return one feature's median, least and greatest value. A missing event counts as 0."""
    ticks = np.sort(ticks[np.isfinite(ticks)])  # quicker than np.median's partition
    if is_event or not len(ticks):
        return 0.0, float(ticks.min(initial=0)), float(ticks.max(initial=0))
    middle = ticks[(len(ticks) - 1) // 2 : len(ticks) // 2 + 1]
    return float(middle.mean()), float(ticks[0]), float(ticks[-1])


def _most_ticks(session: Session, framing: Framing) -> int:
    """Bound a session's number of ticks. A short pause is filled, and a long one is skipped."""
    steps = np.diff(tick_starts(session.times, framing.tick_seconds)[0])
    return 1 + int(np.where(steps > framing.window_ticks + 1, 1, steps).sum())


def _window_labels(session: Session, framing: Framing, ends: Ints) -> Floats:
    """Return the mean scaled label of the windows that end on these ticks, or NaN if none."""
    numbers, starts = tick_starts(session.times, framing.tick_seconds)
    sums, counts = (total[:, 0] for total in totals(session.labels[:, None], starts))
    numbers, labels = numbers[counts > 0], sums[counts > 0] / counts[counts > 0]
    running = np.append(0, np.cumsum((labels - labels.min()) / (np.ptp(labels) or 1)))
    stop = np.searchsorted(numbers, ends, side="right")
    start = np.searchsorted(numbers, ends - framing.window_ticks, side="right")
    known = (stop > start) & (ends <= numbers[-1])
    return np.where(known, (running[stop] - running[start]) / np.maximum(stop - start, 1), np.nan)


def _samples(sessions: Sequence[Session], framing: Framing, delay: int, chosen: Chosen) -> Samples:
    def frame(session: Session) -> tuple[Windows, Ints, Floats]:
        windows, numbers = frame_session(framing, session.times, session.rows[:, chosen])
        return windows, numbers, _window_labels(session, framing, numbers + delay)

    most = sum(_most_ticks(session, framing) for session in sessions)
    ticks = np.empty((most, len(framing.features)), np.float32)
    names: dict[str, int] = {}
    pieces, offset = [], 0
    with ThreadPoolExecutor(_THREADS) as pool:
        for index, (windows, numbers, labels) in enumerate(pool.map(frame, sessions)):
            known = np.isfinite(labels)
            if count := int(known.sum()):
                player = names.setdefault(sessions[index].player, len(names))
                ids = np.full(count, player), np.full(count, index)
                seconds = numbers[known] * framing.tick_seconds
                pieces.append((windows.ends[known] + offset, labels[known], *ids, seconds))
                ticks[offset : offset + len(windows.ticks)] = windows.ticks
                offset += len(windows.ticks)
    seconds_needed = (framing.window_ticks + delay) * framing.tick_seconds
    if sum(len(piece[1]) for piece in pieces) < 2:
        raise InputError(
            f"the sessions of {sessions[0].player!r} and the others in that split are too short: a "
            f"labelled window takes {seconds_needed:g} s; check --time, --rate and --window"
        )
    if short := len(sessions) - len(pieces):
        log.warning("left out %d session(s) shorter than %g s", short, seconds_needed)
    ends, labels, players, session_ids, seconds = map(np.concatenate, zip(*pieces, strict=True))
    windows = Windows(ticks[:offset], ends, framing.window_ticks)
    return Samples(windows, labels.astype(np.float32), players, session_ids, seconds, tuple(names))
