"""These functions write the summaries that are printed of a run, a bundle or a sweep."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ...benchmarks.measure.tables import speed_table
from ...benchmarks.report import state_tables, tables
from ...benchmarks.text import SIMULATED, as_text
from ...edge import Bundle
from ...edge.bundle import README
from ..run import Run

if TYPE_CHECKING:
    from ...benchmarks.sweep.running import Sweep


def run_summary(run: Run, out: str | os.PathLike[str]) -> str:
    results = run.results
    parts = [SIMULATED] if results.simulated else []
    if results.study:
        parts += state_tables.summary(results, results.study)
    else:
        parts.append(as_text(tables.accuracy(results, run.networks)))
    parts += tables.teaching(results)
    if results.rows:
        parts.append(as_text(speed_table(results.rows)))
        if len(run.holdout) >= run.manifest.input.stored_windows:
            parts[-1] += "\nThe CCC here is of the sample of test windows that the run keeps."
    if not run.bundle:
        step = "export" if "pruned" in run.networks or run.config.pruner == "none" else "prune"
        return "\n\n".join([*parts, f"Saved {out}. The next step is `affectedge {step}`."])
    if run.manifest.scaled_by_session:
        note = "Its features were scaled over whole sessions, so this model can't stream in a game."
        return "\n\n".join([*parts, f"The report is {Path(out) / 'report.html'}. {note}"])
    features = run.manifest.framing.features
    frame = ", ".join(f"{name!r}: ..." for name in features[:2])
    frame += ", ..." if len(features) > 2 else ""
    found = "probabilities" if run.manifest.task == "states" else "score"
    given, about = "values", f"a dict with the names in model.features: {{{frame}}}"
    if run.manifest.screen:
        given, about = "screen", "the screen at any size, as uint8 [height, width, RGB]"
    parts += [
        f"{results.weights_removed:.1%} of the weights are removed. "
        f"The report is {Path(out) / 'report.html'}. In your game:",
        "    from affectedge.edge import Predictor\n\n"
        f"    model = Predictor.load({(Path(out) / 'bundle').as_posix()!r})\n"
        f"    # Each frame, pass {about}\n"
        f"    {found} = model.push({given}, seconds)  # None until the first window is full",
    ]
    return "\n\n".join(parts)


def bundle_summary(path: Path) -> str:
    bundle = Bundle.open(path)
    framing = bundle.manifest.framing
    files = [[name, f"{len(content):,}"] for name, content in bundle.files.items()]
    features = [
        [repr(name), "sum" if name in framing.events else "mean", f"{median:.6g}"]
        for name, median in zip(framing.features, framing.medians, strict=True)
    ]
    runs = f"The native backend runs {bundle.manifest.native_precision} unless told otherwise."
    reads = as_text([["feature", "over a tick", "median"], *features])
    if bundle.manifest.screen:
        runs = f"Its runtimes use {bundle.manifest.native_precision} unless told otherwise."
        reads = bundle.read(README).decode().strip()
    parts = [
        *([SIMULATED] if bundle.manifest.simulated else []),
        f"Predicts {', '.join(map(repr, bundle.manifest.outputs))} from {framing.window_ticks} "
        f"tick(s) of {framing.tick_seconds:g} s. Every file matches its hash.\n{runs}",
        reads,
        as_text([["file", "bytes"], *files]),
    ]
    return "\n\n".join(parts)


def sweep_summary(found: Sweep, out: str) -> str:
    from ...benchmarks.sweep.privileged import report as privileged
    from ...benchmarks.sweep.sparsity import report as sparsity

    parts = [SIMULATED] if found.simulated else []
    parts += privileged.summary(found) if "differences" in found.tables else sparsity.summary(found)
    return "\n\n".join([*parts, f"The report is {Path(out) / 'report.html'}."])
