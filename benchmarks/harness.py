"""Measures one artifact, in a process of its own. It imports only `edge`, so it runs on the device.

Usage: python -m affectedge.benchmarks.harness BUNDLE BACKEND PRECISION FRAMES [HOLDOUT]
"""

import gc
import json
import sys
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from ..edge import Bundle, CheckFailed, InputError, Predictor, backends
from ..edge.arrays import Floats
from ..edge.metrics import ccc
from ..edge.samples import Samples

FRAMES_PER_SECOND = 120
_TIGHT_SECONDS = 0.15
_TIGHT_CALLS = 200  # at least, so that there is a 99th percentile


def peak_rss_kb() -> int | None:
    """This process's own peak. getrusage would report its parent's, where that is higher."""
    status = Path("/proc/self/status")
    if not status.exists():
        return None
    return int(status.read_text().partition("VmHWM:")[2].split()[0])


def _microseconds(
    model: Predictor, windows: Sequence[Floats], calls: int, pause: float = 0.0
) -> list[float]:
    predict, clock, taken = model.predict, time.perf_counter_ns, []
    for window in islice(cycle(windows), calls):
        if pause:
            time.sleep(pause)
        start = clock()
        predict(window)
        taken.append((clock() - start) / 1000)
    return taken


def measure(
    folder: Path, backend: str, precision: str, frames: int, holdout: Path | None
) -> dict[str, object]:
    start = time.perf_counter()
    model = Predictor.load(folder, backend, precision)
    load_ms = (time.perf_counter() - start) * 1000
    memory = peak_rss_kb()  # before the held-out players are read: they are no cost of the model

    bundle = Bundle.open(folder)
    windows, score = backends.Answers.of(bundle).windows, None
    if holdout:
        samples = Samples.from_bytes(holdout.read_bytes(), str(holdout))
        score = ccc(samples.through(model.predict), samples.labels)
        windows = samples.at_most(64).windows[:]
    singles = [window[None].copy() for window in windows]

    gc.disable()
    warm = np.median(_microseconds(model, singles, _TIGHT_CALLS))
    tight = _microseconds(model, singles, max(_TIGHT_CALLS, int(_TIGHT_SECONDS * 1e6 / warm)))
    paced = _microseconds(model, singles, frames, 1 / FRAMES_PER_SECOND)
    percentiles = {
        f"{name}_p{rank}_us": float(np.percentile(times, rank)) if times else None
        for name, times in (("latency", tight), ("paced", paced))
        for rank in (50, 99)
    }
    return {
        "backend": backend,
        "precision": model.precision,
        "ccc": score,
        "bytes": len(bundle.read(backends.artifact(backend, precision))),
        "peak_rss_kb": memory,
        "load_ms": load_ms,
        **percentiles,
    }


if __name__ == "__main__":
    path, name, kind, count, *rest = sys.argv[1:]
    try:
        print(
            json.dumps(measure(Path(path), name, kind, int(count), Path(rest[0]) if rest else None))
        )
    except (CheckFailed, InputError) as error:
        sys.exit(str(error))
