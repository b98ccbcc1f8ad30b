"""This module reads one table of a file as named columns: ids, times, labels and features."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...edge import Bools, Floats, InputError, Ints
from . import cells
from .columns import key, tidy, without_event_mark
from .formats import FileTable, NoRows, reading


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


@dataclass(frozen=True)
class ColumnRequest:
    """A ColumnRequest names the columns to read from a table."""

    texts: Sequence[str]
    time: str | None
    exact: Sequence[str]  # numbers that need double precision
    features: Sequence[str]
    only: tuple[str, Callable[[str], bool]] | None = None  # keep the rows whose text passes


@dataclass
class Columns:
    """Columns holds what was read from one table, over the rows that were kept."""

    places: Ints  # each row's number among the table's data rows, from 1
    texts: dict[str, tuple[list[str], Ints]]  # the distinct texts, and each row's index into them
    exact: dict[str, Floats]  # float64, NaN where missing; the time is here too
    features: Floats  # [rows, features], float32, NaN where missing or unreadable
    dated: bool = False  # the time column held dates or clock times, so it is in seconds
    unreadable: dict[str, Bools] = field(default_factory=dict)  # of features that hold words
    complaints: dict[str, str] = field(default_factory=dict)  # about the first such word


class Table:
    def __init__(self, path: Path, source: FileTable) -> None:
        self.path, self.name, self.rows, self._source = path, source.name, source.rows, source
        bare = [without_event_mark(name) for name in source.names]
        # AGAIN has two columns whose names differ only in the spaces around them.
        alike = Counter(map(key, bare))
        names = [name if alike[key(name)] > 1 else tidy(name) for name in bare]
        self.header = [name for name in names if name.strip()]
        self.events = {n for n, a, b in zip(names, bare, source.names, strict=True) if a != b}
        self.passed_over: set[str] = set()  # the texts that `only` turned down
        self._index = {name: index for index, name in enumerate(names)}
        for name, count in Counter(self.header).items():
            if count > 1:
                raise InputError(f"{self.name} has {count} columns named {name!r}; rename one")

    def read(self, connection: duckdb.DuckDBPyConnection, wanted: ColumnRequest) -> Columns:
        with reading(self.name):
            return self._read(connection, wanted)

    def _read(self, connection: duckdb.DuckDBPyConnection, wanted: ColumnRequest) -> Columns:
        numbers = cells.NumberParser()
        features = np.empty((self.rows, len(wanted.features)), np.float32)
        few = [*wanted.texts, *filter(None, [wanted.time]), *wanted.exact]
        kept: dict[str, list[pa.Array]] = defaultdict(list)
        words: dict[str, list[tuple[int, Bools]]] = defaultdict(list)
        complaints: dict[str, str] = {}
        places: list[Ints] = [np.zeros(0, np.int32)]
        stop = 0
        for place, batch in self._batches([*few, *wanted.features], wanted):
            start, stop = stop, stop + len(place)
            if stop > len(features):
                features = np.resize(features, (2 * stop, features.shape[1]))
            places.append(place)
            for name in few:
                kept[name].append(batch.pop(name))
            with self._explain_commas(batch, place):
                found = numbers.read(batch)
            block = np.empty((len(batch), len(place)), np.float32)
            for index, name in enumerate(batch):
                with np.errstate(over="ignore"):
                    block[index], unreadable = found[name]
                if unreadable is not None:
                    words[name].append((start, unreadable))
                    if name not in complaints:
                        complaints[name] = self._complaint(name, batch[name], place, unreadable)
            features[start:stop] = block.T

        read = Columns(np.concatenate(places), {}, {}, features[:stop], complaints=complaints)
        for name, pieces in words.items():
            read.unreadable[name] = np.zeros(stop, bool)
            for start, piece in pieces:
                read.unreadable[name][start : start + len(piece)] = piece
        whole = {n: pa.concat_arrays(kept.pop(n, [pa.array([], pa.string())])) for n in few}
        for name in wanted.texts:
            texts, rows = cells.distinct(whole.pop(name))
            seen: dict[str, int] = {}
            codes = [seen.setdefault(tidy(text), len(seen)) for text in texts.to_pylist()]
            read.texts[name] = list(seen), np.array(codes, np.int32)[rows]
        with self._explain_commas(whole, read.places):
            found = numbers.read({name: whole[name] for name in wanted.exact})
            if time := wanted.time:
                found[time], read.dated = cells.seconds(connection, numbers, time, whole[time])
        for name, (read.exact[name], unreadable) in found.items():
            if unreadable is not None:
                kind = "time" if name == time else "number"
                raise InputError(self._complaint(name, whole[name], read.places, unreadable, kind))
        return read

    def _batches(
        self, names: Sequence[str], wanted: ColumnRequest
    ) -> Iterator[tuple[Ints, dict[str, pa.Array]]]:
        """Yield the rows to keep. The next batch is parsed while the caller converts this one."""
        batches, count = self._source.batches([self._index[name] for name in names]), 0
        with ThreadPoolExecutor(1) as parser:
            coming = parser.submit(next, batches, None)
            while (batch := coming.result()) is not None:
                coming = parser.submit(next, batches, None)
                if not (real := self._real_rows(names, batch)).all():
                    batch = batch.filter(real)
                places = np.arange(count + 1, count + 1 + len(batch), dtype=np.int32)
                count += len(batch)
                if wanted.only:
                    name, passes = wanted.only
                    texts, rows = cells.distinct(batch[names.index(name)])
                    passed = {text: passes(text) for text in texts.to_pylist()}
                    self.passed_over.update(tidy(text) for text in passed if not passed[text])
                    chosen = np.array(list(passed.values()), bool)[rows]
                    batch, places = batch.filter(chosen), places[chosen]
                if len(batch):
                    yield places, dict(zip(names, batch.columns, strict=True))
        if not count:
            raise NoRows(f"{self.name} has a header and no rows; export the log again")

    def _real_rows(self, names: Sequence[str], batch: pa.RecordBatch) -> Bools:
        """Flag the rows that are neither blank nor the header again, as in concatenated files."""

        def is_blank(index: int) -> pa.Array:
            texts = pc.utf8_trim(cells.as_text(batch[index]), " \t\ufeff")
            heading = self._source.names[self._index[names[index]]].strip()
            return pc.is_in(texts, pa.array(["", heading]))

        found = is_blank(0)
        if found.true_count:
            found = reduce(pc.and_, map(is_blank, range(len(names))))
        real: Bools = ~found.to_numpy(False)
        return real

    @contextmanager
    def _explain_commas(self, columns: dict[str, pa.Array], places: Ints) -> Iterator[None]:
        try:
            yield
        except cells.AmbiguousComma as error:
            name, row = error.args
            raise InputError(
                f"{self._cell(name, columns[name], places, row)}, and its comma could mark "
                "thousands or decimals; save the numbers with a decimal point and no thousands "
                "separator"
            ) from None

    def _cell(self, name: str, column: pa.Array, places: Ints, row: int) -> str:
        value = cells.as_text(column[row : row + 1])[0].as_py().strip()
        return f"{self.name}: data row {places[row]} has {value[:40]!r} in column {name!r}"

    def _complaint(
        self, name: str, column: pa.Array, places: Ints, unreadable: Bools, kind: str = "number"
    ) -> str:
        cell = self._cell(name, column, places, int(unreadable.argmax()))
        ways = " (write a number, h:mm:ss, or a date and time)" if kind == "time" else ""
        return f"{cell}, which is not a {kind}{ways}; correct the cell"
