"""The `bench` command measures a bundle on each target, and checks it against the limits."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..benchmarks.measure import host
from ..benchmarks.measure.gate import Check, Limits, judge
from ..benchmarks.measure.rows import PACED_FRAMES, Request, Row
from ..edge import Bundle, InputError
from ..edge.errors import require
from ..edge.storage import write_files
from . import job
from .run import HOLDOUT, RESULTS, Run

EMULATED = ("pi2", "pi3", "pi4", "pi5")


@dataclass(frozen=True)
class Bench:
    rows: list[Row]
    checks: list[Check]
    simulated: bool

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]


def bench(
    run: str | os.PathLike[str] | Run,
    targets: Sequence[str] = ("host",),
    limits: Limits | None = None,
    *,
    backend: str | None = None,
    precision: str | None = None,
    frames: int = PACED_FRAMES,
    python: str = "python3",
) -> Bench:
    """Measure each artifact of a run, or of a bundle, which has no players and so no CCC.

    The limits hold for what `Predictor.load` would choose with this `backend` and `precision`.
    """
    if isinstance(run, Run):
        with tempfile.TemporaryDirectory() as scratch:
            if run.bundle:
                write_files(Path(scratch) / "run", run.contents())
            else:
                job.export(run, Path(scratch) / "run", bench=False)
            how: Any = {"backend": backend, "precision": precision, "frames": frames}
            return bench(Path(scratch) / "run", targets, limits, python=python, **how)
    path, holdout, limits = Path(run), None, limits or Limits()
    if (path / RESULTS).is_file():
        Run.open(path)  # verifies the held-out players
        if not (path / "bundle").is_dir():
            raise InputError(f"{path} has no bundle yet; run `affectedge export` on it")
        path, holdout = path / "bundle", path / HOLDOUT
    manifest = Bundle.open(path).manifest
    if not 0 <= frames <= 100_000:
        raise InputError(f"--frames takes a whole number from 0 to 100000, not {frames}")
    for target in targets:
        if target not in ("host", *EMULATED) and not target.startswith("ssh://"):
            names = ", ".join(["host", *EMULATED])
            raise InputError(f"there is no target {target!r}; choose {names} or ssh://user@host")
        limits.check_measurable(target, target in EMULATED, has_players=holdout is not None)

    request, rows, budgeted = Request(path, holdout, frames, backend, precision), [], []
    for target in dict.fromkeys(targets):
        found = _measure(request, target, python)
        first = found[0].backend  # the one that was named, else native, else numpy
        default = precision or manifest.default_precision(first)
        budgeted += [row for row in found if (row.backend, row.precision) == (first, default)]
        rows += found
    return Bench(rows, judge(rows, budgeted, limits), manifest.simulated)


def _measure(request: Request, target: str, python: str) -> list[Row]:
    if target == "host":
        return host.measure(request)
    if target in EMULATED:
        require("emulate")
        from ..benchmarks.measure import emulated

        return emulated.measure(request, target)
    from ..benchmarks.measure import ssh

    return ssh.measure(request, target, python)
