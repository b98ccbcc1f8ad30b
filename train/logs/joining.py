"""This module joins parts of files into sessions. It merges streams by time, and adds labels."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import combinations, count, pairwise
from operator import and_
from typing import Self, TypeVar

import numpy as np

from ...edge import Floats, InputError
from . import clocks, limits
from .sessions import Observations, Session, listed

log = logging.getLogger(__name__)

Key = TypeVar("Key")
_ONE_CLOCK = "write both in the same clock and unit"


@dataclass(frozen=True, eq=False)
class SessionPart:
    """A SessionPart holds one file's rows of one session."""

    file: str
    player: str
    session: str  # "" if the file doesn't say
    stream: tuple[int, ...]  # the log's features that its stream has; none in a file of labels
    held: tuple[int, ...]  # those of them that this file has
    labelled: tuple[int, ...]  # the log's label columns that this file has
    times: Floats
    rows: Floats  # [rows, len(stream)]
    labels: Floats  # [rows, label columns]; observations are indices into the log's states
    from_start: bool = False  # its times count from the session's first row

    @property
    def kind(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Parts of one kind follow each other, and parts of two kinds run side by side."""
        return self.stream, () if self.stream else self.labelled

    @cached_property
    def span(self) -> tuple[float, float]:
        return float(self.times.min()), float(self.times.max())

    def take(self, rows: clocks.RowSelection) -> Self:
        return replace(self, times=self.times[rows], rows=self.rows[rows], labels=self.labels[rows])

    def __str__(self) -> str:
        return f"{self.file} ({self.span[0]:.10g} to {self.span[1]:.10g} s)"


@dataclass(eq=False)
class _Group:
    """A group collects the parts of one session. The first part says where it came from."""

    name: str
    parts: list[SessionPart] = field(default_factory=list)

    @property
    def span(self) -> tuple[float, float]:
        spans = [part.span for part in self.parts if part.stream]
        return min(start for start, _ in spans), max(end for _, end in spans)


def _gap(a: SessionPart | _Group, b: SessionPart | _Group) -> float:
    """Return the seconds between them: zero if they touch, and less if they overlap."""
    return max(a.span[0], b.span[0]) - min(a.span[1], b.span[1])


def _overlap(a: SessionPart | _Group, b: SessionPart | _Group) -> bool:
    return a.span[0] < b.span[1] and b.span[0] < a.span[1]


def _length(part: SessionPart | _Group) -> float:
    return part.span[1] - part.span[0]


def _group_by(pairs: Iterable[tuple[Key, SessionPart]]) -> dict[Key, list[SessionPart]]:
    grouped = defaultdict(list)
    for name, part in pairs:
        grouped[name].append(part)
    return grouped


def join(
    parts: Sequence[SessionPart], features: int, states: Sequence[str] | None
) -> list[Session]:
    """Return the sessions, by player and then by name. With `states`, labels are observations."""
    by_player = _group_by((part.player, part) for part in parts)
    orphans: list[SessionPart] = []
    groups = [group for name in sorted(by_player) for group in _groups(by_player[name], orphans)]
    _check_streams(groups)
    _check_labels(groups, orphans)
    rows = sum(len(part.times) for group in groups for part in group.parts if part.stream)
    limits.check_rows(rows, features)
    return [_session(group, features, states) for group in groups]


def _groups(parts: Sequence[SessionPart], orphans: list[SessionPart]) -> list[_Group]:
    """Group one player's parts into sessions, led by the stream that has the most parts."""
    sizes = Counter(part.kind for part in parts)
    named: dict[str, _Group] = {}
    groups: list[_Group] = []
    for part in sorted(parts, key=lambda p: (not p.stream, not p.session, -sizes[p.kind], p.kind)):
        matches = [named[part.session]] if part.session in named else _matching_groups(part, groups)
        if not matches and part.stream:
            groups.append(_Group(part.session, [part]))
            if part.session:
                named[part.session] = groups[-1]
        elif not matches:
            orphans.append(part)
        for group in matches:
            start, end = group.span
            if part.from_start:
                group.parts.append(replace(part, times=part.times + start))
            elif len(matches) == 1 or not part.stream:
                group.parts.append(part)
            elif (inside := (part.times >= start) & (part.times <= end)).any():
                group.parts.append(part.take(np.flatnonzero(inside)))
    numbers = (str(number) for number in count(1) if str(number) not in named)
    for group in groups:
        group.name = group.name or next(numbers)
    return sorted(groups, key=lambda group: group.name)


def _matching_groups(part: SessionPart, groups: Sequence[_Group]) -> list[_Group]:
    """Find the sessions that a part belongs to, where no session's name says so."""
    candidates = (group for group in groups if not (part.session and group.name))
    found = [g for g in candidates if g.parts[0].kind != part.kind and _gap(g, part) <= 0]
    in_turn = sorted(found, key=lambda group: group.span)
    if any(_overlap(a, b) for a, b in pairwise(in_turn)):  # each session's clock starts afresh
        words = [_words(group.parts[0]) for group in found]
        common = reduce(and_, words)
        own = _words(part) - common
        extras = [its - common for its in words]  # the words that tell each session apart
        fitting = [g for g, extra in zip(found, extras, strict=True) if extra and extra <= own]
        if len(fitting) != 1:
            raise InputError(
                f"{part.file} could belong to any of {len(found)} sessions of player "
                f"{part.player!r}; give every file a session column, or name the session in "
                "their paths (--player '{player}/{session}/*')"
            )
        return fitting
    return found


def _words(part: SessionPart) -> Counter[str]:
    return Counter(re.findall(r"[^\W_]+", f"{part.file} {part.session}".casefold()))


def _check_streams(groups: Sequence[_Group]) -> None:
    """Check that files with different columns run side by side, as streams must."""
    alone: dict[tuple[int, ...], SessionPart] = {}
    met = set()
    for group in groups:
        streams = [part for part in group.parts if part.stream]
        alone |= {part.stream: part for part in streams}
        spans = [_Group("", parts) for parts in _group_by((p.stream, p) for p in streams).values()]
        for a, b in combinations(spans, 2):
            if _gap(a, b) > max(_length(a), _length(b)):
                raise InputError(
                    f"{a.parts[0]} and {b.parts[0]} hold the same session of player "
                    f"{a.parts[0].player!r}, and share no time; {_ONE_CLOCK}"
                )
            if _gap(a, b) <= 0:
                met |= {a.parts[0].stream, b.parts[0].stream}
    if len(alone) > 1 and (apart := alone.keys() - met):
        part = alone.pop(min(apart))
        raise InputError(
            f"{part} and {next(iter(alone.values()))} have different columns, but never cover "
            f"the same time of the same player; give them the same columns, or {_ONE_CLOCK}"
        )


def _check_labels(groups: Sequence[_Group], orphans: Sequence[SessionPart]) -> None:
    """Refuse labels in another clock or unit than their logs, which would be learnt silently."""
    pairs = [(part, group) for group in groups for part in group.parts if not part.stream]
    if orphans and not pairs:
        first = orphans[0]
        raise InputError(
            f"{first} labels {listed([(first.player, first.session)])}, and no log "
            "has that player, session and time; give the logs too, with the same ids and clock"
        )
    if orphans:
        names = listed(dict.fromkeys((part.player, part.session) for part in orphans))
        log.warning("left out the labels of %s: no log has that player, session and time", names)
    ratios = [_length(p) / _length(g) for p, g in pairs if len(p.times) > 3 and _length(g)]
    off_scale = ratios and not 1 / 200 < np.median(ratios) < 200
    if pairs and (off_scale or all(_gap(part, group) > 0 for part, group in pairs)):
        part, group = pairs[0]
        raise InputError(
            f"{part} doesn't cover the same time as its log, {group.parts[0]}; {_ONE_CLOCK}, "
            "or name the unit in the column, as in time_ms or time_s"
        )


def _concatenate(parts: Sequence[SessionPart]) -> SessionPart:
    """Join parts of one kind into one part, in order of time."""
    whole = parts[0]
    for a, b in combinations(parts, 2):
        if a.held != b.held and _overlap(a, b):
            raise InputError(
                f"{a} and {b} run side by side for player {a.player!r}, and share some columns; "
                "rename or --ignore what they share, so that each is a stream of its own"
            )
        if not a.stream and _overlap(a, b):
            same_times = np.array_equal(a.times, b.times)
            if not (same_times and np.array_equal(a.labels, b.labels, equal_nan=True)):
                raise InputError(f"{a} and {b} both label player {a.player!r}; keep one")
    if len(parts) > 1:
        whole = replace(
            whole,
            times=np.concatenate([part.times for part in parts]),
            rows=np.concatenate([part.rows for part in parts]),
            labels=np.concatenate([part.labels for part in parts]),
        )
    whose = f"{whole.file}: the time of player {whole.player!r}"
    return whole.take(clocks.in_order(whole.times, [whole.rows, whole.labels], whose))


def _merge_labels(parts: Sequence[SessionPart]) -> tuple[Floats, Floats]:
    """Merge the times and the labels of parts that run side by side."""
    if len(parts) == 1:
        return parts[0].times, parts[0].labels
    times, places = clocks.merged([part.times for part in parts])
    labels = np.full((len(times), parts[0].labels.shape[1]), np.nan)
    for part, place in zip(parts, places, strict=True):
        labels[place] = np.where(np.isnan(labels[place]), part.labels, labels[place])
    return times, labels


def _session(group: _Group, features: int, states: Sequence[str] | None) -> Session:
    parts = [_concatenate(alike) for alike in _group_by((p.kind, p) for p in group.parts).values()]
    streams = [part for part in parts if part.stream]
    times, labels = _merge_labels(streams)
    rows, fastest = streams[0].rows, None
    if len(streams[0].stream) < features:
        rows = np.full((len(times), features), np.nan, np.float32)
        _, places = clocks.merged([part.times for part in streams])
        for part, place in zip(streams, places, strict=True):
            rows[place[:, None], part.stream] = part.rows
        fastest = min((part.times for part in streams), key=clocks.interval)
    session = Session(parts[0].player, group.name, times, rows, labels[:, 0], fastest=fastest)

    if states is not None:
        moments, codes = _merge_labels(parts)
        noted = np.isfinite(codes).any(axis=1)
        values = np.array([*states, ""])[np.nan_to_num(codes[noted], nan=-1).astype(np.intp)]
        observations = Observations(moments[noted], values)
        return replace(session, labels=np.full(len(times), np.nan), observations=observations)
    for trace in parts[len(streams) :]:
        if np.isfinite(labels).any():
            raise InputError(
                f"{trace.file} labels player {trace.player!r}, whose log has labels already; "
                "keep one of the two"
            )
        return replace(session, labels=_zero_order_hold(trace.times, trace.labels[:, 0], times))
    return session


def _zero_order_hold(moments: Floats, trace: Floats, times: Floats) -> Floats:
    """Sample a trace at each of `times` by zero-order hold: a value holds until the next.

    The last holds to the end if rows were written only on change. A trace that repeats a value, or
    whose rows are evenly spaced, was not, so it ends with its last row.
    """
    latest = np.searchsorted(moments, times + 1e-6, side="right") - 1
    labels = np.where(latest >= 0, trace[latest], np.nan)
    steps = np.diff(moments)
    step = clocks.interval(moments)
    if (np.diff(trace) == 0).any() or (len(steps) > 8 and steps.max() < 1.5 * step):
        labels[times + 1e-6 >= moments[-1] + min(step, 1.0)] = np.nan
    return labels
