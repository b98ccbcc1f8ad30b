"""The tables that both the terminal and the report show. The first row of each is its header."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ..measure.rows import Row

if TYPE_CHECKING:
    from ...edge import Network
    from .results import Results

Table = list[list[str]]

SIMULATED = "Simulated players in a simulated game: these figures say nothing about real people."
MODEL_NAMES = {
    "pruned": "pruned network",
    "dense": "dense network",
    "ridge": "ridge baseline",
    "clock": "clock baseline",
}
_TEACHING = {"untaught": "dense, no teacher", "teacher": "teacher (lab only)"}


def _show(value: float | None, digits: int, per: float = 1) -> str:
    return "-" if value is None else f"{value / per:,.{digits}f}"


def accuracy(results: Results, networks: dict[str, Network]) -> Table:
    table = [["model", "test CCC", "95% interval", "shape", "weights"]]
    for name, title in ({"int8": "int8 network"} | MODEL_NAMES | _TEACHING).items():
        if found := results.accuracy.get(name):
            interval = "{:.3f} to {:.3f}".format(*found.interval) if found.interval else "-"
            network = networks.get(name)
            size = [network.shape, f"{network.weights:,}"] if network else ["-", "-"]
            table.append([title, f"{found.ccc:.3f}", interval, *size])
    return table


def teaching(results: Results) -> list[str]:
    """What came of a teacher, if there was one."""
    taught = ", ".join(f"{name} (alpha {a:g})" for name, a in results.alphas.items() if a)
    untaught = ", ".join(name for name, alpha in results.alphas.items() if not alpha)
    sentences = [f"A teacher with the privileged columns taught {taught}."] * bool(taught)
    sentences += [f"The model of {untaught} learnt from the labels alone (alpha 0)."] * bool(
        untaught
    )
    return [" ".join([*sentences, "The bundle reads no privileged column."])] * bool(sentences)


def _measure(rows: Sequence[Row]) -> str:
    return "AUC" if any(row.auc is not None for row in rows) else "CCC"


def speed(rows: Sequence[Row]) -> Table:
    header = ["artifact", _measure(rows), "kB", "p50 us", "p99 us", "paced p50", "paced p99"]
    return [[*header, "load ms", "peak MB"]] + [
        [
            f"{row.backend} {row.precision}",
            _show(row.ccc if row.auc is None else row.auc, 3),
            _show(row.bytes, 1, per=1000),
            *(_show(us, 2) for us in (row.latency_p50_us, row.latency_p99_us)),
            *(_show(us, 1) for us in (row.paced_p50_us, row.paced_p99_us, row.load_ms)),
            _show(row.peak_rss_kb, 0, per=1024),
        ]
        for row in rows
    ]


def counts(rows: Sequence[Row]) -> Table:
    header = ["artifact", _measure(rows), "difference", "kB", "instructions"]
    return [[*header, "static B", "stack B"]] + [
        [
            f"{row.backend} {row.precision}",
            _show(row.ccc if row.auc is None else row.auc, 3),
            "-" if row.max_difference is None else f"{row.max_difference:.0e}",
            _show(row.bytes, 1, per=1000),
            *(_show(count, 0) for count in (row.instructions, row.static_bytes, row.stack_bytes)),
        ]
        for row in rows
    ]


def by_target(rows: Sequence[Row]) -> Iterator[tuple[str, Table]]:
    for target in dict.fromkeys(row.target for row in rows):
        own = [row for row in rows if row.target == target]
        if board := own[0].board:
            state = (
                ("governor", board.governor),
                ("°C", board.celsius),
                ("throttled", board.throttled),
            )
            known = "".join(f", {name} {value}" for name, value in state if value is not None)
            yield f"{target}: {board.model}{known}", speed(own)
        else:
            yield (
                f"{target}, emulated: no time is measured. All but native count Python too.",
                counts(own),
            )


def against_dense(results: Results) -> Table:
    table = [["float32", "kB", "dense kB", "smaller", "p50 us", "dense p50 us", "faster"]]
    for row, dense in zip(results.float32_rows, results.dense_rows, strict=True):
        sizes = (_show(found.bytes, 1, per=1000) for found in (row, dense))
        times = (_show(found.latency_p50_us, 2) for found in (row, dense))
        faster = _show(dense.latency_p50_us, 1, per=row.latency_p50_us or 1)
        smaller = _show(dense.bytes, 1, per=row.bytes or 1)
        table.append([row.backend, *sizes, f"{smaller}x", *times, f"{faster}x"])
    return table


def as_text(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for first, *rest in table
    )


def as_cell(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return (
        f"'{cell}" if re.match(r"[=+\-@\t\r]", cell) and not re.fullmatch(r"-\d+", cell) else cell
    )


def escaped(text: str) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"[][\\`*_<>|&#~$]", r"\\\g<0>", " ".join(text.split()))


def as_markdown(table: Table) -> str:
    header, *rows = ([escaped(cell) for cell in row] for row in table)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
