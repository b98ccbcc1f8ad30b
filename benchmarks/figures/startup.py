"""These figures come from whole commands, each run in a fresh process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .common import DATA_SET, Figure

# A child starts with its parent's peak memory, so a small process stands in between.
_METER = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); "
    "subprocess.run([sys.executable, *sys.argv[1:]], check=True, capture_output=True); "
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def metered(*arguments: str, **environment: str) -> tuple[float, float]:
    """Run Python with these arguments. Return the seconds, and the largest process's peak GB."""
    command = [sys.executable, "-c", _METER, *arguments]
    seconds, kb = subprocess.check_output(command, env={**os.environ, **environment}).split()
    return float(seconds), int(kb) * 1024 / 1e9


def whole_build() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        run, empty_cache = str(Path(scratch) / "run"), str(Path(scratch) / "compiler")
        build = ("-m", "affectedge", "build", DATA_SET, "--out", run)
        seconds, memory = metered(*build, ZIG_GLOBAL_CACHE_DIR=empty_cache)
        yield Figure("whole default build", f"{seconds:.1f} s", "< 30 s", seconds < 30)
        yield Figure("its peak memory", f"{memory:.2f} GB", "< 1.5 GB", memory < 1.5)
        load = f"from affectedge.edge import Predictor; Predictor.load({run!r})"
        for name, arguments in (
            ("affectedge --help", ("-m", "affectedge", "--help")),
            ("import and load a Predictor", ("-c", load)),
        ):
            seconds = float(np.median([metered(*arguments)[0] for _ in range(9)]))
            yield Figure(name, f"{seconds:.2f} s", "< 0.3 s", seconds < 0.3)
