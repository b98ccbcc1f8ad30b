"""Each command's options, and what it prints."""

import argparse
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import Field, asdict, fields
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from ..benchmarks import gate, tables
from ..benchmarks.harness import FRAMES_PER_SECOND
from ..benchmarks.rows import PACED_FRAMES
from ..edge import CheckFailed, InputError, Predictor, backends
from ..edge.bundle import MANIFEST, PRECISIONS
from ..train.datasets import DATA_SETS, SIMULATED
from . import annotate, describe, grid, job, measuring, replay, sweeping
from .config import Config, flag, read_options

log = logging.getLogger(__name__)

Command = Callable[[argparse.Namespace, dict[str, Any]], None]
_GROUPS = {
    "log": "reading logs",
    "video": "reading videos",
    "train": "training",
    "states": "detecting states (--task states)",
    "prune": "pruning",
    "export": "exporting",
}


def _demo(args: argparse.Namespace, options: dict[str, Any]) -> None:
    _build(args, {"logs": SIMULATED, "events": "firing"})


def _annotate(args: argparse.Namespace, options: dict[str, Any]) -> None:
    given = {name: getattr(args, name) for name in ("player", "session", "offset", "link")}
    page = annotate.annotate(args.video, args.out, args.log, **given)
    print(f"Open {page} in a browser. Put the file that it saves beside the log, for `build`.")


def _build(args: argparse.Namespace, options: dict[str, Any]) -> None:
    print(describe.run_summary(job.build(Config(**options), args.out, args.bench), args.out))


def _train(args: argparse.Namespace, options: dict[str, Any]) -> None:
    print(describe.run_summary(job.train(Config(**options), args.out), args.out))


def _prune(args: argparse.Namespace, options: dict[str, Any]) -> None:
    if not args.out and Path(args.run).is_file():
        raise InputError("pruning a model writes a run; name its folder with --out")
    run = job.prune(args.run, options.pop("logs", None), out=args.out, **options)
    print(describe.run_summary(run, args.out or args.run))


def _sweep(args: argparse.Namespace, options: dict[str, Any]) -> None:
    where = {"jobs": args.jobs, "scheduler": args.scheduler}
    found = sweeping.sweep(options.pop("logs", ()), args.out, **where, **options)
    print(sweeping.summary(found, options.get("protocol"), args.out))
    if failed := found.failed:
        raise CheckFailed(
            f"{len(failed)} model(s) failed, the first with {failed[0]['error']}; "
            "the others are saved, and running this again tries only those"
        )


def _export(args: argparse.Namespace, options: dict[str, Any]) -> None:
    run = job.export(args.run, args.out, args.bench, **options)
    print(describe.run_summary(run, args.out or args.run))


def _predict(args: argparse.Namespace, options: dict[str, Any]) -> None:
    model = Predictor.load(args.bundle, args.backend, args.precision)
    traces = replay.predict(model, options.pop("logs", ()), **options)
    if model.manifest.simulated:
        log.info("this model was trained on simulated players")
    replay.write_csv(traces, model.manifest.outputs, sys.stdout)


def _bench(args: argparse.Namespace, options: dict[str, Any]) -> None:
    given = {field.name: getattr(args, field.name) for field in fields(gate.Limits)}
    given["baseline"] = args.baseline and gate.read_baseline(args.baseline)
    limits = gate.Limits(**{name: value for name, value in given.items() if value is not None})
    how = {name: getattr(args, name) for name in ("backend", "precision", "frames", "python")}
    found = measuring.bench(args.run, args.target or ["host"], limits, **how)
    if args.json:
        print(json.dumps(asdict(found), indent=2))
    else:
        parts = [
            f"{title}\n{tables.as_text(table)}" for title, table in tables.by_target(found.rows)
        ]
        print(*[tables.SIMULATED] * found.simulated, *parts, sep="\n\n")
    if args.junit:
        args.junit.write_bytes(gate.junit(found.checks, found.simulated))
    if args.markdown:
        args.markdown.write_text(gate.markdown(found.rows, found.checks, found.simulated), "utf-8")
    if found.failed:
        raise CheckFailed("; ".join(f"{c.artifact}: {c.figure}: {c.detail}" for c in found.failed))


def _inspect(args: argparse.Namespace, options: dict[str, Any]) -> None:
    config = Config(**options)
    path = Path(config.logs[0] if len(config.logs) == 1 else os.devnull)
    if any((folder / MANIFEST).exists() for folder in (path, path / "bundle")):
        print(describe.bundle_summary(path))
    else:
        print(describe.log_summary(config))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def _add_options(parser: argparse.ArgumentParser, steps: Sequence[str]) -> None:
    if "logs" in steps:
        about = f"log files, folders of them, or {', '.join([*DATA_SETS, SIMULATED])}"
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


# name -> what it does, the steps whose options it takes, and its first argument
_COMMANDS: dict[str, tuple[Command, tuple[str, ...], str]] = {
    "demo": (_demo, (), ""),
    "annotate": (_annotate, (), "VIDEO"),
    "build": (_build, ("logs", "log", "video", "train", "states", "prune", "export"), ""),
    "train": (_train, ("logs", "log", "video", "train", "states"), ""),
    "prune": (_prune, ("logs", "log", "prune"), "RUN|MODEL.onnx"),
    "export": (_export, ("export",), "RUN"),
    "predict": (_predict, ("logs", "log", "video"), "BUNDLE"),
    "bench": (_bench, (), "RUN|BUNDLE"),
    "sweep": (_sweep, ("logs",), ""),
    "inspect": (_inspect, ("logs", "log"), ""),
}


def _parser(name: str, description: str) -> argparse.ArgumentParser:
    _, steps, first = _COMMANDS[name]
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


def run(name: str, description: str, arguments: Sequence[str]) -> None:
    command, steps, _ = _COMMANDS[name]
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
    command(args, options)
