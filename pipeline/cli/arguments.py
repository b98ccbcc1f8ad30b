"""Each command's arguments, from the command line and from --config."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import Field, fields
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from ...benchmarks.measure import gate
from ...benchmarks.measure.harness import FRAMES_PER_SECOND
from ...benchmarks.measure.rows import PACED_FRAMES
from ...edge import InputError, backends
from ...edge.bundle import PRECISIONS
from ...train.logs import datasets
from .. import grid, job, measuring
from ..config import Config, flag, read_options

_GROUPS = {
    "log": "reading logs",
    "video": "reading videos",
    "train": "training",
    "states": "detecting states (--task states)",
    "prune": "pruning",
    "export": "exporting",
}
# command -> the steps whose options it takes, and its first argument
_TAKES: dict[str, tuple[tuple[str, ...], str]] = {
    "demo": ((), ""),
    "annotate": ((), "VIDEO"),
    "build": (("logs", "log", "video", "train", "states", "prune", "export"), ""),
    "train": (("logs", "log", "video", "train", "states"), ""),
    "prune": (("logs", "log", "prune"), "RUN|MODEL.onnx"),
    "export": (("export",), "RUN"),
    "predict": (("logs", "log", "video"), "BUNDLE"),
    "bench": ((), "RUN|BUNDLE"),
    "sweep": (("logs",), ""),
    "inspect": (("logs", "log"), ""),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def _add_options(parser: argparse.ArgumentParser, steps: Sequence[str]) -> None:
    if "logs" in steps:
        about = f"log files, folders of them, or {', '.join(datasets.NAMES)}"
        parser.add_argument("logs", nargs="*", metavar="LOG", help=about)
    if steps:
        parser.add_argument("--config", metavar="FILE", help="a TOML file of these options")
    for step in filter(_GROUPS.__contains__, steps):
        group = parser.add_argument_group(_GROUPS[step])
        for option in (option for option in fields(Config) if option.metadata["step"] == step):
            _add_option(group, option, option.default, several=option.default == ())


def _add_option(group: Any, option: Field[Any], default: Any, several: bool) -> None:
    """With `several`, values add up when the option is repeated. Else the last one counts."""
    if isinstance(default, tuple):
        default = ",".join(map(str, default))
    about = option.metadata["about"] + ("" if default in (None, "") else f" [{default}]")
    action, metavar = "append" if several else "store", option.metadata["metavar"]
    group.add_argument(flag(option.name), action=action, metavar=metavar, help=about)


def _add_named(group: Any, names: Sequence[str]) -> None:
    for option in (option for option in fields(Config) if option.name in names):
        _add_option(group, option, option.default, several=option.default == ())


def _add_sweep_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", required=True, help="where to write, or resume")
    about = f"{' or '.join(grid.PROTOCOL_NAMES)}: a paper's experiment, but for the options given"
    parser.add_argument("--protocol", metavar="NAME", help=about)
    parser.add_argument("--seeds", metavar="N", help=f"how many, from --seed on [{grid.SEEDS}]")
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
    shared = parser.add_argument_group("for every model")
    teaching = parser.add_argument_group(
        "for --protocol privileged, where --window and --alpha take several, and a seed is a repeat"
    )
    for option in fields(Config):
        if option.name in grid.AXES:
            usual = grid.AXES[option.name]
            _add_option(axes, option, usual[0] if option.name == "hidden" else usual, several=True)
        elif option.name in grid.SHARED:
            _add_option(shared, option, option.default, several=option.default == ())
        elif option.name in grid.TEACHING:
            _add_option(teaching, option, option.default, several=option.default == ())
    about = "a network may train for, if it has not stopped improving [200]"
    teaching.add_argument("--max-epochs", metavar="N", help=about)


def _add_annotate_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="PAGE", help="[VIDEO, ending in .html]")
    parser.add_argument("--log", help="the session's log [VIDEO, ending in .csv, if there is one]")
    for name in ("player", "session"):
        parser.add_argument(flag(name), metavar="ID", help="[the log's]")
    about = "the log's time at the video's first frame [that of the log's first row]"
    parser.add_argument("--offset", type=float, metavar="SECONDS", help=about)
    parser.add_argument("--link", action="store_true", help="link to the video, not embed it")


def _add_bench_options(parser: argparse.ArgumentParser) -> None:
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


def _parser(name: str, description: str) -> argparse.ArgumentParser:
    steps, first = _TAKES[name]
    parser = _Parser(f"affectedge {name}", description=description, allow_abbrev=False)
    if first:
        parser.add_argument(first.partition("|")[0].lower(), metavar=first)
    _add_options(parser, steps)
    if name == "demo":
        parser.add_argument("--out", metavar="RUN", default="demo-run", help="[demo-run]")
    if name in ("build", "train"):
        parser.add_argument("--out", metavar="RUN", required=True, help="where to write")
    if name in ("prune", "export"):
        parser.add_argument("--out", metavar="RUN", help="write a new run, and leave this one")
    if name in ("demo", "build", "export"):
        about = "leave latency and memory unmeasured"
        parser.add_argument("--no-bench", dest="bench", action="store_false", help=about)
    if name in ("predict", "bench"):
        about = "measure only this one" if name == "bench" else "[the bundle's default]"
        parser.add_argument("--backend", choices=backends.NAMES, help=about)
        parser.add_argument("--precision", choices=PRECISIONS, help=about)
    if name == "bench":
        _add_bench_options(parser)
    if name == "sweep":
        _add_sweep_options(parser)
    if name == "prune":
        own = parser.add_argument_group(
            "for an ONNX file, whose LOG may be an .npz of x, y, groups"
        )
        _add_named(own, job.OWN_MODEL)
    if name == "inspect":
        _add_named(parser, ("task", "observer"))
    if name == "annotate":
        _add_annotate_options(parser)
    return parser


def parse(
    name: str, description: str, arguments: Sequence[str]
) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The command's own arguments, and those options of a run that were given."""
    steps, _ = _TAKES[name]
    # argparse would take a list that starts with a negative number for an option.
    arguments = [f" {word}" if re.fullmatch(r"-[\d.]+,.*", word) else word for word in arguments]
    args = _parser(name, description).parse_intermixed_args(arguments)  # LOG may follow an option
    options: dict[str, Any] = {}
    if steps and args.config:
        # A run's own config.toml names its logs, which pruning a run doesn't take.
        steps = ("prune",) if name == "prune" and Path(args.run).is_dir() else steps
        read = grid.read_options if name == "sweep" else partial(read_options, steps=steps)
        options = read(args.config)
    for option in (*grid.NAMES, *grid.TEACHING) if name == "sweep" else vars(Config()):
        if (value := getattr(args, option, None)) not in (None, []):
            patterns = isinstance(value, list) and option not in ("logs", "hidden", "scores")
            options[option] = ",".join(value) if patterns else value
    return args, options
