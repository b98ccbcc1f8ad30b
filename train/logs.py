"""Files to sessions: each player's rows, in time order."""

from __future__ import annotations

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from ..edge.arrays import Floats, Ints
from ..edge.errors import InputError
from . import columns
from .columns import TIME_UNITS, LogOptions
from .table import Columns, Table, connect

MAX_FEATURES = 2048
_ROLES = ("player", "session", "time", "label")


@dataclass(frozen=True, eq=False)
class Session:
    player: str
    name: str
    times: Floats  # [rows], sorted, in seconds
    rows: Floats  # [rows, features], float32, NaN where missing
    labels: Floats  # [rows], as logged


@dataclass(frozen=True)
class Log:
    sessions: tuple[Session, ...]  # by player, then by name
    features: tuple[str, ...]
    roles: dict[str, str]  # the column that each role was found in
    left_out: dict[str, str]  # every other column, and why it is no feature
    scaled_by_session: bool = False  # AGAIN's clean file: a live game can't supply such values


@dataclass(frozen=True)
class _File:
    path: Path
    header: list[str]
    roles: dict[str, str]
    columns: Columns
    left_out: dict[str, str]


def read_log(
    paths: Sequence[Path],
    options: LogOptions,
    features: Sequence[str] | None = None,
    need_label: bool = True,
) -> Log:
    """Read `features`, or else every column that can be one."""
    with connect() as connection:
        expected = [name for role in _ROLES for name in options.names_for(role)]
        tables = (Table(connection, path, [*expected, *(features or ())]) for path in paths)
        files = [_read_file(table, options, features, need_label) for table in tables]
    names = tuple(features or _shared_features(files))
    for patterns, option in ((options.ignore, "--ignore"), (options.events, "--events")):
        for pattern in () if features else patterns:
            if not any(columns.matches(name, [pattern]) for f in files for name in f.header):
                raise InputError(f"{option} {pattern!r} matches no column; check its spelling")

    parts: dict[tuple[str, str], list[tuple[Path, Session]]] = defaultdict(list)
    files_of: Counter[str] = Counter()
    for file in files:
        for part in _parts(file, names, options):
            files_of[part.player] += 1
            # With no session column, each of a player's files is a session.
            parts[part.player, part.name or str(files_of[part.player])].append((file.path, part))
    if not parts:
        games = sorted({game for file in files for game in _games(file)})
        raise InputError(f"no rows are of the game {options.game!r}; choose from {games}")
    sessions = [_join(name, parts[player, name]) for player, name in sorted(parts)]
    left_out = {name: why for file in files for name, why in file.left_out.items()}
    clean = any(columns.find(file.header, ["[control]time_index"]) for file in files)
    return Log(tuple(sessions), names, files[0].roles, left_out, clean)


def _missing(table: Table | _File, name: str, fix: str) -> InputError:
    close = difflib.get_close_matches(name, table.header, n=1)
    listed = ", ".join(map(repr, table.header[:8])) + (", ..." if len(table.header) > 8 else "")
    seen = f"the closest is {close[0]!r}" if close else f"its columns are {listed}"
    return InputError(f"{table.path} has no column {name!r} ({seen}); {fix}")


def _find_roles(table: Table, options: LogOptions, need_label: bool) -> dict[str, str]:
    needed = {
        "player": True,
        "session": options.session is not None,
        "time": options.rate is None,
        "label": need_label,
    }
    roles = {}
    for role in _ROLES:
        if column := columns.find(table.header, options.names_for(role)):
            roles[role] = column
        elif needed[role]:
            also = ", or give the rows a second with --rate" if role == "time" else ""
            fix = f"name the {role} column with --{role}{also}"
            raise _missing(table, options.names_for(role)[0], fix)
    if len(set(roles.values())) < len(roles):
        raise InputError(f"{table.path}: one column has two roles in {roles}; give each its own")
    if game := columns.find(table.header, ["[control]game", *(["game"] if options.game else [])]):
        roles["game"] = game
    return roles


def _read_file(
    table: Table, options: LogOptions, features: Sequence[str] | None, need_label: bool
) -> _File:
    roles = _find_roles(table, options, need_label)
    left_out = {}
    if features is None:
        others = [name for name in table.header if name not in roles.values()]
        reasons = {n: columns.why_not_a_feature(n, roles.get("label"), options) for n in others}
        left_out = {name: why for name, why in reasons.items() if why}
        wanted = [name for name in others if name not in left_out]
    else:
        roles.pop("label", None)
        wanted = [_feature(table, name) for name in features]
    if len(wanted) > MAX_FEATURES:
        raise InputError(
            f"{table.path} has {len(wanted)} features and the limit is {MAX_FEATURES}; "
            "leave some out with --ignore"
        )
    ids = [roles[role] for role in ("player", "session", "game") if role in roles]
    measured = [roles[role] for role in ("time", "label") if role in roles]
    needed, optional = (measured + wanted, []) if features else (measured, wanted)
    read = table.read(ids, needed, optional, roles.get("time"))
    left_out |= dict.fromkeys(read.text, "text")
    return _File(table.path, table.header, roles, read, left_out)


def _feature(table: Table | _File, name: str) -> str:
    if column := columns.find(table.header, [name]):
        return column
    raise _missing(table, name, "every file needs each of the model's features")


def _shared_features(files: Sequence[_File]) -> list[str]:
    """Every numeric column, in the first file's order and spelling."""
    names: list[str] = []
    for file in files:
        known = list(names)
        for name, values in file.columns.numbers.items():
            if name in file.roles.values() or columns.find(known, [name]):
                continue
            if np.isfinite(values).any():
                names.append(name)
            else:
                file.left_out[name] = "empty"
    for file in files:
        for name in names:
            column = columns.find(file.header, [name])
            if column is None:
                raise _missing(file, name, "other files have it, so add it or name it in --ignore")
            if column in file.columns.text:
                raise InputError(file.columns.text[column])
            file.left_out.pop(column, None)
    if not names:
        raise InputError(f"{files[0].path} has no numeric column to learn from; log game values")
    return names


def _games(file: _File) -> list[str]:
    return file.columns.ids[file.roles["game"]][0] if "game" in file.roles else []


def _rows_by_session(file: _File, options: LogOptions) -> Iterator[tuple[str, str, Ints]]:
    ids, roles = file.columns.ids, file.roles
    players, player_of = ids[roles["player"]]
    sessions, session_of = ids.get(roles.get("session", ""), ([""], np.zeros_like(player_of)))
    rows = np.arange(len(player_of))
    games = _games(file)
    if options.game and games:
        chosen = [columns.key(game) == columns.key(options.game) for game in games]
        rows = rows[np.array(chosen)[ids[roles["game"]][1]]]
    elif len(games) > 1:
        raise InputError(f"{file.path} holds the games {games}; choose one with --game")
    group = player_of[rows] * len(sessions) + session_of[rows]
    order = np.argsort(group, kind="stable")
    for part in np.split(rows[order], np.flatnonzero(np.diff(group[order])) + 1):
        if len(part):
            player, session = players[player_of[part[0]]], sessions[session_of[part[0]]]
            if not player or (not session and len(sessions) > 1):
                role = "session" if player else "player"
                raise InputError(
                    f"{file.path}: data row {part[0] + 1} has no {role}; fill it in, or delete it"
                )
            yield player, session, part


def _parts(file: _File, features: Sequence[str], options: LogOptions) -> Iterator[Session]:
    numbers, roles = file.columns.numbers, file.roles
    groups = list(_rows_by_session(file, options))
    with np.errstate(over="ignore"):
        values = np.array([numbers[_feature(file, name)] for name in features], np.float32)
    labels = numbers[roles["label"]] if "label" in roles else np.full(values.shape[1], np.nan)
    times = _seconds(file, [rows for *_, rows in groups], options) if "time" in roles else None
    for player, session, rows in groups:
        clock = times[rows] if times is not None else np.arange(len(rows)) / (options.rate or 1)
        yield Session(player, session, clock, values.take(rows, axis=1).T.copy(), labels[rows])


def _seconds(file: _File, sessions: Sequence[Ints], options: LogOptions) -> Floats:
    column = file.roles["time"]
    times = file.columns.numbers[column]
    for rows in sessions:
        if not (good := np.isfinite(times[rows])).all():
            raise InputError(
                f"{file.path}: data row {rows[good.argmin()] + 1} has no time in column "
                f"{column!r}; fill it in, or delete the row"
            )
    if file.columns.dated and np.nanmax(times) < TIME_UNITS["days"]:
        for rows in sessions:  # a time of day goes back to zero at midnight
            times[rows] = np.unwrap(times[rows], period=TIME_UNITS["days"])
    if file.columns.dated or not sessions:
        return times
    if options.time_unit:
        return times * TIME_UNITS[options.time_unit]
    longest = np.unique(times[max(sessions, key=len)])
    for unit in ("ms", "us", "ns"):  # Unix time tells its unit by its size
        if 1e9 < longest[0] * TIME_UNITS[unit] < 1e10:
            return times * TIME_UNITS[unit]
    step = float(np.median(np.diff(longest))) if len(longest) > 1 else 1.0
    if step < 2e-4 or step >= 16 or (step >= 1 and step * len(longest) > 4 * 3600):
        raise InputError(
            f"{file.path}: column {column!r} steps by {step:g} over {len(longest)} rows, so it may "
            f"not be in seconds; give its unit with --time-unit ({', '.join(TIME_UNITS)})"
        )
    return times


def _join(name: str, parts: Sequence[tuple[Path, Session]]) -> Session:
    """One session from its parts: sorted, and with each repeated row kept once."""
    path, first = parts[0]
    times = np.concatenate([part.times for _, part in parts])
    rows = np.concatenate([part.rows for _, part in parts])
    labels = np.concatenate([part.labels for _, part in parts])
    if (np.diff(times) < 0).any():
        # Equal rows in a row are frames that a coarse clock can't tell apart, not copies.
        content = np.column_stack([times, rows])
        records = content.view(f"V{content[0].nbytes}").ravel()
        run = np.cumsum(np.append(True, records[1:] != records[:-1]))
        _, first_seen, same_as = np.unique(records, return_index=True, return_inverse=True)
        keep = np.flatnonzero(run == run[first_seen[same_as]])
        if _clock_restarts(times[keep]):
            raise InputError(
                f"{path}: the time of player {first.player!r} starts again within one session; "
                "tell the sessions apart with a session column (--session), or with a file each"
            )
        keep = keep[np.argsort(times[keep], kind="stable")]
        times, rows, labels = times[keep], rows[keep], labels[keep]
    if times[-1] - times[0] > 1e9:
        raise InputError(
            f"{path}: a session of player {first.player!r} runs from {times[0]:g} to "
            f"{times[-1]:g} s; correct the time that is out of place"
        )
    return Session(first.player, name, times, rows, labels)


def _clock_restarts(times: Floats) -> bool:
    """Whether two long stretches of rows cover the same time. Shuffled rows have none."""
    runs = [run for run in np.split(times, np.flatnonzero(np.diff(times) < 0) + 1) if len(run) > 11]
    return any(
        min(((x >= y[0]) & (x <= y[-1])).sum() for x, y in ((a, b), (b, a))) > 11
        for a, b in pairwise(runs)
    )
