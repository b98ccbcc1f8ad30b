"""These functions write the text and the tables of a sparsity study's report."""

from collections.abc import Iterator

import numpy as np

from ....train.traces.scoring import TITLES
from ...report import plots
from ...text import TextTable, as_text
from .. import page
from ..page import Part, Section
from ..running import Rows, Sweep
from . import drawings
from .drawings import percent
from .panel import Panel, mean, panels

_TIMED = {"latency_p50_us": "median call from Python, µs", "bytes": "library, bytes"}
_LISTED_FAILURES = 50


def ccc_table(panel: Panel) -> TextTable:
    """Tabulate test CCC, with a row for each level and a column for each way of getting there."""
    models = panel.pruners | {n: levels for n, levels in panel.baselines.items() if any(levels)}
    return [["removed", *models]] + [
        [percent(s), *(f"{mean(m[s], 'ccc'):.3f}" if s in m else "" for m in models.values())]
        for s in panel.levels
    ]


def baselines(panel: Panel) -> str:
    found = (f"{name} {mean(m[0], 'ccc'):.3f}" for name, m in panel.baselines.items() if 0 in m)
    return f"Baselines: {', '.join(found)}."


def summary(sweep: Sweep) -> list[str]:
    return [f"{p.title}: test CCC\n{as_text(ccc_table(p))}\n{baselines(p)}" for p in panels(sweep)]


def _measures(panel: Panel, prefix: str = "") -> TextTable:
    specs = {figure: ".5f" if figure == "loss_variance" else ".3f" for figure in TITLES}
    table = [["model", "removed", "seeds", *TITLES.values()]]
    for name, levels in (panel.pruners | panel.baselines).items():
        for level, rows in levels.items():
            means = (format(mean(rows, prefix + figure), spec) for figure, spec in specs.items())
            table.append([name, percent(level), str(len(rows)), *means])
    return table


def _pairs(panel: Panel) -> TextTable:
    figures = ("ccc", "worst_tenth_ccc", "validation_ccc", "validation_worst_tenth_ccc")
    table = [["pair", "removed", "CCC", "worst tenth", "validation CCC", "validation worst tenth"]]
    for level in filter(None, panel.levels):
        for a, b in panel.pairs(level):
            found = [panel.difference(a, b, level, figure) for figure in figures]
            if all(found):
                table.append([f"{a} less {b}", percent(level), *(f"{m:+.3f}" for m in found)])
    return table


def _artifacts(panel: Panel) -> TextTable:
    table = [["model", "removed", "artifact", "CCC", "kB", "p50 us", "p99 us", "peak MB"]]
    for name, levels in panel.artifacts.items():
        for level, rows in levels.items():
            table += [
                [
                    *(name, percent(level), f"{row['backend']} {row['precision']}"),
                    *(f"{row['ccc']:.3f}", f"{row['bytes'] / 1000:,.1f}"),
                    *(f"{row[f'latency_p{rank}_us']:.2f}" for rank in (50, 99)),
                    f"{(row['peak_rss_kb'] or np.nan) / 1024:.0f}",
                ]
                for row in rows
                if row["seed"] == rows[0]["seed"]
            ]
    return table


def _parts(panel: Panel) -> Iterator[Part]:
    yield Part(
        "CCC against sparsity",
        "Means over seeds, with 95% intervals. Each seed splits the players anew. Scratch is a "
        "dense network of that size, trained from the start by the same recipe. A constant output "
        f"has a CCC of 0, which may be above the worst tenth's. {baselines(panel)}",
        drawings.curves(panel),
        ccc_table(panel),
    )
    if panel.artifacts:
        machine = next(rows for m in panel.artifacts.values() for rows in m.values())[0]["machine"]
        about = (
            f"Medians over seeds, of the artifact that a game would load, on {machine}. "
            "The table has every artifact of the first seed."
        )
        yield Part("Fronts", about, drawings.fronts(panel, _TIMED), _artifacts(panel), folded=True)
    else:
        about = "Run again with --bench for bytes and latency. No training is repeated."
        yield Part("Fronts", about, drawings.fronts(panel, {"weights": "weights left"}))
    about = "The median, the middle half and the middle 90% of every seed's test players."
    yield Part("Spread across players", about, drawings.spread(panel))
    if (pairs := _pairs(panel))[1:]:
        reference = next(name for name, levels in panel.pruners.items() if any(levels))
        about = "Both pruners of a pair cut the same network, so these are taken seed by seed."
        figure = drawings.differences(panel, reference)
        yield Part("Paired differences", about, figure, pairs, folded=True)
    about = (
        "Loss is a player's mean squared error. Direction is how often the model moves the way "
        "that the label does; chance is 0.5."
    )
    yield Part("Test players", about, table=_measures(panel), folded=True)
    about = "Choose a pruner or a setting by these, and not by the test players."
    yield Part("Validation players", about, table=_measures(panel, "validation_"), folded=True)


def failures(rows: Rows) -> TextTable:
    columns = ("dataset", "recipe", "hidden", "pruner", "baseline", "sparsity", "seed")
    return [["model", "error"]] + [
        [", ".join(f"{name} {row[name]}" for name in columns if name in row), row["error"]]
        for row in rows[:_LISTED_FAILURES]
    ]


def report(sweep: Sweep) -> dict[str, bytes]:
    with plots.style():
        sections = [Section(p.title, p.simulated, list(_parts(p))) for p in panels(sweep)]
        if failed := sweep.failed:
            about = f"{len(failed)} model(s) failed. Running the sweep again tries only those."
            part = Part("Models", about, table=failures(failed))
            sections.insert(0, Section("Failed", False, [part]))
        return page.files("Sparsity against accuracy", sweep, sections)
