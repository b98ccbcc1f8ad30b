"""This module finds the unit of a time column, and puts a session's rows in order of time."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...edge import Floats, InputError, Ints
from .columns import TIME_UNITS

RowSelection = Ints | slice

_STRETCH = 11  # more rows than this in order are no accident of shuffling
_COPIES = 3  # more equal rows than this at one time are a paused game


def unwrap_midnight(times: Floats, sessions: Sequence[RowSelection]) -> Floats:
    """Unwrap times of day, which go back to zero at midnight."""
    if np.nanmax(times) < TIME_UNITS["days"]:
        times = times.copy()
        for rows in sessions:
            times[rows] = np.unwrap(times[rows], period=TIME_UNITS["days"])
    return times


def unit_of(times: Floats, regular: bool, column: str) -> str:
    """Infer the unit of one session's numeric times. Steps of sparse rows say nothing of it."""
    times = np.unique(times)
    for unit in ("s", "ms", "us", "ns"):  # Unix time tells its unit by its size
        if 1e9 < times[0] * TIME_UNITS[unit] < 1e10:
            return unit
    step = float(np.median(np.diff(times))) if regular and len(times) > 1 else 0.25
    if step < 2e-4 or step >= 16 or (step >= 1 and step * len(times) > 4 * 3600):
        raise InputError(
            f"{column} steps by {step:g} over {len(times)} rows, so it may not be in seconds; "
            f"give its unit with --time-unit ({', '.join(TIME_UNITS)})"
        )
    return "s"


def in_order(times: Floats, values: Sequence[Floats], whose: str) -> RowSelection:
    """Return the rows to keep, sorted by time and with each repeated row once."""
    keep: RowSelection = slice(None)
    steps = np.diff(times)
    if (steps < 0).any():
        # Equal rows in a row may be frames that a coarse clock can't tell apart.
        records = _records(times, values, keep)
        run = np.cumsum(np.append(True, records[1:] != records[:-1]))
        _, first_seen, same_as = np.unique(records, return_index=True, return_inverse=True)
        keep = np.flatnonzero(run == run[first_seen[same_as]])
        if _restarts(times[keep]):
            raise InputError(
                f"{whose} starts again within one session; tell the sessions apart with a "
                "session column (--session), or with a file each"
            )
        keep = keep[np.argsort(times[keep], kind="stable")]
        steps = np.diff(times[keep])
    ordered = times[keep]
    if (steps == 0).any() and (ordered[_COPIES:] != ordered[:-_COPIES]).all():
        rows, tied = np.arange(len(times))[keep], np.flatnonzero(steps == 0)
        if (_records(times, values, rows[tied]) == _records(times, values, rows[tied + 1])).all():
            keep = np.delete(rows, tied + 1)  # the clock tells all other rows apart
    if ordered[-1] - ordered[0] > 1e9:
        raise InputError(
            f"{whose} runs from {ordered[0]:g} to {ordered[-1]:g} s within one session; "
            "correct the time that is out of place"
        )
    return keep


def _records(times: Floats, values: Sequence[Floats], rows: RowSelection) -> NDArray[Any]:
    """Return each row's bytes, which compare equal where NaN would not."""
    content = np.column_stack([times[rows], *(columns[rows] for columns in values)])
    return np.ascontiguousarray(content).view(f"V{content[0].nbytes}").ravel()


def _restarts(times: Floats) -> bool:
    """Say whether two long stretches of rows cover the same time. Shuffled rows have none."""
    edges = np.concatenate([[0], np.flatnonzero(np.diff(times) < 0) + 1, [len(times)]])
    runs = [times[edges[i] : edges[i + 1]] for i in np.flatnonzero(np.diff(edges) > _STRETCH)]
    return any(
        min(((x >= y[0]) & (x <= y[-1])).sum() for x, y in ((a, b), (b, a))) > _STRETCH
        for a, b in pairwise(runs)
    )


def merged(clocks: Sequence[Floats]) -> tuple[Floats, list[Ints]]:
    """Return the union of sorted clocks, and where in it each one's rows fall."""
    moments = np.unique(np.concatenate(clocks))
    counts = [np.bincount(np.searchsorted(moments, t), minlength=len(moments)) for t in clocks]
    most = np.max(counts, axis=0)
    firsts = np.cumsum(most) - most
    places = [
        np.repeat(firsts, count) + np.arange(len(times)) - np.searchsorted(times, times)
        for times, count in zip(clocks, counts, strict=True)
    ]
    return np.repeat(moments, most), places


def interval(times: Floats) -> float:
    """Return the median step between sorted times."""
    steps = np.diff(times)
    return float(np.median(steps[steps > 0])) if steps.any() else np.inf
