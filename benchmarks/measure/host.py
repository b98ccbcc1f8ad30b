"""This module measures on the machine that runs it, with one process for each artifact in turn.

It runs on a board too:
python -m affectedge.benchmarks.measure.host BUNDLE HOLDOUT FRAMES BACKEND PRECISION
"""

import json
import logging
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...edge import Bundle, CheckFailed, InputError, Samples, backends
from ...edge.storage import write_files
from . import harness
from .rows import Board, Request, Row

log = logging.getLogger(__name__)


def board(root: Path = Path("/")) -> Board:
    def read(name: str) -> str | None:
        try:
            return (root / name).read_text().strip("\0 \n")
        except OSError:
            return None

    cpus = re.findall(r"^model name\s*: (.+)", read("proc/cpuinfo") or "", re.M)
    cpu = cpus[0] if cpus else platform.processor()
    heat = read("sys/class/thermal/thermal_zone0/temp")
    flags = read("sys/devices/platform/soc/soc:firmware/get_throttled")
    if flags is None and shutil.which("vcgencmd"):
        asked = subprocess.run(["vcgencmd", "get_throttled"], capture_output=True, text=True)
        flags = asked.stdout.strip().partition("=0x")[2]
    return Board(
        read("proc/device-tree/model") or f"{cpu}, {platform.system()} {platform.machine()}",
        read("sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
        int(heat) / 1000 if heat else None,
        f"0x{flags}" if flags else None,
    )


def runnable(
    request: Request, bundle: Bundle, target: str, library: str, why_not: dict[str, str | None]
) -> list[str]:
    """List the backends to measure, the default first. One that was named may not be skipped."""
    kind = bundle.manifest.input
    names = [request.backend] if request.backend else kind.backends
    if library not in bundle.files:
        why_not = why_not | {"native": f"the bundle has no {library}"}
    why_not = why_not | {name: kind.note for name in names if name not in kind.backends}
    for name in filter(why_not.get, names):
        if request.backend:
            raise InputError(f"{name} can't be measured on {target}: {why_not[name]}")
        log.warning("skipped %s on %s: %s", name, target, why_not[name])
    return [name for name in names if not why_not.get(name)]


def run_harness(
    python: Sequence[str], request: Request, rows: Sequence[Row]
) -> tuple[list[Row], str]:
    """Fill in these rows of one backend from one process, and return its standard error too."""
    frames = "emulated" if rows[0].emulated else str(request.frames)
    precisions = ",".join(row.precision for row in rows)
    # -P keeps the user's own modules, in the working folder, from shadowing any of ours.
    command = [*python, "-P", "-m", harness.__name__, str(request.bundle), rows[0].backend]
    command += [precisions, frames, str(request.holdout or "")]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    lines = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    found = {line["precision"]: line for line in lines}
    cause = (done.stderr.strip().splitlines() or ["no message"])[-1]
    crashed = {"error": f"it crashed with status {done.returncode}: {cause}"}
    return [replace(row, **found.get(row.precision, crashed)) for row in rows], done.stderr


def measure(request: Request) -> list[Row]:
    bundle = Bundle.open(request.bundle)
    library = backends.artifact("native", model=bundle.manifest.name)
    why_not = {
        name: None if backends.installed(name) else f"pip install 'affectedge[{name}]'"
        for name in backends.RUNTIMES
    }
    rows = [
        run_harness([sys.executable], request, [Row("host", backend, precision)])[0][0]
        for backend in runnable(request, bundle, "this machine", library, why_not)
        for precision in request.precisions(bundle)
    ]
    here = board()
    return [replace(row, board=here) for row in rows]


def measure_in_memory(
    bundle: Bundle,
    holdout: Samples,
    measure_folder: Callable[[Request], list[Row]] = measure,
    **options: Any,
) -> list[Row]:
    """Measure a bundle that is not on disk, with these `options` of a Request.

    An artifact that crashes or answers wrongly raises CheckFailed.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_files(folder, {**bundle.contents(), "holdout.npz": holdout.to_bytes()})
        rows = measure_folder(Request(folder, folder / "holdout.npz", **options))
    for row in rows:
        if row.error:
            raise CheckFailed(f"{row.name}: {row.error}")
    return rows


def main(bundle: str, holdout: str, frames: str, backend: str, precision: str) -> None:
    samples = Path(holdout) if holdout else None
    request = Request(Path(bundle), samples, int(frames), backend or None, precision or None)
    try:
        rows = measure(request)
    except InputError as error:
        sys.exit(str(error))
    print(json.dumps(list(map(asdict, rows))))


if __name__ == "__main__":
    main(*sys.argv[1:])
