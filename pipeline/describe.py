"""What the command line prints about a run, a bundle or a log."""

import os
from pathlib import Path

from ..benchmarks import tables
from ..edge import Bundle
from ..edge.errors import require
from ..train import datasets
from .config import Config
from .run import Run


def run_summary(run: Run, out: str | os.PathLike[str]) -> str:
    results = run.results
    parts = [tables.SIMULATED] if results.simulated else []
    parts.append(tables.as_text(tables.accuracy(results, run.networks)))
    if results.rows:
        parts.append(tables.as_text(tables.speed(results.rows)))
    if not run.bundle:
        step = "export" if "pruned" in run.networks or run.config.pruner == "none" else "prune"
        return "\n\n".join([*parts, f"Saved {out}. The next step is `affectedge {step}`."])
    if run.manifest.scaled_by_session:
        note = "Its features were scaled over whole sessions, so this model can't stream in a game."
        return "\n\n".join([*parts, f"The report is {Path(out) / 'report.html'}. {note}"])
    features = run.manifest.framing.features
    frame = ", ".join([*(f"{name!r}: ..." for name in features[:2]), *["..."][: len(features) - 2]])
    parts += [
        f"{results.weights_removed:.1%} of the weights are removed. "
        f"The report is {Path(out) / 'report.html'}. In your game:",
        "    from affectedge.edge import Predictor\n\n"
        f"    model = Predictor.load({(Path(out) / 'bundle').as_posix()!r})\n"
        f"    # Each frame, pass a dict with the names in model.features: {{{frame}}}\n"
        "    score = model.push(values, seconds)  # None until the first window is full",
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
    parts = [
        *([tables.SIMULATED] if bundle.manifest.simulated else []),
        f"Predicts {', '.join(map(repr, bundle.manifest.outputs))} from {framing.window_ticks} "
        f"tick(s) of {framing.tick_seconds:g} s. Every file matches its hash.\n"
        f"The native backend runs {bundle.manifest.native_precision} unless told otherwise.",
        tables.as_text([["feature", "over a tick", "median"], *features]),
        tables.as_text([["file", "bytes"], *files]),
    ]
    return "\n\n".join(parts)


def log_summary(config: Config) -> str:
    require("logs")
    from ..train import data
    from ..train.logs import read_log

    with datasets.locate(config.logs) as paths:
        source = read_log(paths, config.log_options, need_label=False)
    sessions = source.sessions
    roles = dict.fromkeys(source.features, "feature")
    left_out = source.left_out | data.unusable(source.features, sessions)
    roles |= {name: f"left out: {why}" for name, why in left_out.items()}
    roles = {column: role for role, column in source.roles.items()} | roles
    parts = [
        f"{sum(len(session.times) for session in sessions):,} rows in {len(paths)} file(s): "
        f"{len({session.player for session in sessions})} player(s), {len(sessions)} session(s), "
        f"{1 / data.row_interval(sessions):.3g} rows a second, "
        f"ticks of {data.tick_seconds(sessions):g} s.",
        tables.as_text([["column", "role"], *([repr(name), roles[name]] for name in roles)]),
    ]
    return "\n\n".join(parts)
