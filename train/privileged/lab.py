"""What the lab recorded, as windows for a student and the same windows for its teacher."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import TYPE_CHECKING

import numpy as np

from ...edge import Framing, InputError
from ...edge.arrays import Ints
from ...edge.bundle import sha256
from ...edge.framing import BASE_TICK_SECONDS
from ...edge.samples import Samples
from ...edge.screen import FRAMES
from ..data.windows import Data, framed, labelled, split_players
from ..logs import columns
from ..logs.sessions import Log, Session
from ..pixels.videos import VideoOptions, recordings

if TYPE_CHECKING:
    from ..pixels.footage import Recording


def privileged_names(features: Sequence[str], patterns: Sequence[str]) -> tuple[str, ...]:
    """The features that `--privileged` names. A pattern that names none is a mistake."""
    for pattern in patterns:
        if not any(columns.matches(name, [pattern]) for name in features):
            some = ", ".join(map(repr, features[:8])) + ", ..." * (len(features) > 8)
            raise InputError(
                f"--privileged {pattern!r} matches no feature (they are {some}); check its spelling"
            )
    return tuple(name for name in features if columns.matches(name, patterns))


def public_modalities(given: Sequence[str], source: Log, privileged: Sequence[str]) -> list[str]:
    """`--modality`, without the patterns that name only privileged columns."""

    def is_private(pattern: str) -> bool:
        named = {name for name in source.features if columns.matches(name, [pattern])}
        return bool(named) and named <= set(privileged)

    groups = (text.partition("=") for text in given)
    kept = {name: list(filterfalse(is_private, globs.split(","))) for name, _, globs in groups}
    return [f"{name}={','.join(globs)}" for name, globs in kept.items() if globs]


def separate(source: Log, privileged: Sequence[str]) -> tuple[Log, Log]:
    """The columns that a game would have, and all of them. Both have the same rows and ticks."""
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
class Views:
    """Sample i of a part is the same moment in `student` and in `teacher`."""

    student: Data  # what a game has
    teacher: Data  # every column that the teacher may see
    privileged: tuple[str, ...]
    sessions: Sequence[Sequence[Session]]  # of each part

    def fingerprint(self) -> str:
        return sha256((self.student.fingerprint() + self.teacher.fingerprint()).encode())

    @property
    def privileged_only(self) -> Data:
        data, names = self.teacher, self.teacher.framing.features
        kept = [index for index, name in enumerate(names) if name in self.privileged]
        if not kept:
            raise InputError("no privileged column has values for the training players")
        parts = (
            replace(part, windows=replace(part.windows, ticks=part.windows.ticks[:, kept]))
            for part in data.parts.values()
        )
        framing = replace(data.framing, features=tuple(names[index] for index in kept))
        return with_parts(replace(data, framing=framing), list(parts))

    def take(self, which: Sequence[Ints]) -> Views:
        """Only these samples of each part."""
        student, teacher = (
            with_parts(data, list(map(Samples.take, data.parts.values(), which)))
            for data in (self.student, self.teacher)
        )
        return replace(self, student=student, teacher=teacher)


def with_parts(data: Data, parts: Sequence[Samples]) -> Data:
    return replace(data, train=parts[0], validation=parts[1], test=parts[2])


@dataclass(frozen=True)
class Lab:
    source: Log  # the sessions that have labels
    privileged: tuple[str, ...]
    events: Sequence[str] = ()
    films: Mapping[tuple[str, str], Recording] | None = None  # by player and session
    frames: int = FRAMES

    @classmethod
    def of(
        cls,
        source: Log,
        patterns: Sequence[str],
        events: Sequence[str] = (),
        video: VideoOptions | None = None,
        frames: int = FRAMES,
    ) -> Lab:
        """With `video` the student reads pixels, and by default every column is privileged."""
        source = replace(source, sessions=tuple(labelled(source)))
        privileged = privileged_names(source.features, patterns)
        if video is None:
            return cls(source, privileged, events)
        ids = [(session.player, session.name) for session in source.sessions]
        films = dict(zip(ids, recordings(source.sessions, video), strict=True))
        return cls(source, privileged or source.features, events, films, frames)

    @property
    def players(self) -> list[str]:
        return sorted({session.player for session in self.source.sessions})

    def split(self, seed: int, window: float, label_delay: float) -> Views:
        """As `build` splits any log."""
        return self.views(split_players(self.players, seed), window, label_delay)

    def views(self, groups: Sequence[set[str]], window: float, label_delay: float) -> Views:
        """`groups` are the players to train on, to choose with and to test on."""

        def parts(source: Log) -> list[list[Session]]:
            return [[s for s in source.sessions if s.player in group] for group in groups]

        def data(source: Log) -> Data:
            return framed(source, parts(source), self.events, window, label_delay)

        if self.films is not None:
            return self._filmed(data(self._taught_by()), parts(self.source))
        seen, whole = separate(self.source, self.privileged)
        student = data(seen)
        with unannounced():
            teacher = data(whole)
        shared = map(same_moments, teacher.parts.values(), student.parts.values())
        student = replace(student, left_out=student.left_out | teacher.left_out)
        return Views(student, with_parts(teacher, list(shared)), self.privileged, parts(whole))

    def _taught_by(self) -> Log:
        """The privileged columns, and a constant, so that only a gap in the log ends a window."""
        source = self.source
        kept = [index for index, name in enumerate(source.features) if name in self.privileged]
        sessions = (
            replace(s, rows=np.pad(s.rows[:, kept], [(0, 0), (0, 1)])) for s in source.sessions
        )
        return replace(source, sessions=tuple(sessions), features=(*self.privileged, ""))

    def _filmed(self, teacher: Data, sessions: Sequence[Sequence[Session]]) -> Views:
        """The windows that the videos cover. Frames tick at the base rate, however slow the log."""
        from ..pixels.footage import Footage

        assert self.films is not None
        ratio = round(teacher.framing.tick_seconds / BASE_TICK_SECONDS)
        length = teacher.framing.window_ticks * ratio
        if self.frames > length:
            raise InputError(
                f"a window of {length * BASE_TICK_SECONDS:g} s holds {length} frame(s), not "
                f"{self.frames}; lower --frames-per-window, or lengthen --window"
            )
        filmed, covered = [], []
        for samples, own in zip(teacher.parts.values(), sessions, strict=True):
            films = [self.films[session.player, session.name] for session in own]
            first, count = np.array([(f.first, f.ticks) for f in films])[samples.sessions].T
            ticks = np.round(samples.seconds / BASE_TICK_SECONDS).astype(np.int64) + ratio - 1
            footage, ends = Footage(films), ticks - first
            clips = footage.clips(ends + footage.starts[samples.sessions], length, self.frames)
            filmed.append(replace(samples, windows=clips, seconds=ticks * BASE_TICK_SECONDS))
            covered.append(np.flatnonzero((ends >= length - 1) & (ends < count)))
            if len(covered[-1]) < 2:
                raise InputError(
                    f"the videos of {own[0].player!r} and the others in that split cover no "
                    "labelled window; check --video-offset and --window"
                )
        student = replace(
            with_parts(teacher, filmed),
            framing=Framing((), (), (), BASE_TICK_SECONDS, length),
            left_out=dict.fromkeys(self.source.features, "the model reads pixels")
            | dict.fromkeys(self.privileged, "privileged")
            | teacher.left_out,
            scaled_by_session=False,
        )
        return Views(student, teacher, self.privileged, sessions).take(covered)


@contextmanager
def unannounced() -> Iterator[None]:
    """For framing the same sessions again, which would repeat every warning."""
    logger = logging.getLogger(__name__.partition(".")[0])
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def same_moments(samples: Samples, like: Samples) -> Samples:
    """Where only a sensor was running, a teacher has windows that its student lacks."""

    def moments(of: Samples) -> Ints:
        ticks: Ints = np.round(of.seconds / BASE_TICK_SECONDS).astype(np.int64)
        return ticks + of.sessions.astype(np.int64) * 2**40

    return samples.take(np.searchsorted(moments(samples), moments(like)))
