"""Each function here adds one command's arguments to its subparser, and has that command's name."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from ...benchmarks.measure import gate
from ...benchmarks.measure.harness import FRAMES_PER_SECOND
from ...benchmarks.measure.rows import PACED_FRAMES
from ...edge import backends
from ...edge.bundle import PRECISIONS
from ...train.logs import datasets
from .. import job, measuring, sweep_options
from ..config import Config, flag, read_options

_OPTIONS = {option.name: option for option in fields(Config)}
_GROUPS = {
    "log": "reading logs",
    "video": "reading videos",
    "train": "training",
    "states": "detecting states (--task states)",
    "prune": "pruning",
    "export": "exporting",
}


def demo(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="RUN", default="demo-run", help="[demo-run]")
    _add_no_bench(parser)


def annotate(parser: ArgumentParser) -> None:
    parser.add_argument("video", metavar="VIDEO")
    parser.add_argument("--out", metavar="PAGE", help="[VIDEO, ending in .html]")
    parser.add_argument("--log", help="the session's log [VIDEO, ending in .csv, if there is one]")
    for name in ("player", "session"):
        parser.add_argument(flag(name), metavar="ID", help="[the log's]")
    about = "the log's time at the video's first frame [that of the log's first row]"
    parser.add_argument("--offset", type=float, metavar="SECONDS", help=about)
    parser.add_argument("--link", action="store_true", help="link to the video, not embed it")


def build(parser: ArgumentParser) -> None:
    _add_steps(parser, "logs", "log", "video", "train", "states", "prune", "export")
    parser.add_argument("--out", metavar="RUN", required=True, help="where to write")
    _add_no_bench(parser)


def train(parser: ArgumentParser) -> None:
    _add_steps(parser, "logs", "log", "video", "train", "states")
    parser.add_argument("--out", metavar="RUN", required=True, help="where to write")


def prune(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN|MODEL.onnx")
    _add_steps(parser, "logs", "log", "prune")
    parser.add_argument("--out", metavar="RUN", help="write a new run, and leave this one")
    own = parser.add_argument_group("for an ONNX file, whose LOG may be an .npz of x, y, groups")
    _add_options(own, job.OWN_MODEL)


def export(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    _add_steps(parser, "export")
    parser.add_argument("--out", metavar="RUN", help="write a new run, and leave this one")
    _add_no_bench(parser)


def predict(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE")
    _add_steps(parser, "logs", "log", "video")
    _add_artifact(parser, "[the bundle's default]")


def bench(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN|BUNDLE")
    _add_artifact(parser, "measure only this one")
    about = f"host, {', '.join(measuring.EMULATED)} or ssh://user@host; may be repeated [host]"
    parser.add_argument("--target", action="append", help=about)
    parser.add_argument("--python", default="python3", help="on a board over ssh [python3]")
    about = f"paced calls, at {FRAMES_PER_SECOND} a second [{PACED_FRAMES}]"
    parser.add_argument("--frames", type=int, default=PACED_FRAMES, metavar="N", help=about)
    parser.add_argument("--json", action="store_true", help="print JSON, not a table")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write the checks as JUnit XML")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="write a summary")
    budgets = parser.add_argument_group("budgets, for the artifact that a game would load")
    budgets.add_argument("--baseline", type=Path, metavar="FILE", help="what --json printed before")
    for name, about in (
        ("min_ccc", "on the held-out players"),
        ("min_auc", "the same, for state detectors"),
        ("max_kb", "of the file"),
        ("max_instructions", "for one window, on an emulated target"),
        ("max_latency_us", "the 99th percentile, on a real machine"),
        ("tolerance", f"share by which to miss the baseline [{gate.Limits.tolerance}]"),
        ("latency_tolerance", f"the same for latency [{gate.Limits.latency_tolerance}]"),
    ):
        budgets.add_argument(flag(name), type=float, metavar="N", help=about)


def sweep(parser: ArgumentParser) -> None:
    usual = sweep_options.SPARSITY
    _add_steps(parser, "logs")
    parser.add_argument("--out", metavar="DIR", required=True, help="where to write, or resume")
    protocols = " or ".join(sweep_options.PROTOCOLS)
    about = f"{protocols}: a paper's experiment, but for the options given"
    parser.add_argument("--protocol", metavar="NAME", help=about)
    about = f"how many, from --seed on [{usual.settings['seeds']}]"
    parser.add_argument("--seeds", metavar="N", help=about)
    for name, about in (
        ("bench", "also measure bytes, latency and memory"),
        ("each", "take each LOG as a data set of its own"),
    ):
        parser.add_argument(flag(name), action="store_const", const=True, help=about)
    about = "a Python file that calls register_score"
    parser.add_argument("--scores", action="append", metavar="FILE", help=about)
    parser.add_argument("--jobs", type=int, metavar="N", help="processes [one for each core]")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on a Dask cluster")
    axes = parser.add_argument_group("the grid: give several with commas, or by repeating --hidden")
    _add_options(axes, usual.axes, usual.axes | {"hidden": usual.axes["hidden"][0]})
    _add_options(parser.add_argument_group("for every model"), [*sweep_options.SHARED, "window"])
    teaching = parser.add_argument_group(
        "for --protocol privileged, where --window and --alpha take several, and a seed is a repeat"
    )
    _add_options(teaching, [*sweep_options.TEACHING, "alpha"])
    about = "a network may train for, if it has not stopped improving [200]"
    teaching.add_argument("--max-epochs", metavar="N", help=about)


def inspect(parser: ArgumentParser) -> None:
    _add_steps(parser, "logs", "log")
    _add_options(parser, ("task", "observer"))


def _add_no_bench(parser: ArgumentParser) -> None:
    about = "leave latency and memory unmeasured"
    parser.add_argument("--no-bench", dest="bench", action="store_false", help=about)


def _add_artifact(parser: ArgumentParser, about: str) -> None:
    parser.add_argument("--backend", choices=backends.NAMES, help=about)
    parser.add_argument("--precision", choices=PRECISIONS, help=about)


def _add_steps(parser: ArgumentParser, *steps: str) -> None:
    """Add the options of Config that belong to these steps, and --config, which may set them."""
    parser.set_defaults(steps=steps)
    parser.add_argument("--config", metavar="FILE", help="a TOML file of these options")
    for step in steps:
        if step == "logs":
            about = f"log files, folders of them, or {', '.join(datasets.NAMES)}"
            parser.add_argument("logs", nargs="*", metavar="LOG", help=about)
        else:
            _add_options(parser.add_argument_group(_GROUPS[step]), Config().of_step(step))


def _add_options(group: Any, names: Iterable[str], axes: Mapping[str, Any] | None = None) -> None:
    """Add options of Config. One that takes a list, or is among the `axes`, may be repeated."""
    for name in names:
        default, about = axes[name] if axes else _OPTIONS[name].default, _OPTIONS[name].metadata
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        text = about["about"] if shown in (None, "") else f"{about['about']} [{shown}]"
        action = "append" if axes or default == () else "store"
        group.add_argument(flag(name), action=action, metavar=about["metavar"], help=text)


def options_of(args: Namespace) -> dict[str, Any]:
    """Return the options that were given, by --config and then on the command line."""
    options: dict[str, Any] = {}
    is_sweep = args.command == "sweep"
    if path := getattr(args, "config", None):
        # A run's own config.toml names its logs, which pruning a run doesn't take.
        steps = ["prune"] if args.command == "prune" and Path(args.run).is_dir() else args.steps
        options = sweep_options.read_options(path) if is_sweep else read_options(path, steps)
    for name in {"protocol", *sweep_options.NAMES} if is_sweep else _OPTIONS:
        if (value := getattr(args, name, None)) not in (None, []):
            patterns = isinstance(value, list) and name not in ("logs", "hidden", "scores")
            options[name] = ",".join(value) if patterns else value
    return options
