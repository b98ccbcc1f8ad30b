"""This module recognises the files and the games of the official AGAIN data set."""

from collections.abc import Sequence

from .columns import find, key

VALIDITY = ("validity", "[control]validity")  # 0 on the rows of an annotation that was restarted

_GAMES = {
    "tiny": "tinycars",
    "apex": "apexspeed",
    "fps": "heist!",
    "heist": "heist!",
    "gallery": "shootout",
    "gun": "run'n'gun",
    "platform": "pirates!",
    "pirates": "pirates!",
}


def game_key(name: str) -> str:
    """Return one key for a game, given either its title or its short name."""
    return _GAMES.get(key(name), key(name))


def is_clean_data(header: Sequence[str]) -> bool:
    """Recognise the clean file, whose features are scaled over whole sessions."""
    return bool(find(header, ["[control]time_index"]))


def is_raw_data(header: Sequence[str]) -> bool:
    return bool(find(header, ["[control]engine_tick"])) and not is_clean_data(header)


def is_annotation(header: Sequence[str]) -> bool:
    """Recognise the annotation file. Its times are ms of a video that starts with the session."""
    return bool(find(header, ["[control]video_name", "video_name"]) and find(header, VALIDITY))
