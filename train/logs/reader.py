"""This module reads files into sessions, which hold each player's rows in order of time."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

import duckdb
import numpy as np

from ...edge import Floats, InputError, Ints
from . import actions, again, cells, clocks, columns, limits
from .columns import TIME_UNITS, LogOptions
from .formats import NoRows, Opener
from .joining import SessionPart, join
from .roles import Layout, layouts, missing_column
from .sessions import Log, Observations, Session, SeveralGames
from .table import ColumnRequest, Columns, Table, connect

__all__ = ["Log", "Observations", "Session", "read_log"]

log = logging.getLogger(__name__)

Given = TypeVar("Given")
Found = TypeVar("Found")


@dataclass(frozen=True, eq=False)
class _File:
    layout: Layout
    read: Columns
    labels: list[str | None]
    words: actions.TextColumns  # of the columns that name events

    @property
    def name(self) -> str:
        return self.layout.table.name

    def with_one_hot(self, features: Sequence[str]) -> Self:
        if not self.words:
            return self
        layout, read = actions.add_one_hot(self.layout, self.read, self.words, features)
        return replace(self, layout=layout, read=read, words={})

    def ids(self, role: str) -> tuple[list[str], Ints]:
        """Return a role's distinct ids, and each row's index into them."""
        if column := self.layout.roles.get(role):
            return self.read.texts[column]
        return [self.layout.in_path.get(role, "")], np.zeros(len(self.read.places), np.int32)


def read_log(
    paths: Sequence[Path],
    options: LogOptions,
    features: Sequence[str] | None = None,
    need_label: bool = True,
    *,
    need_features: bool = True,
    observers: Sequence[str | tuple[str, ...]] = (),
    modalities: Sequence[Sequence[str]] = (),
) -> Log:
    """Read `features`, or else every column that can be one.

    `observers` are label columns to read as timed observations, in place of a trace; a tuple
    holds the names that one may have. Each of `modalities` is a group of `features` that the files
    may lack as a whole.
    """
    labels = [(names,) if isinstance(names, str) else names for names in observers]
    labels = labels or [options.names_for("label")]
    expected = [n for role in ("player", "session", "time") for n in options.names_for(role)]
    expected += [*(name for names in labels for name in names), *(features or ())]
    with connect() as connection:
        opener = Opener(connection, expected)
        opened = _with_rows(lambda path: [Table(path, each) for each in opener.open(path)], paths)
        tables = [table for its in opened for table in its]
        found = layouts(tables, options, labels, features, need_label)
        widths = [len(layout.candidates) for layout in found]
        rows = [table.rows for table in tables]
        limits.check_rows(sum(rows), round(np.average(widths, weights=np.maximum(rows, 1))))
        observed = bool(observers)
        needed = [layout for layout in found if _is_needed(layout, features, observed)]
        files = _with_rows(lambda one: _read(connection, one, options, features, observed), needed)
    if files and not any(len(file.read.places) for file in files):
        games = sorted({game for table in tables for game in table.passed_over})
        raise InputError(f"no rows are of the game {options.game!r}; choose from {games}")

    counts = [] if features else actions.vocabulary([file.words for file in files])
    files = [file.with_one_hot(features or counts) for file in files]
    left_out = {name: why for layout in found for name, why in layout.left_out.items()}
    names = tuple(features or _numeric_columns(files, left_out))
    if need_features and not names:
        raise InputError(
            f"{files[0].name} has no numeric column to learn from; give the logs of game values too"
        )
    held = [_held_by(file, names) for file in files]
    _check_given(names, set().union(*held), modalities, tables[0])
    streams = _streams(files, held, names)
    states: dict[str, int] | None = {} if observers else None
    parts = [
        part
        for file, its, stream in zip(files, held, streams, strict=True)
        # With no feature at all, an empty column stands in, so that each file makes sessions.
        for part in _parts(file, its, stream if names else (0,), options, states)
    ]
    sessions = join(parts, len(names) or 1, None if states is None else list(states))
    sessions = sessions if names else [replace(s, rows=s.rows[:, :0]) for s in sessions]

    roles = {role: column for layout in found[::-1] for role, column in layout.roles.items()}
    for index, role in enumerate(["label", "second label"][: len(labels)]):
        if column := next(filter(None, (file.labels[index] for file in files)), None):
            roles[role] = column
    marked = {columns.key(name) for table in tables for name in table.events} | {*counts}
    events = tuple(name for name in names if columns.key(name) in marked)
    groups = tuple(dict.fromkeys(tuple(names[i] for i in stream) for stream in streams if stream))
    scaled = any(again.is_clean_data(table.header) for table in tables)
    return Log(tuple(sessions), names, roles, left_out, scaled, events, groups, options.keep)


def _is_needed(layout: Layout, features: Sequence[str] | None, observed: bool) -> bool:
    if features is None or layout.candidates or actions.needed(layout, features):
        return True
    return observed and any(layout.labels)


def _with_rows(read: Callable[[Given], Found], files: Sequence[Given]) -> list[Found]:
    """Read each file. One with no rows is an error only if all are so."""
    found, empty = [], []
    for file in files:
        try:
            found.append(read(file))
        except NoRows as error:
            empty.append(error)
    if empty and not found:
        raise empty[0]
    for cause in empty:
        log.warning("%s, and is left out", str(cause).rpartition(";")[0])
    return found


def _read(
    connection: duckdb.DuckDBPyConnection,
    layout: Layout,
    options: LogOptions,
    features: Sequence[str] | None,
    observed: bool,
    worded: Sequence[str] = (),
) -> _File:
    roles, worded = layout.roles, worded or actions.needed(layout, features)
    layout = replace(layout, candidates=[n for n in layout.candidates if n not in worded])
    labels: list[str | None] = layout.labels if features is None or observed else [None]
    texts = [roles[role] for role in ("player", "session", "game") if role in roles] + [*worded]
    exact = [roles["validity"]] if "validity" in roles else []
    (texts if observed else exact).extend(filter(None, labels))
    game = again.game_key(options.game or "")
    by_game = game and "game" in roles
    only = (roles["game"], lambda name: again.game_key(name) == game) if by_game else None
    wanted = ColumnRequest(texts, roles.get("time"), exact, layout.candidates, only)
    read = layout.table.read(connection, wanted)
    file = _File(layout, read, labels, {name: read.texts[name] for name in worded})
    if not game and len(games := file.ids("game")[0]) > 1:
        raise SeveralGames(file.name, games)
    for name, complaint in file.read.complaints.items():
        if features is not None:
            raise InputError(complaint)
        if not _is_text(file, name):
            raise InputError(f"{complaint}, or name the column in --ignore")
    if marked := actions.event_columns(layout, read, options.events):  # only now known to be text
        return _read(connection, layout, options, features, observed, marked)
    return file


def _is_text(file: _File, name: str) -> bool:
    """Say whether a column is mostly words. A few players' words don't discard others' numbers."""
    words = file.read.unreadable[name]
    numbers = np.isfinite(file.read.features[:, file.layout.candidates.index(name)])
    players = file.ids("player")[1]
    wordy, numeric = (np.bincount(players, rows) > 0 for rows in (words, numbers))
    return bool(numbers.sum() <= words.sum() and (numeric & ~wordy).sum() <= wordy.sum())


def _numeric_columns(files: Sequence[_File], left_out: dict[str, str]) -> list[str]:
    """List every column with a number in it, in the order and spelling of its first file."""
    names: list[str] = []
    for file in files:
        candidates = file.layout.candidates
        known = set(columns.find_each(candidates, names))
        if len(known - {None}) < len(candidates):
            filled = np.isfinite(file.read.features[:1024]).any(axis=0)
            if not filled.all():
                filled = np.isfinite(file.read.features).any(axis=0)
            for name, has_numbers in zip(candidates, np.atleast_1d(filled), strict=True):
                if name in file.read.complaints:
                    left_out[name] = "text"
                elif name not in known and has_numbers:
                    names.append(name)
                elif name not in known:
                    left_out.setdefault(name, "empty")
    for file in files:
        for column in filter(None, columns.find_each(file.layout.candidates, names)):
            left_out.pop(column, None)
    limits.check_features(len(names), "the files have")
    return names


def _held_by(file: _File, names: Sequence[str]) -> dict[int, int]:
    """Map each feature that a file holds to its place among the file's columns."""
    found = columns.find_each(file.layout.candidates, names)
    for column, complaint in file.read.complaints.items():
        if column in found:
            raise InputError(complaint)
    place = {name: index for index, name in enumerate(file.layout.candidates)}
    return {feature: place[column] for feature, column in enumerate(found) if column}


def _streams(
    files: Sequence[_File], held: Sequence[dict[int, int]], names: Sequence[str]
) -> list[tuple[int, ...]]:
    """Return the features of each file's stream. Files that share a feature are one stream."""
    kinds = {frozenset(its): file for its, file in zip(held[::-1], files[::-1], strict=True)}
    streams: dict[frozenset[int], _File] = {}
    for kind in sorted(filter(None, kinds), key=len, reverse=True):
        file, sharing = kinds[kind], [stream for stream in streams if stream & kind]
        for stream in sharing:
            other = streams.pop(stream)
            both_name_sessions = file.ids("session")[0][0] and other.ids("session")[0][0]
            if not kind <= stream and not both_name_sessions:
                raise InputError(
                    f"{file.name} and {other.name} both have {names[min(stream & kind)]!r}, but "
                    f"only the first has {names[min(kind - stream)]!r}; if they are streams that "
                    "run side by side, rename or --ignore what they share, and if not, give them "
                    "the same columns"
                )
        streams[kind.union(*sharing)] = file
    whole = {kind: next((s for s in streams if s & kind), kind) for kind in kinds}
    for kind, file in kinds.items():
        if lacking := ", ".join(repr(names[index]) for index in sorted(whole[kind] - kind)):
            log.warning("%s has no column %s; read as missing", file.name, lacking)
    return [tuple(sorted(whole[frozenset(its)])) for its in held]


def _check_given(
    names: Sequence[str], given: set[int], modalities: Sequence[Sequence[str]], first: Table
) -> None:
    absent = [name for feature, name in enumerate(names) if feature not in given]
    excused = {name for group in modalities if set(group) <= set(absent) for name in group}
    for name in absent:
        if name not in excused or not given:
            raise missing_column(first, name, "the files need each of the model's features")


def _sessions_of(file: _File) -> Iterator[tuple[str, str, clocks.RowSelection]]:
    (players, player_of), (sessions, session_of) = file.ids("player"), file.ids("session")
    rows = np.arange(len(player_of))
    if validity := file.layout.roles.get("validity"):
        rows = rows[file.read.exact[validity] != 0]
    group = player_of[rows].astype(np.int64) * len(sessions) + session_of[rows]
    order = np.argsort(group, kind="stable")
    for part in np.split(rows[order], np.flatnonzero(np.diff(group[order])) + 1):
        if len(part):
            player, session = players[player_of[part[0]]], sessions[session_of[part[0]]]
            if not player or (not session and len(sessions) > 1):
                raise InputError(
                    f"{file.name}: data row {file.read.places[part[0]]} has no "
                    f"{'session' if player else 'player'}; fill it in, or delete it"
                )
            together = part[-1] - part[0] < len(part)  # then its rows need no copy
            yield player, session, slice(part[0], part[-1] + 1) if together else part


def _labels(file: _File, states: dict[str, int] | None) -> Floats:
    labels = np.full((len(file.read.places), len(file.labels)), np.nan)
    for index, column in enumerate(file.labels):
        if column and states is None:
            labels[:, index] = file.read.exact[column]
        elif column and states is not None:
            texts, rows = file.read.texts[column]
            words = map(cells.observation, texts)
            codes = [states.setdefault(word, len(states)) if word else np.nan for word in words]
            labels[:, index] = np.array(codes)[rows]
    return labels


def _values(file: _File, held: dict[int, int], stream: tuple[int, ...]) -> Floats:
    """Return the file's values as [rows, len(stream)], with NaN for the features that it lacks."""
    values, places = file.read.features, list(held.values())
    if len(held) < len(stream):
        wider = np.full((len(values), len(stream)), np.nan, np.float32)
        wider[:, np.searchsorted(stream, list(held))] = values[:, places]
        return wider
    if places != list(range(len(places))):
        for start in range(0, len(values), 4096):  # in place, as there may be no room for a copy
            values[start : start + 4096, : len(places)] = values[start : start + 4096, places]
    return values[:, : len(places)]


def _parts(
    file: _File,
    held: dict[int, int],
    stream: tuple[int, ...],
    options: LogOptions,
    states: dict[str, int] | None,
) -> Iterator[SessionPart]:
    labelled = tuple(index for index, column in enumerate(file.labels) if column)
    sessions = list(_sessions_of(file))
    if sessions and not (stream or labelled):
        log.warning("%s has neither features nor labels, and is left out", file.name)
    if not sessions or not (stream or labelled):
        return
    labels, values = _labels(file, states), _values(file, held, stream)
    times = _seconds(file, [rows for *_, rows in sessions], options, regular=bool(held))
    name, from_start, has = file.name, "validity" in file.layout.roles, tuple(held)
    for player, session, rows in sessions:
        x, y = values[rows], labels[rows]
        clock = times[rows] if times is not None else np.arange(len(y)) / (options.rate or 1)
        yield SessionPart(name, player, session, stream, has, labelled, clock, x, y, from_start)


def _seconds(
    file: _File, sessions: Sequence[clocks.RowSelection], options: LogOptions, regular: bool
) -> Floats | None:
    if not (column := file.layout.roles.get("time")):
        return None
    times = file.read.exact[column]
    for rows in sessions:
        if not (good := np.isfinite(times[rows])).all():
            raise InputError(
                f"{file.name}: data row {file.read.places[rows][good.argmin()]} has no time in "
                f"column {column!r}; fill it in, or delete the row"
            )
    if file.read.dated:
        return clocks.unwrap_midnight(times, sessions)
    unit = "ms" if "validity" in file.layout.roles else columns.unit_in(column) or options.time_unit
    if not unit:
        longest = max((times[rows] for rows in sessions), key=len)
        unit = clocks.unit_of(longest, regular, f"{file.name}: column {column!r}")
    return times * TIME_UNITS[unit]
