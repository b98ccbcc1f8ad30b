"""One CSV or Parquet file as named columns, read by DuckDB."""

from __future__ import annotations

import glob
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from ..edge.arrays import Floats, Ints
from ..edge.errors import InputError
from . import cells
from .columns import key, tidy
from .datasets import PARQUET

log = logging.getLogger(__name__)

_TITLE_ROWS = 50  # how far down the header may be
_DIALECT = "header=false, null_padding=true, strict_mode=false, comment=''"
_DATA, _EMPTY, _SHORT, _LONG = range(4)


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, UnicodeError) as error:
        cause = str(error).splitlines()[0]
        if re.search("unicode|utf-?8", str(error), re.IGNORECASE):
            cause = "it is not UTF-8 text"
        raise InputError(
            f"{path} can't be read ({cause}); save it as UTF-8 CSV, or as Parquet"
        ) from error


@dataclass(frozen=True)
class Columns:
    """Columns of one file, over its data rows."""

    ids: dict[str, tuple[list[str], Ints]]  # the distinct texts, and each row's index into them
    numbers: dict[str, Floats]  # float64, NaN where missing
    text: dict[str, str]  # columns that hold no numbers, and a message for whoever needs them
    dated: bool  # the time column held dates or clock times, so it is in seconds


class Table:
    def __init__(
        self, connection: duckdb.DuckDBPyConnection, path: Path, expected: Iterable[str]
    ) -> None:
        """Open a file. Its header is the row that holds the most `expected` names."""
        self.path, self._connection = path, connection
        self._parameters: dict[str, Any] = {"path": glob.escape(str(path.absolute()))}
        self._first_row = 0
        self._rows: Ints | slice = slice(None)
        self._numeric: set[int] = set()  # columns that the file itself types as numbers
        with _reading(path):
            parquet = path.suffix.lower() in PARQUET
            names = self._open_parquet() if parquet else self._open_csv(set(map(key, expected)))
        # AGAIN has two columns whose names differ only in the spaces around them.
        alike = Counter(map(key, names))
        names = [name if alike[key(name)] > 1 else tidy(name) for name in names]
        self.header = [name for name in names if name.strip()]
        self._index = {name: index for index, name in enumerate(names)}
        for name, count in Counter(self.header).items():
            if count > 1:
                raise InputError(f"{path} has {count} columns named {name!r}; rename one")

    def _open_parquet(self) -> list[str]:
        described = self._run("DESCRIBE FROM read_parquet($path)").fetchall()
        aliases = ", ".join(f"c{index}" for index in range(len(described)))
        self._source = f"read_parquet($path) AS source({aliases})"
        self._shape = str(_DATA)
        self._numeric = {
            index
            for index, (_, kind, *_) in enumerate(described)
            if re.fullmatch(r"U?[A-Z]*INT(EGER)?|FLOAT|DOUBLE|BOOLEAN|DECIMAL\(.*\)", kind)
        }
        return [row[0] for row in described]

    def _open_csv(self, expected: set[str]) -> list[str]:
        ((separator, quote, count),) = self._run(
            f"SELECT Delimiter, Quote, len(Columns) FROM sniff_csv($path, {_DIALECT}, "
            "all_varchar=true, sample_size=2048)"
        ).fetchall()
        self._parameters |= {"separator": separator, "parallel": quote != '"'}
        columns = [f"c{index}" for index in range(count + 1)]  # the last catches an overflow
        # Nothing is read as NULL, so NULL means that the row ended early.
        self._source = (
            f"read_csv($path, {_DIALECT}, auto_detect=false, delim=$separator, quote='\"', "
            "escape='\"', nullstr=chr(1), parallel=$parallel, hive_partitioning=false, "
            f"columns={dict.fromkeys(columns, 'VARCHAR')})"
        )
        top = self._run(f"FROM {self._source} LIMIT {_TITLE_ROWS}").fetchall()
        rows = [[cell for cell in row if cell is not None] for row in top]
        rows_named = [[key(cell) for cell in row if cell.strip()] for row in rows]
        if not any(rows_named):
            raise InputError(f"{self.path} is empty; export the log again")
        ranks = [(len(expected.intersection(row)), len(row)) for row in rows_named]
        self._first_row = ranks.index(max(ranks)) + 1
        names = rows[self._first_row - 1]
        last_named = max(index for index, name in enumerate(names) if name.strip())
        self._shape = (
            f"CASE WHEN trim(c0) = '' AND trim(concat({', '.join(columns)})) = '' THEN {_EMPTY} "
            f"WHEN c{last_named} IS NULL THEN {_SHORT} "
            f"WHEN trim(concat('', {', '.join(columns[len(names) :])})) <> '' THEN {_LONG} "
            f"ELSE {_DATA} END"
        )
        return names

    def _run(self, query: str) -> duckdb.DuckDBPyConnection:
        return self._connection.execute(query, self._parameters)

    def _fetch(self, expressions: Sequence[str]) -> list[Any]:
        selected = ", ".join(f"{sql} AS e{index}" for index, sql in enumerate(expressions))
        with _reading(self.path):
            columns = self._run(f"SELECT {selected} FROM {self._source}").fetchnumpy()
        return [np.ma.asarray(column)[self._rows] for column in columns.values()]

    def _text(self, name: str) -> str:
        return f"coalesce(trim(c{self._index[name]}::VARCHAR), '')"

    def _number(self, name: str) -> str:
        index = self._index[name]
        if index in self._numeric:
            return f"coalesce(c{index}::DOUBLE, 'nan')"
        return cells.number(f"c{index}::VARCHAR")

    def read(
        self, ids: Sequence[str], needed: Sequence[str], optional: Sequence[str], time: str | None
    ) -> Columns:
        """Read ids and numbers. An `optional` column may turn out to be text, and `time` dates."""
        numbers = [*needed, *optional]
        self._rows = slice(None)
        shape, *fetched = self._fetch(
            [self._shape, *map(self._text, ids), *map(self._number, numbers)]
        )
        self._rows = self._data_rows(shape.data)
        fetched = [column[self._rows] for column in fetched]
        found = dict(zip(numbers, fetched[len(ids) :], strict=True))

        dated = False
        if time and np.ma.is_masked(found[time]):
            dates = cells.best_dates(self._fetch(cells.dates(self._text(time))))
            if dated := dates.count() > found[time].count():
                found[time] = dates
        self._read_commas(found, skip=time if dated else None)

        text = {}
        for name in [name for name in numbers if np.ma.is_masked(found[name])]:
            column = found.pop(name)
            bad = np.ma.getmaskarray(column)
            row = int(bad.argmax())
            text[name] = self._complaint(name, row, "time" if name == time else "number")
            if name in needed or np.isfinite(column.compressed()).sum() > bad.sum():
                also = "" if name in needed else ", or name the column in --ignore"
                raise InputError(text[name] + also)
        return Columns(
            {name: _encode(column.data) for name, column in zip(ids, fetched, strict=False)},
            {name: column.data for name, column in found.items()},
            text,
            dated,
        )

    def _data_rows(self, shape: Ints) -> Ints | slice:
        rows = np.flatnonzero(shape[self._first_row :] != _EMPTY) + self._first_row
        if len(rows) > 1 and shape[rows[-1]] == _SHORT:
            log.warning("%s: the last row is cut short, and is left out", self.path)
            rows = rows[:-1]
        if not len(rows):
            raise InputError(f"{self.path} has a header and no rows; export the log again")
        if shape[rows].any():
            row = int((shape[rows] != _DATA).argmax())
            amount = "fewer" if shape[rows[row]] == _SHORT else "more"
            raise InputError(
                f"{self.path}: data row {row + 1} has {amount} cells than the header; "
                "mend it, and put quotes round any value that holds the separator"
            )
        return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows

    def _read_commas(self, found: dict[str, Any], skip: str | None) -> None:
        """Read the columns again where some cell is no plain number: it may be 12,5 or 1,234.5."""
        names = [name for name in found if name != skip and self._index[name] not in self._numeric]
        if not any(np.ma.is_masked(found[name]) for name in names):
            return
        readings = self._fetch([sql for name in names for sql in cells.grouped(self._text(name))])
        pairs = dict(zip(names, zip(readings[::2], readings[1::2], strict=True), strict=True))
        # A column that can be read in only one way speaks for those that can be read in both.
        leaning = {name: np.sign(b.count() - a.count()) for name, (a, b) in pairs.items()}
        votes = {
            lean
            for name, lean in leaning.items()
            if lean and not np.ma.is_masked(pairs[name][int(lean > 0)])
        }
        for name, (point, comma) in pairs.items():
            lean = leaning[name] or (next(iter(votes)) if len(votes) == 1 else 0)
            differ = np.ma.filled(np.abs(point - comma) > 0, False)
            if not lean and differ.any() and np.ma.is_masked(found[name]):
                row = int((differ & np.ma.getmaskarray(found[name])).argmax())
                raise InputError(
                    f"{self._cell(name, row)}, and its comma could mark thousands or decimals; "
                    "save the numbers with a decimal point and no thousands separator"
                )
            found[name] = comma if lean > 0 else point

    def _cell(self, name: str, row: int) -> str:
        value = self._fetch([self._text(name)])[0][row]
        return f"{self.path}: data row {row + 1} has {value[:40]!r} in column {name!r}"

    def _complaint(self, name: str, row: int, kind: str) -> str:
        return f"{self._cell(name, row)}, which is not a {kind}; correct the cell"


def _encode(texts: Any) -> tuple[list[str], Ints]:
    """Ids come in long runs, so only the first of each run is looked up."""
    starts = np.flatnonzero(np.append(True, texts[1:] != texts[:-1]))
    seen: dict[str, int] = {}
    codes = [seen.setdefault(tidy(text), len(seen)) for text in texts[starts]]
    return list(seen), np.repeat(codes, np.diff(starts, append=len(texts)))
