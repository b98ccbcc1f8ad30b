"""Runs the harness once for each artifact, one at a time."""

import json
import logging
import platform
import re
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from ..edge import Bundle, CheckFailed, backends
from . import harness

log = logging.getLogger(__name__)

PACED_FRAMES = 100
_RUNTIMES = {"onnx": ("onnxruntime",), "tflite": ("ai_edge_litert", "tflite_runtime")}


@dataclass(frozen=True)
class Row:
    """One artifact on one target. What was not measured is None."""

    target: str
    backend: str
    precision: str
    ccc: float | None
    bytes: int
    peak_rss_kb: int | None
    load_ms: float | None
    latency_p50_us: float | None
    latency_p99_us: float | None
    paced_p50_us: float | None
    paced_p99_us: float | None
    instructions: int | None = None


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    names = (
        re.findall(r"^(?:model name|Model)\s*: (.+)", cpuinfo.read_text(), re.M)
        if cpuinfo.exists()
        else []
    )
    return (
        f"{names[-1] if names else platform.processor()}, {platform.system()} {platform.machine()}"
    )


def measure(folder: Path, holdout: Path | None = None, frames: int = PACED_FRAMES) -> list[Row]:
    """A row for each artifact that can run here. With no holdout there is no CCC."""
    bundle, rows = Bundle.open(folder), []
    for name in backends.NAMES:
        if backends.artifact(name) not in bundle.files:
            log.warning("skipped %s: the bundle has no %s", name, backends.artifact(name))
        elif name in _RUNTIMES and not any(map(find_spec, _RUNTIMES[name])):
            log.warning("skipped %s: to measure it, pip install 'affectedge[%s]'", name, name)
        else:
            rows += [
                _in_own_process(folder, name, precision, frames, holdout)
                for precision in bundle.precisions
            ]
    return rows


def _in_own_process(
    folder: Path, backend: str, precision: str, frames: int, holdout: Path | None
) -> Row:
    # -P keeps the user's own modules, in the working folder, from shadowing any of ours.
    command = [sys.executable, "-P", "-m", harness.__name__, str(folder), backend]
    command += [precision, str(frames), *([str(holdout)] if holdout else [])]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or ["no message"])[-1]
        raise CheckFailed(f"the {backend} backend failed with status {done.returncode}: {cause}")
    return Row(target="host", **json.loads(done.stdout.splitlines()[-1]))
