"""This module pairs each labelled window of a log with the frames of video that cover it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ...edge import Framing, InputError
from ...edge.arrays import spaced_indices
from ...edge.framing import BASE_TICK_SECONDS as TICK
from ...edge.screen import FRAMES, SIZE
from ..data.windows import frame_split, sessions_of
from ..logs.sessions import Log
from ..privileged.data import PairedData, PairedSplit
from .footage import Footage, Recording
from .videos import VideoOptions, recordings

_MOST_WINDOWS = (math.inf, 1024, 8192)  # to train, validate and test on; each takes milliseconds


@dataclass(frozen=True)
class VideoData(PairedData):
    """In VideoData the student reads the screen. By default every column is privileged."""

    videos: Mapping[tuple[str, str], Recording] = field(default_factory=dict)  # by player, session
    frames: int = FRAMES

    @classmethod
    def with_videos(cls, logged: PairedData, options: VideoOptions, frames: int = FRAMES) -> Self:
        source = logged.source
        ids = [(session.player, session.name) for session in source.sessions]
        videos = dict(zip(ids, recordings(source.sessions, options), strict=True))
        return cls(source, logged.privileged or source.features, logged.events, videos, frames)

    def settings(self) -> object:
        videos = [(video.file.name, video.first) for video in self.videos.values()]
        return super().settings(), videos, self.frames

    def split(self, seed: int, window: float, label_delay: float) -> PairedSplit:
        whole = super().split(seed, window, label_delay)
        return whole.take(
            list(map(spaced_indices, map(len, whole.student.parts.values()), _MOST_WINDOWS))
        )

    def split_into(self, groups: Sequence[set[str]], window: float, delay: float) -> PairedSplit:
        """Keep the windows that the videos cover. Frames always tick at the base rate."""
        columns, sessions = self._teacher_columns(), sessions_of(self.source, groups)
        teacher = frame_split(columns, groups, self.events, window, delay)
        ratio = round(teacher.framing.tick_seconds / TICK)
        length = teacher.framing.window_ticks * ratio
        if self.frames > length:
            raise InputError(
                f"a window of {length * TICK:g} s holds {length} frame(s), not "
                f"{self.frames}; lower --frames-per-window, or lengthen --window"
            )
        parts, covered = [], []
        for samples, own in zip(teacher.parts.values(), sessions, strict=True):
            videos = [self.videos[session.player, session.name] for session in own]
            first, count = np.array([(v.first, v.ticks) for v in videos])[samples.sessions].T
            ticks = np.round(samples.seconds / TICK).astype(np.int64) + ratio - 1
            footage, ends = Footage(videos), ticks - first
            clips = footage.clips(ends + footage.starts[samples.sessions], length, self.frames)
            parts.append(replace(samples, windows=clips, seconds=ticks * TICK))
            covered.append(np.flatnonzero((ends >= length - 1) & (ends < count)))
            if len(covered[-1]) < 2:
                raise InputError(
                    f"the videos of {own[0].player!r} and the others in that split cover no "
                    "labelled window; check --video-offset and --window"
                )
        student = replace(
            teacher.with_parts(parts),
            framing=Framing((), (), (), TICK, length),
            left_out=dict.fromkeys(self.source.features, "the model reads pixels")
            | dict.fromkeys(self.privileged, "privileged")
            | teacher.left_out,
            scaled_by_session=False,
            screen=(self.frames, *SIZE),
        )
        return PairedSplit(student, teacher, self.privileged, sessions).take(covered)

    def _teacher_columns(self) -> Log:
        """Take the privileged columns, and a constant, so that only a gap ends a window."""
        source = self.source
        kept = [index for index, name in enumerate(source.features) if name in self.privileged]
        padding = [(0, 0), (0, 1)]  # one more column
        sessions = (replace(s, rows=np.pad(s.rows[:, kept], padding)) for s in source.sessions)
        return replace(source, sessions=tuple(sessions), features=(*self.privileged, ""))
