"""This module parses columns of cells as numbers, times or text."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...edge import Bools, Floats, Ints
from .columns import tidy

_MISSING = ("", "-", "na", "n/a", "#n/a", "null", "none", "nan", "-nan", "-nan(ind)", "<na>")
_ERRORS = ("#div/0!", "#num!", "#value!", "#ref!")
_WORDS = {
    **dict.fromkeys((*_MISSING, *_ERRORS), np.nan),
    **dict.fromkeys(("inf", "+inf", "infinity", "∞"), np.inf),
    **dict.fromkeys(("-inf", "-infinity", "-∞"), -np.inf),
    **dict.fromkeys(("true", "yes"), 1.0),
    **dict.fromkeys(("false", "no"), 0.0),
}
_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%n", "%H:%M", "%I:%M:%S %p", "%I:%M:%S.%n %p", "%I:%M %p")
_DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d.%m.%y", "%d.%m.%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y")
_MONTH_NAMED = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y")
_SPACES = "\u00a0\u202f '"
_TO_DOUBLE = pc.CastOptions.unsafe(pa.float64())


class Reading(NamedTuple):
    values: Floats  # float64, NaN where missing or unreadable
    unreadable: Bools | None = None  # None if every cell was read


class AmbiguousComma(Exception):
    """Nothing says what the comma of a cell such as 1,234 means. `args` is its column and row."""


def as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        return pc.if_else(column.is_valid(), "[...]", "")
    is_binary = column.type in (pa.binary(), pa.large_binary())
    if is_binary or pa.types.is_fixed_size_binary(column.type):
        cells = (cell or b"" for cell in column.to_pylist())
        return pa.array([cell.decode(errors="backslashreplace") for cell in cells], pa.string())
    return pc.fill_null(column.cast(pa.string()), "")


def distinct(column: pa.Array) -> tuple[pa.Array, Ints]:
    """Return the distinct texts of a column, and each row's index into them."""
    encoded = as_text(column).dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def observation(text: str) -> str:
    """Normalise a state's spelling: Bored becomes bored, and 1.0 and TRUE become 1."""
    word = tidy(text).casefold()
    if word == "none":  # as likely a state as a missing value
        return word
    try:
        number = _WORDS[word] if word in _WORDS else float(word)
    except ValueError:
        return word
    return "" if np.isnan(number) else repr(number + 0.0).removesuffix(".0")


def _cast(column: pa.Array, decimal_comma: bool) -> Floats | None:
    """Return the column as numbers if Arrow can cast it, and else None."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if decimal_comma and column.type == pa.string():
            if pc.any(pc.match_substring(column, ".")).as_py():
                return None
            column = pc.replace_substring(column, ",", ".")
        values: Floats = pc.call_function("cast", [column], _TO_DOUBLE).to_numpy(False)
        return values
    return None


def _parse_both_ways(column: pa.Array) -> list[Reading]:
    """Parse the cells twice: with a decimal point, and with a decimal comma."""
    texts, rows = distinct(column)
    texts = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(texts)), "\u2212", "-")
    word = pc.index_in(texts, pa.array(_WORDS))
    words = pa.array(_WORDS.values(), pa.float64()).take(word)
    readings = []
    for decimal, thousands in (".,", ",."):
        marks = f"[{thousands}{_SPACES}]"
        whole = rf"(\d+|[1-9]\d?\d?({marks}\d\d\d)+)"
        number = rf"^[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?$"
        fits = pc.match_substring_regex(texts, number)
        digits = pc.replace_substring_regex(pc.if_else(fits, texts, None), rf"^\+|{marks}", "")
        numbers = pc.coalesce(pc.replace_substring(digits, ",", ".").cast(pa.float64()), words)
        values, unreadable = numbers.to_numpy(False), numbers.is_null().to_numpy(False)
        readings.append(Reading(values[rows], unreadable[rows]))
    return readings


def _failures(reading: Reading) -> int:
    return 0 if reading.unreadable is None else int(reading.unreadable.sum())


class NumberParser:
    """A NumberParser reads one file's batches, and learns whether 12,5 and 1,234.5 are numbers."""

    def __init__(self) -> None:
        self._comma: dict[str, bool] = {}  # for the columns that can be read in only one way
        self._uncastable: set[str] = set()  # Arrow is slow to refuse a column, so it is asked once

    def read(self, columns: Mapping[str, pa.Array]) -> dict[str, Reading]:
        found, both = {}, {}
        for name, column in columns.items():
            comma = self._comma.get(name, False)
            if name not in self._uncastable and (values := _cast(column, comma)) is not None:
                found[name] = Reading(values)
            else:
                both[name] = self._learn(name, column)
        if any(self._comma.values()):  # then 1.234 may be over a thousand
            for name in found.keys() - self._comma.keys():
                if columns[name].type == pa.string() and _cast(columns[name], True) is None:
                    both[name] = self._learn(name, columns[name])
        votes = set(self._comma.values())
        for name, (point, with_comma) in both.items():
            if name not in self._comma and len(votes) != 1 and name not in found:
                differ = np.abs(np.nan_to_num(point.values) - np.nan_to_num(with_comma.values)) > 0
                differ &= pc.match_substring(as_text(columns[name]), ",").to_numpy(False)
                if differ.any() and _failures(point) == _failures(with_comma) == 0:
                    raise AmbiguousComma(name, int(differ.argmax()))
            fewer = _failures(with_comma) < _failures(point)
            chosen = with_comma if self._comma.get(name, fewer or votes == {True}) else point
            found[name] = chosen if _failures(chosen) else Reading(chosen.values)
        return found

    def _learn(self, name: str, column: pa.Array) -> list[Reading]:
        point, comma = readings = _parse_both_ways(column)
        if (_failures(point) == 0) != (_failures(comma) == 0):
            self._comma.setdefault(name, _failures(comma) == 0)
        if not self._comma.get(name):
            self._uncastable.add(name)
        return readings


def dates(connection: duckdb.DuckDBPyConnection, column: pa.Array) -> Reading:
    """Parse dates or durations into seconds, in the format that fits the most cells.

    Day first and month first give the same time within a session, unless it runs past midnight.
    Then the right one is the one that keeps the rows together.
    """
    if pa.types.is_duration(column.type):
        return Reading(column.cast(pa.duration("ns")).cast(pa.int64()).to_numpy(False) / 1e9)

    def spelled(days: Sequence[str]) -> str:
        formats = ", ".join(f"'{day} {clock}'" for day in days for clock in _CLOCKS)
        return f"epoch(try_strptime(cell, [{formats}])::TIMESTAMP)"

    texts = pc.utf8_trim_whitespace(as_text(column))
    blank = pc.is_in(pc.utf8_lower(texts), pa.array(_MISSING)).to_numpy(False)
    cells = connection.from_arrow(pa.table({"cell": texts}))
    standard = (
        r"CASE WHEN regexp_matches(cell, '^\d{4}\D') THEN epoch(try_cast(cell AS TIMESTAMPTZ)) END",
        "CASE WHEN regexp_matches(cell, ':.*:') THEN epoch(try_cast(cell AS INTERVAL)) END",
    )
    readings: list[Reading] = []
    for ways in (standard, tuple(map(spelled, (_DAY_FIRST, _MONTH_FIRST, _MONTH_NAMED)))):
        selected = ", ".join(f"{way} AS e{index}" for index, way in enumerate(ways))
        fetched: Mapping[str, Any] = cells.project(selected).fetchnumpy()
        for seconds in fetched.values():
            values, failed = np.ma.filled(seconds, np.nan), np.ma.getmaskarray(seconds) & ~blank
            readings.append(Reading(values, failed if failed.any() else None))
        if min(map(_failures, readings)) == 0:
            break
    return min(readings, key=lambda r: (_failures(r), -(np.diff(np.sort(r.values)) < 3600).sum()))


def seconds(
    connection: duckdb.DuckDBPyConnection, numbers: NumberParser, name: str, column: pa.Array
) -> tuple[Reading, bool]:
    """Parse a time column, and say whether it held dates or clock times rather than numbers."""
    if pa.types.is_temporal(column.type):
        return dates(connection, column), True
    plain = numbers.read({name: column})[name]
    if plain.unreadable is None:
        return plain, False
    dated = dates(connection, column)
    return (dated, True) if _failures(dated) < _failures(plain) else (plain, False)
