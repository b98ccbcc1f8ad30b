"""DuckDB expressions that read a text cell. Missing gives NaN, and unreadable gives NULL."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_MISSING = "'', '-', 'na', 'n/a', '#n/a', 'null', 'none', '#div/0!', '#num!', '#value!', '#ref!'"
_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%n", "%H:%M", "%I:%M:%S %p", "%I:%M:%S.%n %p", "%I:%M %p")
_DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d.%m.%y", "%d.%m.%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y")
_MONTH_NAMED = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y")
_SPACES = "\u00a0\u202f '"


def _word(cell: str) -> str:
    word = f"lower(trim({cell}))"
    return (
        f"CASE WHEN {cell} IS NULL OR {cell} = '' OR {word} IN ({_MISSING}) THEN 'nan'::DOUBLE "
        f"WHEN {word} IN ('true', 'yes') THEN 1 WHEN {word} IN ('false', 'no') THEN 0 END"
    )


def number(cell: str) -> str:
    return f"coalesce(try_cast({cell} AS DOUBLE), {_word(cell)})"


def grouped(cell: str) -> tuple[str, str]:
    """The cell as a number with a decimal point, and as one with a decimal comma."""

    def reading(decimal: str, thousands: str) -> str:
        marks = f"[{thousands}{_SPACES}]".replace("'", "''")
        digits = rf"[-+]?(\d*|[1-9]\d?\d?({marks}\d\d\d)+)([{decimal}]\d*)?([eE][-+]?\d+)?"
        plain = f"replace(regexp_replace({cell}, '{marks}', '', 'g'), '{decimal}', '.')"
        return (
            f"CASE WHEN NOT regexp_matches({cell}, '[.,{_SPACES[:-1]}'']') THEN {number(cell)} "
            f"WHEN regexp_full_match({cell}, '{digits}') THEN try_cast({plain} AS DOUBLE) END"
        )

    return reading(".", ","), reading(",", ".")


def dates(cell: str) -> list[str]:
    """The cell in seconds, under each way of writing a date or a duration."""

    def spelled(days: Sequence[str]) -> str:
        formats = ", ".join(f"'{day} {clock}'" for day in days for clock in _CLOCKS)
        return f"try_strptime({cell}, [{formats}])::TIMESTAMP"

    readings = (
        rf"CASE WHEN regexp_matches({cell}, '^\d{{4}}\D') THEN try_cast({cell} AS TIMESTAMPTZ) END",
        f"CASE WHEN regexp_matches({cell}, ':.*:') THEN try_cast({cell} AS INTERVAL) END",
        *map(spelled, (_DAY_FIRST, _MONTH_FIRST, _MONTH_NAMED)),
    )
    return [f"coalesce(epoch({reading}), {_word(cell)})" for reading in readings]


def best_dates(readings: Sequence[Any]) -> Any:
    """The reading that fits most cells.

    Day first and month first give the same time within a session, unless it runs past midnight.
    Then the right one is the one that keeps the rows together.
    """
    return max(readings, key=lambda r: (r.count(), (np.diff(np.sort(r.compressed())) < 3600).sum()))
