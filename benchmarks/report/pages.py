"""A run's report.html is one page that needs no other file."""

from pathlib import Path
from typing import Any

import jinja2

from ...edge import Manifest, Network, Samples
from ..measure.harness import FRAMES_PER_SECOND
from ..measure.tables import speed_table
from . import plots, state_plots, state_tables, tables
from .results import Results

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=jinja2.StrictUndefined,
    autoescape=True,
)


def report(
    results: Results, manifest: Manifest, networks: dict[str, Network], test: Samples, seed: int
) -> bytes:
    """Render the page of a run. `networks` holds "dense", and "pruned" where there is one."""
    shipped = "pruned" if "pruned" in networks else "dense"
    own: dict[str, Any]
    with plots.style():
        figures = {"costs": plots.costs(results) if results.dense_rows else ""}
        if manifest.task == "states":
            template = "states.html.j2"
            figures["roc"] = state_plots.roc(results, shipped)
            figures["calibration"] = state_plots.calibration(results, shipped)
            own = {"shipped": shipped, "network": networks[shipped], "tables": state_tables}
        else:
            template, accuracy = "report.html.j2", results.accuracy[shipped]
            predicted, output = test.predict_with(networks[shipped])[:, 0], manifest.outputs[0]
            figures["traces"] = plots.traces(test, predicted, accuracy.by_player, output)
            figures["players"] = plots.players(results, shipped)
            own = {"accuracy": accuracy, "accuracy_table": tables.accuracy(results, networks)}
    text = TEMPLATES.get_template(template).render(
        results=results,
        manifest=manifest,
        seed=seed,
        measure=manifest.metric.name,
        tag=" (simulated)" if results.simulated else "",
        figures=figures,
        frames_per_second=FRAMES_PER_SECOND,
        teaching=tables.teaching(results),
        speed_table=speed_table(results.rows),
        dense_table=tables.against_dense(results) if results.dense_rows else None,
        **own,
    )
    return text.encode()
