"""These parts count the instructions for a window on emulated Pis, beside the peers' ARM builds."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...edge import Bundle, CheckFailed, Dense, Network, backends
from ...edge.compact import compact, without_gather
from ...edge.network import Scale, Select
from ...export.bundle import check_file
from ...export.c.libraries import default_targets
from ...export.onnx import to_onnx
from ...export.quantise import quantise
from ...export.tflite import to_tflite
from ...train.defaults import DEEP
from ...train.estimator import shrink
from ..measure import emulated, harness, host, sysroot
from ..measure.rows import Row
from . import common
from .common import DATA_SET, Figure, at_least, show
from .speed import in_order

PEERS = ("onnx", "tflite")


def _peer_bundle(network: Network) -> Bundle:
    """Export a network for the peers, with no optimisation pass but quantisation."""
    models = {"float32": network, "int8": quantise(network, common.calibration())}
    files = {"check.npz": check_file(network, models, common.data().manifest)}
    for precision, model in models.items():
        files[backends.artifact("numpy", precision)] = model.to_bytes()
        files[backends.artifact("onnx", precision)] = to_onnx(model)
        files[backends.artifact("tflite", precision)] = to_tflite(model)
    return Bundle(common.data().manifest, files)


def _rows(bundle: Bundle, board: str, *names: str) -> dict[tuple[str, str], Row]:
    windows = common.data().test.at_most(harness.COUNTED_WINDOWS)
    rows, on_board = [], partial(emulated.measure, name=board)
    for name in names:
        if (board, name) != ("pi2", "onnx"):
            rows += host.measure_in_memory(bundle, windows, on_board, backend=name)
    for row in rows:
        if not row.instructions:
            raise CheckFailed(f"{row.name}: no instructions were counted")
    return {(row.backend, row.precision): row for row in rows}


def _peer_counts(network: Network, board: str, empty: dict[str, int]) -> dict[tuple[str, str], int]:
    """Return each peer's lowest count, with or without a gather, less that of a trivial model."""
    layouts = [_rows(_peer_bundle(n), board, *PEERS) for n in {network, without_gather(network)}]
    return {
        kind: min(rows[kind].instructions or 0 for rows in layouts) - empty[kind[0]]
        for kind in layouts[0]
    }


def instructions() -> Iterator[Figure]:
    small = shrink(common.fitted()).network
    masked = {r: common.fitted(r, DEEP).pruning.prepare("cp-vr")(0.8) for r in ("paper", "default")}
    cases = {"default build": compact(small)}
    cases |= {f"{common.joined(DEEP)} {r}, 80% cp-vr": in_order(n) for r, n in masked.items()}
    bundles = {name: common.bundled(network, default_targets()) for name, network in cases.items()}
    one = Dense(np.ones((1, 1)), np.zeros(1))
    trivial = replace(small, layers=(Select(np.zeros(1, int)), Scale(np.zeros(1), np.ones(1)), one))

    for board in emulated.BOARDS:
        idle = _rows(_peer_bundle(trivial), board, *PEERS)
        empty = {b: row.instructions or 0 for (b, p), row in idle.items() if p == "float32"}
        for name, network in cases.items():
            default = name == "default build"
            ours = _rows(bundles[name], board, "native")
            theirs = _peer_counts(network, board, empty)
            counts = {kind: row.instructions or 0 for kind, row in ours.items()} | theirs
            rows = ([" ".join(kind), f"{count:,}"] for kind, count in counts.items())
            show([f"{board} (emulated), {name}", "instructions"], rows)
            row = ours["native", bundles[name].manifest.native_precision if default else "int8"]
            if default or board != "pi2":
                ratio = min(theirs.values()) / (row.instructions or 1)
                yield at_least(f"{board}, {name}, fewer instructions", ratio, 2)
            if default:
                kb = ((row.static_bytes or 0) + (row.stack_bytes or 0)) / 1000
                yield Figure(f"{board}, code, data and stack", f"{kb:.1f} kB", "< 48 kB", kb < 48)


def gate() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        affectedge, run = [sys.executable, "-m", "affectedge"], str(Path(scratch) / "run")
        build = [*affectedge, "build", DATA_SET, "--out", run, "--no-bench"]
        subprocess.run(build, check=True, capture_output=True)
        for name, pi in emulated.BOARDS.items():
            sysroot.ensure(pi.guest)
            start = time.perf_counter()
            bench = [*affectedge, "bench", run, "--target", name, "--max-instructions", "1e5"]
            subprocess.run(bench, check=True, capture_output=True)
            seconds = time.perf_counter() - start
            yield Figure(f"the gate on {name}", f"{seconds:.0f} s", "< 30 s", seconds < 30)
