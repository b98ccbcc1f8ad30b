"""This module reads the player and the session from a file's path."""

import re
from pathlib import Path
from urllib.parse import unquote

from ...edge import InputError
from .columns import LogOptions, find, is_path_pattern, tidy

_FIELDS = {
    "{player}": "(?P<player>[^/]+)",  # greedy: in ana_maria_2, the session is 2
    "{session}": "(?P<session>[^/]+?)",
    "*": "[^/]*",
    "?": "[^/]",
}


def _without_suffixes(path: str) -> str:
    return re.sub(r"(\.[a-z]{2,7})?(\.gz)?$", "", path, count=1, flags=re.IGNORECASE)


def ids_in(path: Path, options: LogOptions) -> dict[str, str]:
    """Find the ids in a path, by a pattern given as --player and by folders such as player=ana."""
    spelled = _without_suffixes(path.absolute().as_posix())
    marked = dict(part.split("=", 1) for part in spelled.split("/") if "=" in part)
    ids = {
        role: unquote(marked[name])
        for role in ("player", "session")
        if (name := find(list(marked), options.names_for(role)))
    }
    if (given := options.player) and is_path_pattern(given):
        pattern = _without_suffixes(given.replace("\\", "/"))
        pieces = re.split(r"(\{player\}|\{session\}|\*|\?)", pattern)
        if pieces.count("{player}") != 1 or pieces.count("{session}") > 1:
            raise InputError(f"--player {given!r} must hold {{player}}, and each name once")
        regex = "".join(_FIELDS.get(piece) or re.escape(piece) for piece in pieces)
        if found := re.search(f"(?:^|/){regex}$", spelled, re.IGNORECASE):
            ids |= found.groupdict()
    return {role: tidy(text) for role, text in ids.items()}


def patterns_to_try(path: Path) -> str:
    """Suggest --player patterns for a file with no player column, and whom each would name."""
    patterns = ("{player}/{session}", "{player}_{session}", "{player}")
    named = {pattern: ids_in(path, LogOptions(player=pattern)) for pattern in patterns}
    players = {pattern: ids["player"] for pattern, ids in named.items() if ids}
    return ", ".join(f"--player '{pattern}' for {name!r}" for pattern, name in players.items())
