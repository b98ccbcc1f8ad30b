"""This module pairs each session with its recording, and checks that their lengths agree."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from ...edge import InputError
from ...edge.errors import require
from ..data.windows import row_interval
from ..logs.again import game_key
from ..logs.columns import key
from ..logs.sessions import Session, listed

if TYPE_CHECKING:
    from .footage import Recording

log = logging.getLogger(__name__)

SUFFIXES = (".webm", ".mp4", ".mkv", ".mov")
SLACK_SECONDS = 1.0
_AGAIN_OVERRUN = 4.0  # seconds: its recordings start with the log, and stop about three after it
_RECORDER_LETTERS = 25  # of a player or a session, in the name of a Recorder's file
_MOST_NAMED = 10


@dataclass(frozen=True)
class VideoOptions:
    folder: Path
    offset: float = 0.0  # seconds from a video's start to its log's first row
    slack: float | None = None  # seconds by which their lengths may differ
    game: str | None = None


def _slug(text: str) -> str:
    return re.sub(r"[^\w-]", "_", key(text))


def _names(video: Path, game: str | None) -> Iterator[tuple[str, ...]]:
    """Yield every reading of a file's name: as a plain stem, or as AGAIN's player and session."""
    stem = _slug(video.stem)
    yield from (("stem", stem), ("stem", f"{_slug(video.parent.name)}/{stem}"))
    for a, b in combinations([found.start() for found in re.finditer("_", stem)], 2):
        middle = stem[a + 1 : b]
        if not game or game_key(game) == game_key(middle) or _slug(game) == middle:
            yield "again", stem[:a], stem[b + 1 :]


def _videos_in(folder: Path) -> list[Path]:
    videos = sorted(v for v in folder.rglob("*") if v.suffix.lower() in SUFFIXES and v.is_file())
    return [v for v in videos if not any(p.startswith(".") for p in v.relative_to(folder).parts)]


def named(paths: Sequence[str]) -> list[Path]:
    """Return the videos that these files and folders are, or hold."""
    found = []
    for path in map(Path, paths or [os.devnull]):
        is_video = path.is_file() and path.suffix.lower() in SUFFIXES
        if not (own := [path] if is_video else _videos_in(path)):
            where = f"at {path}" if paths else "named"
            raise InputError(
                f"this model reads pixels, and there is no video {where}; "
                "name WebM or MP4 files, or logs with --video DIR"
            )
        found += own
    return list(dict.fromkeys(found))


def pair(sessions: Sequence[Session], options: VideoOptions) -> list[tuple[Path, bool]]:
    """Find each session's video, and say whether it is named as AGAIN's are."""
    folder = options.folder
    if not folder.is_dir():
        raise InputError(f"--video takes a folder of recordings, and {folder} is not one")
    by_name = defaultdict(list)
    for video in _videos_in(folder):
        for name in _names(video, options.game):
            by_name[name].append(video)

    players, names = Counter(s.player for s in sessions), Counter(s.name for s in sessions)
    pairs, missing, owners = [], [], dict[Path, Session]()
    for session in sessions:
        player, own = _slug(session.player), _slug(session.name)
        stems = [f"{player}{between}{own}" for between in "_-/"]
        stems.append(f"{player[:_RECORDER_LETTERS]}_{own[:_RECORDER_LETTERS]}")
        tries: list[tuple[str, ...]] = [*(("stem", s) for s in stems), ("again", player, own)]
        if players[session.player] == 1:
            tries.append(("stem", player))
        if names[session.name] == 1:
            tries.append(("stem", own))
        whose = (session.player, session.name)
        if not (name := next(filter(by_name.__contains__, tries), ())):
            missing.append(whose)
            continue
        video, *others = by_name[name]
        if others:
            fix = "keep one" + (", or choose with --game" if name[0] == "again" else "")
            raise InputError(f"{video} and {others[0]} could both be of {listed([whose])}; {fix}")
        if (owner := owners.setdefault(video, session)) is not session:
            both = listed([(owner.player, owner.name), whose])
            raise InputError(f"{video} could be of any of {both}; give them distinct names")
        pairs.append((video, name[0] == "again"))
    if missing:
        raise InputError(
            f"{folder} has no video of {len(missing)} session(s): {listed(missing)}; name each "
            f"like {'_'.join(map(_slug, missing[0]))}.webm or .mp4, or leave its log out"
        )
    return pairs


def recordings(sessions: Sequence[Session], options: VideoOptions) -> list[Recording]:
    """Decode each session's video. One error names all those that can't be used."""
    require("video")
    from . import footage

    pairs = pair(sessions, options)
    step = row_interval(sessions)
    slack = SLACK_SECONDS + step if options.slack is None else options.slack
    overrunning = []

    def checked(session: Session, paired: tuple[Path, bool]) -> Recording | str:
        video, again = paired
        logged = float(session.times[-1] - session.times[0]) + step
        expected = logged + options.offset
        longest = expected + slack + (_AGAIN_OVERRUN if again and options.slack is None else 0)
        try:
            found = footage.decode(video, options.offset, longest)
        except footage.TooLong as error:
            length = f"over {error.seconds:.1f}"
        except InputError as error:
            return str(error)
        else:
            if expected - slack <= found.seconds <= longest:
                if found.seconds > expected + slack:
                    overrunning.append(video.name)
                return found
            length = f"{found.seconds:.1f}"
        after = f" from {options.offset:g} s in" if options.offset else ""
        whose = listed([(session.player, session.name)])
        return f"{video} lasts {length} s, but the log of {whose} covers {logged:.1f} s{after}"

    log.info("reading %d video(s); scaled frames are kept in %s", len(pairs), footage.folder())
    with footage.decoding(), ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(checked, sessions, pairs))
    if problems := [result for result in results if isinstance(result, str)]:
        unnamed = len(problems) - _MOST_NAMED
        more = [f"{unnamed} more are unusable"] if unnamed > 0 else []
        fix = "replace each, or leave its log out"
        if any(" lasts " in problem for problem in problems):
            fix += ". If a video starts early give --video-offset; if only its end is off, "
            fix += "--video-slack"
        raise InputError("; ".join([*problems[:_MOST_NAMED], *more, fix]))
    if overrunning:
        count, some = len(overrunning), ", ".join(sorted(overrunning)[:_MOST_NAMED])
        how = "run on after their logs, as AGAIN's do, and are read as starting with them"
        log.warning("%d video(s) %s: %s", count, how, some)
    return [result for result in results if not isinstance(result, str)]
