"""This module decides which of a table's columns are its ids, clock, labels and features."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from ...edge import InputError
from . import again, columns, limits, paths
from .columns import LogOptions
from .table import Table


@dataclass(frozen=True)
class Layout:
    table: Table
    roles: dict[str, str]  # the columns of the player, session, time, game and validity
    in_path: dict[str, str]  # the ids that the path gives instead
    labels: list[str | None]  # for each label that was asked for, its column here
    candidates: list[str]  # the columns to read as features
    left_out: dict[str, str]


def missing_column(table: Table, name: str, fix: str) -> InputError:
    close = difflib.get_close_matches(name, table.header, n=1)
    listed = ", ".join(map(repr, table.header[:8])) + (", ..." if len(table.header) > 8 else "")
    seen = f"the closest is {close[0]!r}" if close else f"its columns are {listed}"
    return InputError(f"{table.name} has no column {name!r} ({seen}); {fix}")


def layouts(
    tables: Sequence[Table],
    options: LogOptions,
    labels: Sequence[Sequence[str]],
    features: Sequence[str] | None,
    need_label: bool,
) -> list[Layout]:
    """Assign roles to each table's columns. `labels` has the possible names of each label."""
    clean = any(again.is_clean_data(table.header) for table in tables)
    raw = any(again.is_raw_data(table.header) for table in tables)
    if clean and (raw or any(again.is_annotation(table.header) for table in tables)):
        raise InputError(
            "AGAIN's clean file and its raw files hold the same sessions; name raw_data.csv and "
            "raw_annotation.csv for a model that runs in a game, or else clean_data.csv alone"
        )
    found = [_layout(table, options, labels, features) for table in tables]
    for role in ("player", "session", "time"):
        # One file may use the usual name instead. If all do, the option is a slip.
        if not (given := getattr(options, role)) or any(role in one.in_path for one in found):
            continue
        if not any(columns.find(table.header, [given]) for table in tables):
            if columns.is_path_pattern(given):
                raise InputError(f"--player {given!r} doesn't fit the end of {tables[0].path}")
            raise missing_column(tables[0], given, f"name the {role} column with --{role}")
    for index, names in enumerate(labels if need_label else ()):
        if not any(layout.labels[index] for layout in found):
            file = "raw_annotation.csv" if raw else "a file of labels"
            fix = f"name the label column with --label, or add {file}"
            raise missing_column(tables[0], names[0], fix)
    for option in ("ignore", "keep", "events"):
        for pattern in () if features else getattr(options, option):
            if not any(columns.matches(name, [pattern]) for t in tables for name in t.header):
                raise InputError(f"--{option} {pattern!r} matches no column; check its spelling")
    return found


def _roles(table: Table, options: LogOptions, in_path: dict[str, str]) -> dict[str, str]:
    header, roles = table.header, {}
    for role in ("player", "session", "time"):
        usual = LogOptions().names_for(role)
        if column := columns.find(header, [*options.names_for(role), *usual]):
            roles[role] = column
    if "player" not in roles | in_path:
        fix = "name the player column with --player, or say where the path has it: "
        fix += paths.patterns_to_try(table.path)
        raise missing_column(table, options.names_for("player")[0], fix)
    if "time" not in roles and options.rate is None:
        fix = "name the time column with --time, or give the rows a second with --rate"
        raise missing_column(table, options.names_for("time")[0], fix)
    if game := columns.find(header, ["[control]game", *(["game"] if options.game else [])]):
        roles["game"] = game
    if again.is_annotation(header) and (validity := columns.find(header, again.VALIDITY)):
        roles["validity"] = validity
    return roles


def _layout(
    table: Table,
    options: LogOptions,
    names: Sequence[Sequence[str]],
    features: Sequence[str] | None,
) -> Layout:
    in_path = paths.ids_in(table.path, options)
    roles = _roles(table, options, in_path)
    labels = [columns.find(table.header, spellings) for spellings in names]
    taken = [*roles.values(), *filter(None, labels)]
    for column in taken:
        if taken.count(column) > 1:
            raise InputError(f"{table.name}: column {column!r} has two roles; give each its own")

    left_out = {}
    others = [name for name in table.header if name not in taken]
    if features is not None:
        candidates = list(filter(None, columns.find_each(others, features)))
    else:
        called = [spellings[0] for spellings in names]
        reasons = {name: columns.why_not_a_feature(name, called, options) for name in others}
        left_out = {name: why for name, why in reasons.items() if why}
        candidates = [name for name in others if name not in left_out]
    limits.check_features(len(candidates), f"{table.name} has")
    return Layout(table, roles, in_path, labels, candidates, left_out)
