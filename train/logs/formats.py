"""This module reads each file format as a header and batches of Arrow columns."""

from __future__ import annotations

import csv
import glob
import io
import json
import logging
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv

from ...edge import InputError
from . import limits
from .columns import key
from .datasets import JSON_LINES, PARQUET, WORKBOOKS
from .workbooks import cell_text, read_sheets

log = logging.getLogger(__name__)

_TITLE_ROWS = 50  # how far down the header may be
_BLOCK_BYTES = 1 << 22
_BATCH_ROWS = 1 << 14
_CUT = re.compile(r"-|-?[\d.]+[eE][+-]?")  # what can only be the start of a number


class NoRows(InputError):
    """A file has no rows, as after an early crash. Among other files, that is no error."""


@contextmanager
def reading(name: object) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, pa.ArrowException, csv.Error, UnicodeError, OSError) as error:
        if isinstance(error, MemoryError | FileNotFoundError | PermissionError):
            raise
        cause = str(error).splitlines()[0]
        if isinstance(error, duckdb.OutOfMemoryException):
            raise MemoryError(cause) from error
        if re.search("unicode|utf-?8", str(error), re.IGNORECASE):
            cause = "it is not UTF-8 text"
        fix = "mend it, or save it as UTF-8 CSV"
        raise InputError(f"{name} can't be read ({cause}); {fix}") from error


class FileTable:
    """A FileTable is one table of a file. Each format has a subclass."""

    def __init__(self, name: str, names: list[str], rows: int) -> None:
        if not any(column.strip() for column in names):
            raise NoRows(f"{name} is empty; export the log again")
        self.name, self.names = name, names
        self.rows = rows  # about; blank lines may count

    def batches(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError


class _Loaded(FileTable):
    def __init__(self, name: str, table: pa.Table) -> None:
        super().__init__(name, table.column_names, len(table))
        self._table = table

    def batches(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        yield from self._table.select(columns).combine_chunks().to_batches(_BATCH_ROWS)


def _flat(table: pa.Table) -> pa.Table:
    """Flatten structs, so that {"position": {"x": 1}} has the column position.x."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


class _Parquet(FileTable):
    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        self._open = partial(pyarrow.parquet.ParquetFile, path, pre_buffer=False)
        with self._open() as file:
            names = _flat(file.schema_arrow.empty_table()).column_names
            super().__init__(str(path), names, file.metadata.num_rows)

    def batches(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        names = [self.names[index] for index in columns]
        with self._open() as file:
            for batch in file.iter_batches(_BATCH_ROWS, columns=names):
                yield from _flat(pa.table(batch)).select(names).to_batches()


class _Lines:
    """This class reads a text file, perhaps compressed, whose last line a crash may have cut."""

    def __init__(self, path: Path) -> None:
        self._path, self._truncated = path, False
        self._open = partial(pa.input_stream, path, "gzip" if path.suffix == ".GZ" else "detect")
        self.count, self.size, self.open_line = 0, 0, b""
        with self._open() as stream:
            while block := stream.read(1 << 20):
                self.size += len(block)
                end = ord("\n" if b"\n" in block else "\r")
                self.count += int(np.count_nonzero(np.frombuffer(block, np.uint8) == end))
                if start := block.rfind(end) + 1:
                    self.open_line = b""
                self.open_line += block[start:]
                limits.check_rows(self.count - _TITLE_ROWS)
                if len(self.open_line) > _BLOCK_BYTES // 2:
                    raise InputError(f"{path} has a line of over 2 MB; write a line for each row")

    def drop_open_line(self) -> None:
        if self.open_line.strip() and not self._truncated:
            log.warning("%s: the last row may be cut short, and is left out", self._path)
            self._truncated = True

    def stream(self) -> pa.NativeFile:
        stream = self._open()
        if not self._truncated:
            return stream
        size = self.size - len(self.open_line)
        if stream.seekable():
            return stream.get_stream(0, size)
        return pa.BufferReader(stream.read(size))


class _Csv(FileTable):
    def __init__(self, path: Path, opener: Opener) -> None:
        self._lines = _Lines(path)
        with io.TextIOWrapper(self._lines.stream(), "utf-8-sig", "replace", "") as text:
            lines = list(islice(text, _TITLE_ROWS))
        if sum(bool(line.strip()) for line in lines) < 2:
            cause = "has a header and no rows" if "".join(lines).strip() else "is empty"
            raise NoRows(f"{path} {cause}; export the log again")
        if "\ufffd" in "".join(lines[:-1]) and "\0" in lines[0]:
            raise UnicodeError("UTF-8")
        self._separator = opener.separator(path, lines)
        reader = csv.reader(lines, delimiter=self._separator)
        top = [(row, reader.line_num) for row in reader]
        index = opener.header_row([row for row, _ in top])
        names, self._skip = top[index]
        if "\ufffd" in "".join(names):
            raise UnicodeError("UTF-8")
        if index == 0:
            opener.separators[lines[0]] = self._separator
        super().__init__(str(path), names, self._lines.count + 1 - self._skip)

        # Either the header or the rows may end in separators that the other lacks.
        first = next((row for row, _ in top[index + 1 :] if "".join(row).strip()), names)
        shared = min(len(names), len(first))
        ragged = "".join([*names[shared:], *first[shared:]]).strip()
        self._width = len(names if ragged else first)
        last = self._lines.open_line.decode(errors="replace")
        cells = next(csv.reader([last], delimiter=self._separator), [])
        if len(cells) < self._width or re.search("[\ufffd\0]", last) or _CUT.fullmatch(cells[-1]):
            self._lines.drop_open_line()

    def batches(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        bad_rows: list[Any] = []

        def on_bad_row(row: Any) -> str:
            if not row.text.replace(self._separator, "").strip() or row.text.startswith("#"):
                return "skip"
            bad_rows.append(row)
            return "error"

        names = [f"c{index}" for index in range(self._width)]
        read = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=_BLOCK_BYTES,
            skip_rows=self._skip - 1,
            skip_rows_after_names=1,
            column_names=names,
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=self._separator, newlines_in_values=True, invalid_row_handler=on_bad_row
        )
        convert = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            include_columns=[names[index] for index in columns],
            null_values=[""],
            strings_can_be_null=True,
        )
        try:
            with self._lines.stream() as stream:
                yield from pyarrow.csv.open_csv(stream, read, parse, convert)
        except pa.ArrowInvalid:
            if not bad_rows:
                raise
            row = bad_rows[0]
            amount = "fewer" if row.actual_columns < self._width else "more"
            raise InputError(
                f"{self.name}: data row {row.number - self._skip} has {amount} cells than the "
                "header; mend it, and put quotes round any value that holds the separator"
            ) from None


class _JsonLines(FileTable):
    """Every value is read as text, as in a CSV file, so a key may change its type or be NaN."""

    def __init__(self, path: Path, connection: duckdb.DuckDBPyConnection) -> None:
        self._lines, self._connection = _Lines(path), connection
        try:
            json.loads(self._lines.open_line)
        except ValueError:
            self._lines.drop_open_line()
        self._shape: dict[str, Any] = {}
        for lines in self._batches_of_lines():
            objects = "json_valid(line) AND starts_with(line, '{')"
            if wrong := lines.filter(f"NOT ({objects})").min("number").fetchall()[0][0]:
                raise InputError(
                    f"{path}: line {wrong} is not a JSON object; write one object on each line"
                )
            ((shape,),) = lines.aggregate("json_group_structure(line::JSON)").fetchall()
            _add_keys(self._shape, json.loads(shape))
            _check_columns(path, len(self._shape))
        names = self._parsed(connection.sql("SELECT '{}' line")).column_names if self._shape else []
        super().__init__(str(path), names, self._lines.count + 1)

    def _batches_of_lines(self) -> Iterator[duckdb.DuckDBPyRelation]:
        with io.TextIOWrapper(self._lines.stream(), "utf-8-sig") as text:
            first = 1
            while lines := text.readlines(_BLOCK_BYTES):
                numbers, first = np.arange(first, first + len(lines)), first + len(lines)
                table = pa.table({"number": numbers, "line": [line.strip() for line in lines]})
                yield self._connection.from_arrow(table).filter("line != ''")

    def _parsed(self, lines: duckdb.DuckDBPyRelation) -> pa.Table:
        shape = duckdb.ConstantExpression(json.dumps(self._shape))
        rows = duckdb.FunctionExpression("json_transform", duckdb.ColumnExpression("line"), shape)
        return _flat(pa.Table.from_struct_array(pa.table(lines.select(rows))[0]))

    def batches(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        for lines in self._batches_of_lines():
            yield from self._parsed(lines).select(columns).to_batches()


def _add_keys(shape: dict[str, Any], found: object) -> None:
    for name, kind in found.items() if isinstance(found, dict) else ():
        if name and isinstance(kind, dict):
            shape[name] = shape[name] if isinstance(shape.get(name), dict) else {}
            _add_keys(shape[name], kind)
        elif name:
            shape.setdefault(name, "VARCHAR")


def _check_columns(path: Path, count: int) -> None:
    if count > limits.MAX_COLUMNS:
        raise InputError(
            f"{path} has more columns than the limit of {limits.MAX_COLUMNS:,}; "
            f"export at most {limits.MAX_FEATURES:,} features"
        )


def _sheets(path: Path, opener: Opener) -> list[FileTable]:
    """Return the sheets with two or more expected columns, or else the first, to complain about."""
    found: list[FileTable] = []
    for sheet, rows in read_sheets(path).items():
        if len(rows) > 1:
            top = [[cell_text(cell) or "" for cell in row] for row in rows[:_TITLE_ROWS]]
            index = opener.header_row(top)
            body = rows[index + 1 :]
            cells = [[cell_text(row[i]) for row in body] for i in range(len(top[index]))]
            table = pa.table([pa.array(column, pa.string()) for column in cells], top[index])
            found.append(_Loaded(f"{path} (sheet {sheet!r})", table))
    if not found:
        raise NoRows(f"{path} has no rows; export the log again")
    ours = [source for source in found if opener.known(source.names) > 1] or found[:1]
    for source in found:
        if source not in ours:
            log.info("%s is no log, and is left out", source.name)
    return ours


class Opener:
    """An Opener opens one log's files. A header is the row with the most `expected` names."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, expected: Collection[str]) -> None:
        self._connection, self._expected = connection, set(map(key, expected))
        self.separators: dict[str, str] = {}  # by header line: a folder's files share theirs

    def open(self, path: Path) -> list[FileTable]:
        name = path.name.lower().removesuffix(".gz")
        with reading(path):
            if name.endswith(WORKBOOKS):
                return _sheets(path, self)
            if name.endswith((*JSON_LINES, ".json")):
                return [_JsonLines(path, self._connection)]
            return [_Parquet(path) if name.endswith(PARQUET) else _Csv(path, self)]

    def known(self, names: Sequence[str]) -> int:
        return len(self._expected.intersection(map(key, names)))

    def header_row(self, rows: Sequence[Sequence[str]]) -> int:
        ranks = [(self.known(row), sum(bool(cell.strip()) for cell in row)) for row in rows]
        return ranks.index(max(ranks))

    def separator(self, path: Path, lines: Sequence[str]) -> str:
        if lines[0] in self.separators:
            return self.separators[lines[0]]
        _check_columns(path, max(map(lines[0].count, ",;\t|")))
        with tempfile.TemporaryDirectory() as scratch:
            top = Path(scratch) / "top.csv"  # DuckDB's sniffer refuses mixed line ends
            top.write_bytes("".join(line.rstrip("\r\n") + "\n" for line in lines).encode())
            ((separator,),) = self._connection.execute(
                "SELECT Delimiter FROM sniff_csv(?, header=false, null_padding=true, "
                "ignore_errors=true, comment='', all_varchar=true)",
                [glob.escape(str(top))],
            ).fetchall()
        return str(separator)
