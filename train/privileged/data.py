"""This module frames one study's logs twice: for a student, and alike for its teacher."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import TYPE_CHECKING

import numpy as np

from ...edge import InputError, Ints, Samples
from ...edge.framing import BASE_TICK_SECONDS
from ...edge.storage import sha256
from ..data.dataset import TraceData
from ..data.splits import split_players
from ..data.windows import frame_split, labelled, sessions_of
from ..logs import columns
from ..logs.sessions import Log, Session

if TYPE_CHECKING:  # it needs DuckDB, and the command line imports this module on a device too
    from ..states.data import StateData


def privileged_names(features: Sequence[str], patterns: Sequence[str]) -> tuple[str, ...]:
    """Return the features that `--privileged` names. A pattern that names none is an error."""
    for pattern in patterns:
        if not any(columns.matches(name, [pattern]) for name in features):
            some = ", ".join(map(repr, features[:8])) + (", ..." if len(features) > 8 else "")
            raise InputError(
                f"--privileged {pattern!r} matches no feature (they are {some}); check its spelling"
            )
    return tuple(name for name in features if columns.matches(name, patterns))


def public_modalities(given: Sequence[str], source: Log, privileged: Sequence[str]) -> list[str]:
    """Return `--modality` without the patterns that name only privileged columns."""

    def is_private(pattern: str) -> bool:
        named = {name for name in source.features if columns.matches(name, [pattern])}
        return bool(named) and named <= set(privileged)

    groups = (text.partition("=") for text in given)
    kept = {name: list(filterfalse(is_private, globs.split(","))) for name, _, globs in groups}
    return [f"{name}={','.join(globs)}" for name, globs in kept.items() if globs]


def separate_privileged(source: Log, privileged: Sequence[str]) -> tuple[Log, Log]:
    """Return a log of the columns that a game has, and one of all, with the same rows and ticks."""
    kept = [index for index, name in enumerate(source.features) if name not in privileged]
    if not kept:
        raise InputError(
            "--privileged matches every feature, which leaves the model nothing to read; "
            "narrow it, or give --video"
        )

    def narrowed(session: Session) -> Session:
        rows, fastest = session.rows[:, kept], session.fastest
        if fastest is not None:  # a quick sensor that the game lacks must not set the tick
            given = np.isfinite(rows)
            fastest = session.times[given[:, given.sum(axis=0).argmax()]]
        return replace(session, rows=rows, fastest=fastest)

    streams = (tuple(name for name in s if name not in privileged) for s in source.streams)
    seen = replace(
        source,
        sessions=tuple(map(narrowed, source.sessions)),
        features=tuple(source.features[index] for index in kept),
        left_out=source.left_out | dict.fromkeys(privileged, "privileged"),
        events=tuple(name for name in source.events if name not in privileged),
        streams=tuple(filter(None, streams)),
    )
    pairs = zip(source.sessions, seen.sessions, strict=True)
    return seen, replace(source, sessions=tuple(replace(a, fastest=b.fastest) for a, b in pairs))


@dataclass(frozen=True)
class PairedSplit:
    """Sample i of a part is the same moment in `student` and in `teacher`."""

    student: TraceData  # what a game has
    teacher: TraceData  # every column that the teacher may see
    privileged: tuple[str, ...]
    sessions: Sequence[Sequence[Session]]  # of each part

    def fingerprint(self) -> str:
        return sha256((self.student.fingerprint() + self.teacher.fingerprint()).encode())

    @property
    def privileged_only(self) -> TraceData:
        data, names = self.teacher, self.teacher.framing.features
        kept = [index for index, name in enumerate(names) if name in self.privileged]
        if not kept:
            raise InputError("no privileged column has values for the training players")
        parts = (
            replace(part, windows=replace(part.windows, ticks=part.windows.ticks[:, kept]))
            for part in data.parts.values()
        )
        framing = replace(data.framing, features=tuple(names[index] for index in kept))
        return replace(data, framing=framing).with_parts(list(parts))

    def take(self, which: Sequence[Ints]) -> PairedSplit:
        """Keep only these samples of each part."""
        student, teacher = (
            data.with_parts(list(map(Samples.take, data.parts.values(), which)))
            for data in (self.student, self.teacher)
        )
        return replace(self, student=student, teacher=teacher)


@dataclass(frozen=True)
class PairedStates:
    """PairedStates holds the same observations of states, for a student and for its teacher."""

    student: StateData
    teacher: StateData

    def fingerprint(self) -> str:
        return self.student.fingerprint() + self.teacher.fingerprint()


@dataclass(frozen=True)
class PairedData:
    """PairedData holds sessions with privileged columns, ready to be split in any way."""

    source: Log  # the sessions that have labels
    privileged: tuple[str, ...]
    events: Sequence[str] = ()

    @classmethod
    def of(cls, source: Log, patterns: Sequence[str], events: Sequence[str] = ()) -> PairedData:
        source = replace(source, sessions=tuple(labelled(source)))
        return PairedData(source, privileged_names(source.features, patterns), events)

    @property
    def players(self) -> list[str]:
        return sorted({session.player for session in self.source.sessions})

    def settings(self) -> object:
        """Return what decides the windows besides the rows, for the keys of a sweep."""
        return self.privileged, self.events

    def split(self, seed: int, window: float, label_delay: float) -> PairedSplit:
        """Split the players as `build` splits those of any log."""
        return self.split_into(split_players(self.players, seed), window, label_delay)

    def split_into(self, groups: Sequence[set[str]], window: float, delay: float) -> PairedSplit:
        """Frame the `groups` of players to train on, to choose with and to test on."""
        public, whole = separate_privileged(self.source, self.privileged)
        student = frame_split(public, groups, self.events, window, delay)
        with without_warnings():
            teacher = frame_split(whole, groups, self.events, window, delay)
        sessions = sessions_of(whole, groups)
        shared = map(same_moments, teacher.parts.values(), student.parts.values())
        student = replace(student, left_out=student.left_out | teacher.left_out)
        return PairedSplit(student, teacher.with_parts(list(shared)), self.privileged, sessions)


@contextmanager
def without_warnings() -> Iterator[None]:
    """Silence warnings, which framing the same sessions again would repeat."""
    logger = logging.getLogger(__name__.partition(".")[0])
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def same_moments(samples: Samples, like: Samples) -> Samples:
    """Keep the samples at the moments of `like`. A teacher has more, where only a sensor ran."""

    def moments(of: Samples) -> Ints:
        ticks: Ints = np.round(of.seconds / BASE_TICK_SECONDS).astype(np.int64)
        return ticks + of.sessions.astype(np.int64) * 2**40

    return samples.take(np.searchsorted(moments(samples), moments(like)))
