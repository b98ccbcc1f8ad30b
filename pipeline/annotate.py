"""The `annotate` command writes a page in which a player labels the video of their session."""

import base64
import hashlib
import json
import logging
import math
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..edge import InputError
from ..edge.errors import require

log = logging.getLogger(__name__)

EMBED_BYTES = 300_000_000  # a browser is slow to open a larger page, and may run out of memory
_TEMPLATE = Path(__file__).parent / "templates" / "annotate.html"
_MARK = b'<meta name="generator" content="affectedge annotate">'
_PIECE_BYTES = 3 << 20

StrPath = str | os.PathLike[str]


def annotate(
    video: StrPath,
    out: StrPath | None = None,
    log_file: StrPath | None = None,
    player: str | None = None,
    session: str | None = None,
    offset: float | None = None,
    link: bool = False,
) -> Path:
    """Write the page, by default beside the video, and return its path.

    `offset` is the log's time at the video's first frame. What is not given comes from `log_file`,
    by default the CSV file that is named like the video. The rest is asked for in the page.
    """
    video = Path(video)
    page = Path(out) if out else video.with_suffix(".html")
    kind = _mime_type(video)
    if offset is not None and not math.isfinite(offset):
        raise InputError(f"--offset takes a time in seconds, not {offset}")
    if page.exists() and not (page.is_file() and _MARK in _first_bytes(page)):
        raise InputError(f"{page} exists and is not an annotation page; name another with --out")
    default_log = video.with_suffix(".csv")
    if log_file is None and None in (player, session, offset) and default_log.is_file():
        log_file = default_log
    if log_file:
        player, session, first = _find_session(Path(log_file), player, session)
        offset = first if offset is None else offset
    if not link and video.stat().st_size > EMBED_BYTES:
        log.warning("%s is too large to embed, so the page links to it; keep them together", video)
        link = True

    settings = {"name": video.stem, "kind": kind, "player": player, "session": session}
    relative = quote(Path(os.path.relpath(video, page.parent)).as_posix())
    settings_and_link = {**settings, "offset": offset, "link": relative if link else None}
    page.parent.mkdir(parents=True, exist_ok=True)
    unfinished = page.with_name(f".{page.name}.{os.getpid()}.partial")
    try:
        with unfinished.open("wb") as file:
            file.writelines(_page_chunks(video, settings_and_link))
        unfinished.replace(page)
    finally:
        unfinished.unlink(missing_ok=True)
    return page


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def _mime_type(video: Path) -> str:
    start = _first_bytes(video)
    if start.startswith(b"\x1a\x45\xdf\xa3"):
        return "video/webm"
    if start[4:8] == b"ftyp":
        return "video/mp4"
    raise InputError(
        f"{video} is neither WebM nor MP4, which are what browsers play; convert it, such as with "
        "`ffmpeg -i VIDEO session.webm`"
    )


def _find_session(path: Path, player: str | None, session: str | None) -> tuple[str, str, float]:
    """Return the player, the session's name, and the time of its first row."""
    require("logs")
    from ..train.logs.columns import LogOptions
    from ..train.logs.reader import read_log

    read = read_log([path], LogOptions(), need_label=False)
    found = [s for s in read.sessions if player in (None, s.player) and session in (None, s.name)]
    if len(found) != 1:
        some = ", ".join(f"{each.player!r} {each.name!r}" for each in found[:4])
        problem = f"{len(found)} sessions ({some})" if found else "no such session"
        raise InputError(f"{path} has {problem}; name one of its own with --player and --session")
    name = found[0].name if "session" in read.roles else ""  # else it is only the reader's count
    return found[0].player, name, float(found[0].times[0])


def _page_chunks(video: Path, settings: dict[str, Any]) -> Iterator[bytes]:
    """Yield the page's bytes. The video is split up, because browsers limit a string's length."""
    before, after = _TEMPLATE.read_bytes().split(b"<!-- data -->")
    yield before
    digest = hashlib.sha256()
    with video.open("rb") as file:
        for piece in iter(partial(file.read, _PIECE_BYTES), b""):
            digest.update(piece)
            if not settings["link"]:
                encoded = base64.b64encode(piece)
                yield b'<script type="text/plain" class="piece">%s</script>\n' % encoded
    text = json.dumps({**settings, "hash": digest.hexdigest()}).replace("<", "\\u003c")
    yield b'<script type="application/json" id="settings">%s</script>' % text.encode()
    yield after
