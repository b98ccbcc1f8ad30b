"""This module infers a column's role from its name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "days": 86400.0}

AN_ID = "an id, a row number or a clock"

_COUNTERS = {"frame", "tick", "row", "index", "idx", "sample", "step", "seq", "sequence", "line"}
_UNIT_WORDS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("us", "usec", "micros", "microseconds"), "us"),
    **dict.fromkeys(("ns", "nanos", "nanoseconds"), "ns"),
}
_TIMES_WITH_UNITS = tuple(
    spelling.format(time, unit)
    for time in ("time", "timestamp")
    for unit in _UNIT_WORDS
    for spelling in ("{}_{}", "{} ({})", "{}({})", "{} [{}]")
)
_USUAL_NAMES = {
    "player": ("player", "[control]player_id", "player_id", "participant", "participant_id"),
    "session": ("session", "[control]session_id", "session_id"),
    "time": ("time", "[control]time_stamp", "time_stamp", "timestamp", *_TIMES_WITH_UNITS),
    "label": ("arousal", "[output]arousal", "arousal_value", "[control]arousal_value"),
}
_NO_FEATURES = frozenset(
    (*_USUAL_NAMES["player"], *_USUAL_NAMES["session"], *_USUAL_NAMES["time"])
) | {"index", "unnamed: 0", "__index_level_0__"}


@dataclass(frozen=True)
class LogOptions:
    """LogOptions says how to read a log. A role left as None is found by its usual names."""

    player: str | None = None
    session: str | None = None
    time: str | None = None
    label: str | None = None
    rate: float | None = None
    time_unit: str | None = None
    game: str | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    events: tuple[str, ...] = ()

    def names_for(self, role: str) -> tuple[str, ...]:
        given: str | None = getattr(self, role)
        return (given,) if given and not is_path_pattern(given) else _USUAL_NAMES[role]


def is_path_pattern(option: str) -> bool:
    return "{player}" in option or "{session}" in option


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


@lru_cache(maxsize=1 << 15)
def key(name: str) -> str:
    """Normalise a name, so that its case, Unicode form and outer spaces don't matter."""
    return tidy(name).casefold()


def find_each(header: Sequence[str], names: Iterable[str]) -> list[str | None]:
    """Find each name's column. An exact spelling beats a loose one, and none is used twice."""
    names, exact = list(names), set(header)
    spare = exact.difference(names)
    loose = {key(column): column for column in reversed(header) if column in spare}
    return [name if name in exact else loose.pop(key(name), None) for name in names]


def find(header: Sequence[str], names: Iterable[str]) -> str | None:
    """Return the column of the first of these names that the header has."""
    return next(filter(None, find_each(header, names)), None)


def without_event_mark(name: str) -> str:
    return re.sub(r"(?<=\S)\s*\[event\]\s*$", "", name, flags=re.IGNORECASE)


def unit_in(name: str) -> str | None:
    """Return the unit that a time column's name ends in, as in time_ms or Time (sec)."""
    return _UNIT_WORDS.get("".join(_words(name).split()[-1:]))


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Say whether any glob fits. Only * and ? are special, since AGAIN's names hold brackets."""
    return any(fnmatchcase(key(name), key(pattern).replace("[", "[[]")) for pattern in patterns)


def output_name(label: str) -> str:
    return "arousal" if key(label) in _USUAL_NAMES["label"] else key(label).removeprefix("[output]")


@lru_cache(maxsize=1 << 15)
def _words(name: str) -> str:
    """Split a name into words, so that 'meanArousal_2' becomes ' mean arousal 2 '."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)", " ", tidy(name))
    return " " + " ".join(re.findall(r"[^\W_]+", spaced.casefold())) + " "


def is_a_counter(name: str) -> bool:
    return any(word.removesuffix("s") in _COUNTERS for word in _words(name).split())


def why_not_a_feature(name: str, labels: Iterable[str], options: LogOptions) -> str | None:
    """Return the reason to leave out a column with no role, if its name gives one."""
    if matches(name, options.ignore):
        return "ignored"
    if matches(name, options.keep):
        return None
    if key(name).startswith(("[control]", "[string]", "[output]")):
        return f"an AGAIN {key(name).partition(']')[0]}] column"
    for label in labels:
        output, joined = _words(output_name(label)), _words(name).replace(" ", "")
        distinctive = len(output.strip()) >= 6  # too long to be in another name by accident
        if output in _words(name) or (distinctive and output.replace(" ", "") in joined):
            return "named after the label"
    if key(name) in _USUAL_NAMES["label"]:
        return "another label"
    if key(name) in _NO_FEATURES or _words(name).endswith((" id ", " uid ", " uuid ", " guid ")):
        return AN_ID
    return None
