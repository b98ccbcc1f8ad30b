"""The harness measures one backend's artifacts in a process of its own. It imports only `edge`.

Arguments: BUNDLE BACKEND PRECISION,... FRAMES|emulated [HOLDOUT]
It prints a line of JSON for each precision.
"""

import contextlib
import gc
import json
import os
import sys
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from ...edge import Bundle, CheckFailed, Floats, InputError, Predictor, Samples, backends

FRAMES_PER_SECOND = 240
MARK = 0x5AFFEC7  # no process has this id, so asking about it is a harmless sign to the emulator
COUNTED_WINDOWS = 8
_TIGHT_SECONDS = 0.1
_TIGHT_CALLS = 200  # at least, so that there is a 99th percentile


def peak_rss_kb() -> int | None:
    """Return this process's own peak. getrusage would report its parent's, if that is higher."""
    status = Path("/proc/self/status")
    if not status.exists():
        return None
    return int(status.read_text().partition("VmHWM:")[2].split()[0])


def counted_windows(bundle: Bundle, samples: Samples | None) -> Floats:
    """Pick real windows if there are any, because some kernels' work depends on the values."""
    windows = backends.KnownAnswers.of(bundle).windows
    windows = samples.at_most(COUNTED_WINDOWS).windows[:] if samples else windows[::2]
    return np.resize(windows, (COUNTED_WINDOWS, *windows.shape[1:]))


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


def _latency(model: Predictor, windows: Floats, frames: int) -> dict[str, float | None]:
    singles = [window[None].copy() for window in windows]
    warm = np.median(_microseconds(model, singles, model.manifest.input.warm_up_calls))
    tight = _microseconds(model, singles, max(_TIGHT_CALLS, int(_TIGHT_SECONDS * 1e6 / warm)))
    paced = _microseconds(model, singles, frames, 1 / FRAMES_PER_SECOND)
    return {
        f"{name}_p{rank}_us": float(np.percentile(times, rank)) if times else None
        for name, times in (("latency", tight), ("paced", paced))
        for rank in (50, 99)
    }


def _mark_calls(model: Predictor, windows: Floats) -> None:
    """Signal the emulator after each of three phases: a warm-up, no calls, one call a window."""
    singles = [window[None].copy() for window in windows]
    for calls in (singles * 2, [], singles):
        for window in calls:
            model.predict(window)
        with contextlib.suppress(OSError):
            os.getpgid(MARK)


def measure(
    folder: Path, backend: str, precision: str, frames: int | None, holdout: Path | None
) -> dict[str, object]:
    """Measure one artifact. `frames` is None in an emulator, whose time and memory are skipped."""
    start = time.perf_counter()
    model = Predictor.load(folder, backend, precision)
    # Memory is read before the held-out players are: they are no cost of the model.
    process = {"load_ms": (time.perf_counter() - start) * 1000, "peak_rss_kb": peak_rss_kb()}

    bundle, name = Bundle.open(folder), backends.artifact(backend, precision, model.manifest.name)
    answers = backends.KnownAnswers.of(bundle, backend, precision)
    samples = Samples.from_bytes(holdout.read_bytes(), str(holdout)) if holdout else None
    found: dict[str, object] = {
        "max_difference": answers.check(name, model.predict),
        "bytes": len(bundle.read(name)),
    }
    if samples:
        metric = model.manifest.metric
        found[metric.name.lower()] = metric.score(
            samples.predict_with(model.predict), samples.labels
        )
    gc.disable()
    if frames is None:
        _mark_calls(model, counted_windows(bundle, samples))
        return found
    windows = samples.at_most(64).windows[:] if samples else answers.windows
    return {**found, **process, **_latency(model, windows, frames)}


def main(folder: str, backend: str, precisions: str, frames: str, holdout: str = "") -> None:
    paced = None if frames == "emulated" else int(frames)
    samples = Path(holdout) if holdout else None
    for precision in precisions.split(","):
        try:
            found = measure(Path(folder), backend, precision, paced, samples)
        except (CheckFailed, InputError) as error:
            found = {"error": str(error)}
        print(json.dumps({"precision": precision, **found}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
