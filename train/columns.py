"""What a column's name says about its role."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "days": 86400.0}

_USUAL_NAMES = {
    "player": ("player", "[control]player_id", "player_id"),
    "session": ("session", "[control]session_id", "session_id"),
    "time": ("time", "[control]time_stamp", "time_stamp", "timestamp"),
    "label": ("arousal", "[output]arousal"),
}


@dataclass(frozen=True)
class LogOptions:
    """How to read a log. A role left as None is found by its usual names."""

    player: str | None = None
    session: str | None = None
    time: str | None = None
    label: str | None = None
    rate: float | None = None
    time_unit: str | None = None
    game: str | None = None
    ignore: tuple[str, ...] = ()
    events: tuple[str, ...] = ()

    def names_for(self, role: str) -> tuple[str, ...]:
        given: str | None = getattr(self, role)
        return (given,) if given else _USUAL_NAMES[role]


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def key(name: str) -> str:
    """The same for every way that a name may be typed or saved."""
    return tidy(name).casefold()


def find(header: Sequence[str], names: Iterable[str]) -> str | None:
    """The column with the first of these names. An exact spelling wins over a loose one."""
    for name in names:
        if name in header:
            return name
        for column in header:
            if key(column) == key(name):
                return column
    return None


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern fits. Only * and ? are special, since AGAIN's names hold brackets."""
    return any(fnmatchcase(key(name), key(pattern).replace("[", "[[]")) for pattern in patterns)


def output_name(label: str) -> str:
    return key(label).removeprefix("[output]")


def _words(name: str) -> str:
    """'meanArousal_2' -> ' mean arousal 2 '"""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)", " ", tidy(name))
    return " " + " ".join(re.findall(r"[^\W_]+", spaced.casefold())) + " "


def why_not_a_feature(name: str, label: str | None, options: LogOptions) -> str | None:
    """The reason that a column with no role is left out, if its name gives one."""
    if matches(name, options.ignore):
        return "ignored"
    if key(name).startswith(("[control]", "[string]", "[output]")):
        return f"an AGAIN {key(name).partition(']')[0]}] column"
    if label:
        output, joined = _words(output_name(label)), _words(name).replace(" ", "")
        long_enough_to_be_no_accident = len(output.strip()) >= 6
        if output in _words(name) or (
            long_enough_to_be_no_accident and output.replace(" ", "") in joined
        ):
            return "named after the label"
    usual = (*_USUAL_NAMES["player"], *_USUAL_NAMES["session"], *_USUAL_NAMES["time"])
    if key(name) in (*usual, "id", "index", "unnamed: 0", "__index_level_0__"):
        return "an id, a row number or a clock"
    return None
