"""report.html: one page that needs no other file."""

from pathlib import Path

import jinja2

from ..edge import Manifest, Network
from ..edge.samples import Samples
from . import plots, tables
from .harness import FRAMES_PER_SECOND
from .results import Results

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=jinja2.StrictUndefined,
    autoescape=True,
)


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
            "costs": plots.costs(results) if results.dense_rows else "",
        }
    page = _TEMPLATES.get_template("report.html.j2").render(
        results=results,
        manifest=manifest,
        seed=seed,
        accuracy=accuracy,
        figures=figures,
        frames_per_second=FRAMES_PER_SECOND,
        accuracy_table=tables.accuracy(results, networks),
        speed_table=tables.speed(results.rows),
        dense_table=tables.against_dense(results) if results.dense_rows else None,
    )
    return page.encode()
