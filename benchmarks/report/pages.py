"""report.html: one page that needs no other file."""

from pathlib import Path
from typing import Any

import jinja2

from ...edge import Manifest, Network
from ...edge.samples import Samples
from ..measure.harness import FRAMES_PER_SECOND
from . import plots, state_plots, state_tables, tables
from .results import Results

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=jinja2.StrictUndefined,
    autoescape=True,
)


def page(
    template: str, results: Results, manifest: Manifest, figures: dict[str, str], **own: Any
) -> bytes:
    """A template that extends run.html.j2, which shows what every task's run has."""
    with plots.style():
        costs = plots.costs(results) if results.dense_rows else ""
    text = TEMPLATES.get_template(template).render(
        results=results,
        manifest=manifest,
        tag=" (simulated)" if results.simulated else "",
        figures={**figures, "costs": costs},
        frames_per_second=FRAMES_PER_SECOND,
        teaching=tables.teaching(results),
        speed_table=tables.speed(results.rows),
        dense_table=tables.against_dense(results) if results.dense_rows else None,
        **own,
    )
    return text.encode()


def report(
    results: Results, manifest: Manifest, networks: dict[str, Network], test: Samples, seed: int
) -> bytes:
    """`networks` holds "dense", and "pruned" where there is one."""
    shipped = "pruned" if "pruned" in networks else "dense"
    accuracy = results.accuracy[shipped]
    predicted = test.through(networks[shipped])[:, 0]
    with plots.style():
        figures = {
            "traces": plots.traces(test, predicted, accuracy.by_player, manifest.outputs[0]),
            "players": plots.players(results, shipped),
        }
    own = {"accuracy": accuracy, "accuracy_table": tables.accuracy(results, networks)}
    return page("report.html.j2", results, manifest, figures, seed=seed, measure="CCC", **own)


def state_report(
    results: Results, manifest: Manifest, networks: dict[str, Network], seed: int
) -> bytes:
    shipped = "pruned" if "pruned" in networks else "dense"
    with plots.style():
        figures = {
            "roc": state_plots.roc(results, shipped),
            "calibration": state_plots.calibration(results, shipped),
        }
    own = {"shipped": shipped, "network": networks[shipped], "tables": state_tables}
    return page("states.html.j2", results, manifest, figures, seed=seed, measure="AUC", **own)
