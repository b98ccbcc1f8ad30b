"""What the command line prints about a run, a bundle or a log."""

import os
from pathlib import Path

from ...benchmarks.report import tables
from ...edge import Bundle
from ...edge.bundle import ABOUT
from ...edge.errors import require
from ..config import Config
from ..run import Run
from ..tasks import task


def run_summary(run: Run, out: str | os.PathLike[str]) -> str:
    results = run.results
    parts = [tables.SIMULATED] if results.simulated else []
    parts += task(run.config).summary(run) + tables.teaching(results)
    if results.rows:
        parts.append(tables.as_text(tables.speed(results.rows)))
        if run.manifest.screen:
            parts[-1] += "\nThe CCC here is of the sample of test windows that the run keeps."
    if not run.bundle:
        step = "export" if "pruned" in run.networks or run.config.pruner == "none" else "prune"
        return "\n\n".join([*parts, f"Saved {out}. The next step is `affectedge {step}`."])
    if run.manifest.scaled_by_session:
        note = "Its features were scaled over whole sessions, so this model can't stream in a game."
        return "\n\n".join([*parts, f"The report is {Path(out) / 'report.html'}. {note}"])
    features = run.manifest.framing.features
    frame = ", ".join([*(f"{name!r}: ..." for name in features[:2]), *["..."][: len(features) - 2]])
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
    reads = tables.as_text([["feature", "over a tick", "median"], *features])
    if bundle.manifest.screen:
        runs = f"Its runtimes use {bundle.manifest.native_precision} unless told otherwise."
        reads = bundle.read(ABOUT).decode().strip()
    parts = [
        *([tables.SIMULATED] if bundle.manifest.simulated else []),
        f"Predicts {', '.join(map(repr, bundle.manifest.outputs))} from {framing.window_ticks} "
        f"tick(s) of {framing.tick_seconds:g} s. Every file matches its hash.\n{runs}",
        reads,
        tables.as_text([["file", "bytes"], *files]),
    ]
    return "\n\n".join(parts)


def log_summary(config: Config) -> str:
    require("logs")
    from .inspecting import summary

    return summary(config)
