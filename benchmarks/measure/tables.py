"""This module lays measured rows out as tables, for the terminal and for the reports."""

from collections.abc import Iterator, Sequence

from ..text import TextTable, number
from .rows import Row


def _metric_name(rows: Sequence[Row]) -> str:
    return "AUC" if any(row.auc is not None for row in rows) else "CCC"


def speed_table(rows: Sequence[Row]) -> TextTable:
    header = ["artifact", _metric_name(rows), "kB", "p50 us", "p99 us", "paced p50", "paced p99"]
    return [[*header, "load ms", "peak MB"]] + [
        [
            f"{row.backend} {row.precision}",
            number(row.ccc if row.auc is None else row.auc, 3),
            number(row.bytes, 1, per=1000),
            *(number(us, 2) for us in (row.latency_p50_us, row.latency_p99_us)),
            *(number(us, 1) for us in (row.paced_p50_us, row.paced_p99_us, row.load_ms)),
            number(row.peak_rss_kb, 0, per=1024),
        ]
        for row in rows
    ]


def instruction_table(rows: Sequence[Row]) -> TextTable:
    header = ["artifact", _metric_name(rows), "difference", "kB", "instructions"]
    return [[*header, "static B", "stack B"]] + [
        [
            f"{row.backend} {row.precision}",
            number(row.ccc if row.auc is None else row.auc, 3),
            "-" if row.max_difference is None else f"{row.max_difference:.0e}",
            number(row.bytes, 1, per=1000),
            *(number(count, 0) for count in (row.instructions, row.static_bytes, row.stack_bytes)),
        ]
        for row in rows
    ]


def by_target(rows: Sequence[Row]) -> Iterator[tuple[str, TextTable]]:
    for target in dict.fromkeys(row.target for row in rows):
        own = [row for row in rows if row.target == target]
        if board := own[0].board:
            state = {"governor": board.governor, "°C": board.celsius, "throttled": board.throttled}
            known = "".join(f", {key} {value}" for key, value in state.items() if value is not None)
            yield f"{target}: {board.model}{known}", speed_table(own)
        else:
            title = f"{target}, emulated: no time is measured. All but native count Python too."
            yield title, instruction_table(own)
