"""Each function here runs the command of the same name, and prints its outcome."""

import argparse
import json
import logging
import os
import sys
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from ...benchmarks.measure import gate
from ...benchmarks.measure.tables import by_target
from ...benchmarks.text import SIMULATED, as_text
from ...edge import CheckFailed, InputError, Predictor
from ...edge.bundle import MANIFEST
from ...edge.errors import require
from ...train.logs import datasets
from .. import job, measuring, replay, sweeping
from ..annotate import annotate as write_page
from ..config import Config
from . import describe

log = logging.getLogger(__name__)


def demo(args: argparse.Namespace, options: dict[str, Any]) -> None:
    build(args, {"logs": datasets.SIMULATED, "events": "firing"})


def annotate(args: argparse.Namespace, options: dict[str, Any]) -> None:
    given = {name: getattr(args, name) for name in ("player", "session", "offset", "link")}
    page = write_page(args.video, args.out, args.log, **given)
    print(f"Open {page} in a browser. Put the file that it saves beside the log, for `build`.")


def build(args: argparse.Namespace, options: dict[str, Any]) -> None:
    print(describe.run_summary(job.build(Config(**options), args.out, args.bench), args.out))


def train(args: argparse.Namespace, options: dict[str, Any]) -> None:
    print(describe.run_summary(job.train(Config(**options), args.out), args.out))


def prune(args: argparse.Namespace, options: dict[str, Any]) -> None:
    if not args.out and Path(args.run).is_file():
        raise InputError("pruning a model writes a run; name its folder with --out")
    run = job.prune(args.run, options.pop("logs", None), out=args.out, **options)
    print(describe.run_summary(run, args.out or args.run))


def sweep(args: argparse.Namespace, options: dict[str, Any]) -> None:
    where = {"jobs": args.jobs, "scheduler": args.scheduler}
    found = sweeping.sweep(options.pop("logs", ()), args.out, **where, **options)
    print(describe.sweep_summary(found, args.out))
    if failed := found.failed:
        raise CheckFailed(
            f"{len(failed)} model(s) failed, the first with {failed[0]['error']}; "
            "the others are saved, and running this again tries only those"
        )


def export(args: argparse.Namespace, options: dict[str, Any]) -> None:
    run = job.export(args.run, args.out, args.bench, **options)
    print(describe.run_summary(run, args.out or args.run))


def predict(args: argparse.Namespace, options: dict[str, Any]) -> None:
    model = Predictor.load(args.bundle, args.backend, args.precision)
    traces = replay.predict(model, options.pop("logs", ()), **options)
    if model.manifest.simulated:
        log.info("this model was trained on simulated players")
    replay.write_csv(traces, model.manifest.outputs, sys.stdout)


def bench(args: argparse.Namespace, options: dict[str, Any]) -> None:
    given = {field.name: getattr(args, field.name) for field in fields(gate.Limits)}
    given["baseline"] = args.baseline and gate.read_baseline(args.baseline)
    limits = gate.Limits(**{name: value for name, value in given.items() if value is not None})
    how = {name: getattr(args, name) for name in ("backend", "precision", "frames", "python")}
    found = measuring.bench(args.run, args.target or ["host"], limits, **how)
    if args.json:
        print(json.dumps(asdict(found), indent=2))
    else:
        parts = [SIMULATED] if found.simulated else []
        parts += [f"{title}\n{as_text(table)}" for title, table in by_target(found.rows)]
        print(*parts, sep="\n\n")
    if args.junit:
        args.junit.write_bytes(gate.junit(found.checks, found.simulated))
    if args.markdown:
        args.markdown.write_text(gate.markdown(found.rows, found.checks, found.simulated), "utf-8")
    if found.failed:
        raise CheckFailed("; ".join(f"{c.artifact}: {c.figure}: {c.detail}" for c in found.failed))


def inspect(args: argparse.Namespace, options: dict[str, Any]) -> None:
    config = Config(**options)
    path = Path(config.logs[0] if len(config.logs) == 1 else os.devnull)
    if any((folder / MANIFEST).exists() for folder in (path, path / "bundle")):
        print(describe.bundle_summary(path))
    else:
        require("logs")
        from .inspecting import summary

        print(summary(config))
