"""The `inspect` command shows all that was understood of a log, before anything is trained."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ...benchmarks.text import as_text
from ...edge import Floats, InputError
from ...train.data import leaks, windows
from ...train.logs import clocks, columns, datasets
from ...train.logs.reader import read_log
from ...train.logs.sessions import Log, Session
from ..config import Config

_MOST_SESSIONS = 20


def summary(config: Config) -> str:
    with datasets.locate(config.logs) as paths:
        source = read_log(paths, config.log_options, need_label=False, observers=config.observers)
    sessions = source.sessions
    tick = windows.tick_seconds(sessions)
    longest_bridged = tick * max(1, round(config.window / tick))
    gaps = [steps[steps > longest_bridged + tick] for steps in (np.diff(s.times) for s in sessions)]
    lines = [
        f"{sum(len(session.times) for session in sessions):,} rows in {len(paths)} file(s): "
        f"{len({session.player for session in sessions})} player(s), {len(sessions)} session(s), "
        f"{1 / windows.row_interval(sessions):.3g} rows a second, ticks of {tick:g} s.",
        *_describe_streams(source),
        _describe_gaps(np.concatenate(gaps)),
    ]
    if source.scaled_by_session:
        lines.append("Its features are scaled over whole sessions, so a model of it can't stream.")
    learnt_from: Sequence[Session] = sessions
    if "label" not in source.roles:
        other = "" if config.observers else " For observed states, give --task states."
        lines.append(f"There is no label. Name it with --label, or add a file of labels.{other}")
    elif config.observers:
        lines += _describe_observations(source)
    else:
        try:
            learnt_from = windows.labelled(source)
            lines.append(f"{len(learnt_from)} session(s) have a label that changes.")
        except InputError as error:
            lines.append(f"A trace can't be learnt from it yet: {error}.")
    tables = _session_table(sessions, gaps), _column_tables(source, learnt_from, config)
    return "\n\n".join(["\n".join(lines), *tables])


def _describe_streams(source: Log) -> Iterator[str]:
    for stream in source.streams if len(source.streams) > 1 else ():
        places = [source.features.index(name) for name in stream]
        times = [s.times[np.isfinite(s.rows[:, places]).any(axis=1)] for s in source.sessions]
        steps = [clocks.interval(its) for its in times if len(its)]
        yield (
            f"A stream of {1 / np.median(steps):.3g} rows a second, in {len(steps)} session(s), "
            f"has {', '.join(map(repr, stream[:8]))}{', ...' if len(stream) > 8 else ''}."
        )


def _describe_observations(source: Log) -> Iterator[str]:
    noted = np.concatenate([s.observations.values for s in source.sessions if s.observations])
    for role, words in zip(("label", "second label"), noted.T, strict=False):
        counts = Counter(filter(None, words.tolist()))
        common = ", ".join(f"{word!r} {count:,}" for word, count in counts.most_common(12))
        if role in source.roles:
            yield f"{source.roles[role]!r} has {counts.total():,} observation(s): {common}."


def _describe_gaps(gaps: Floats) -> str:
    if not len(gaps):
        return "No gap is longer than a window."
    return (
        f"{len(gaps):,} gap(s) are longer than a window, and start it afresh: "
        f"{gaps.sum():,.1f} s in all, and {gaps.max():,.1f} s at most."
    )


def _session_table(sessions: Sequence[Session], gaps: Sequence[Floats]) -> str:
    rows = []
    for session, its_gaps in zip(sessions, gaps, strict=True):
        seconds, noted = np.ptp(session.times), session.observations
        rate = f"{1 / windows.row_interval([session]):.3g}" if seconds else ""
        labelled = f"{len(noted.times):,}" if noted else f"{np.isfinite(session.labels).mean():.0%}"
        figures = f"{len(session.times):,}", f"{seconds:,.1f}", rate, str(len(its_gaps)), labelled
        rows.append([repr(session.player), repr(session.name), *figures])
    header = ["player", "session", "rows", "seconds", "rate", "gaps", "labelled"]
    if len(rows) <= _MOST_SESSIONS:
        return as_text([header, *rows])
    by_length = np.argsort([np.ptp(session.times) for session in sessions], kind="stable")
    shown = [*by_length[: _MOST_SESSIONS // 2], *by_length[-_MOST_SESSIONS // 2 :]]
    table = as_text([header, *(rows[index] for index in shown)])
    return f"The shortest and the longest sessions:\n{table}"


def _column_tables(source: Log, learnt_from: Sequence[Session], config: Config) -> str:
    left_out = source.left_out | leaks.unusable(source, learnt_from)
    sessions = source.sessions
    filled = np.sum([np.isfinite(s.rows).sum(axis=0) for s in sessions], axis=0)
    share = filled / sum(len(session.times) for session in sessions)
    lows, highs = (end.reduce([end.reduce(s.rows) for s in sessions]) for end in (np.fmin, np.fmax))
    features = [
        [
            repr(name),
            "event" if name in source.events or columns.matches(name, config.events) else "feature",
            f"{share[index]:.1%}",
            f"{lows[index]:.6g}",
            f"{highs[index]:.6g}",
        ]
        for index, name in enumerate(source.features)
        if name not in left_out
    ]
    roles = {column: role for role, column in source.roles.items()}
    roles |= {name: f"left out: {why}" for name, why in left_out.items()}
    tables = [
        [["column", "role", "filled", "least", "greatest"], *features],
        [["column", "role"], *([repr(name), role] for name, role in roles.items())],
    ]
    return "\n\n".join(map(as_text, tables))
