"""This module runs any experiment that is put as a Plan, and writes its folder."""

import csv
import functools
import io
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

from ...edge import InputError
from ..text import as_cell
from . import store
from .engine import Engine
from .tasks import Result, Task
from .workers import Cluster, Processes, Workers

SUMMARY = "sweep.json"
MAX_JOBS = 256
_SAVE_SECONDS = 1.0

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Sweep:
    """A Sweep holds the tables that a sweep found. Each is also a CSV file of the same name."""

    tables: dict[str, Rows]  # "results" and others; a row that failed has an "error"
    credits: list[str]
    finished: bool

    @property
    def rows(self) -> Rows:
        return self.tables["results"]

    @property
    def failed(self) -> Rows:
        return [row for rows in self.tables.values() for row in rows if row.get("error")]

    @property
    def simulated(self) -> bool:
        return any(row["simulated"] for row in self.rows)

    def contents(self) -> dict[str, bytes]:
        summary = store.FORMAT.seal(vars(self))
        files = {f"{name}.csv": _csv(rows) for name, rows in self.tables.items()}
        return files | {SUMMARY: json.dumps(summary).encode() + b"\n"}

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Self:
        path = Path(folder) / SUMMARY
        if not path.is_file():
            raise InputError(f"{folder} has no {SUMMARY}; name a folder that `sweep` wrote")
        with store.FORMAT.read(path) as record:
            return cls(**{name: record[name] for name in record.keys() - {"format", "checksum"}})


class Plan(Protocol):
    def tasks(self) -> Sequence[Task]: ...

    def tables(self, found: Mapping[str, Result]) -> dict[str, Rows]:
        """Tabulate the pieces that have ended. Rows of "results" say if they are simulated."""

    def report(self, sweep: Sweep) -> Mapping[str, bytes]:
        """Return report.html, and the files that go with it."""


def _csv(rows: Rows) -> bytes:
    """Write rows as CSV, without the columns of lists, which only sweep.json holds."""
    names = dict.fromkeys(n for row in rows for n, v in row.items() if not isinstance(v, list))
    text = io.StringIO()
    writer = csv.DictWriter(text, names, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows({n: as_cell(v) if type(v) is str else v for n, v in r.items()} for r in rows)
    return text.getvalue().encode()


@dataclass(frozen=True)
class Placement:
    """A Placement says where the tasks run, which changes no result."""

    jobs: int | None = None  # processes on this machine; by default, one for each core
    scheduler: str | None = None  # a Dask scheduler's address

    def __post_init__(self) -> None:
        if self.jobs is not None and self.scheduler:
            raise InputError("--jobs is for this machine and --scheduler for a cluster; give one")
        if self.jobs is not None and self.jobs not in range(1, MAX_JOBS + 1):
            raise InputError(f"--jobs takes a whole number from 1 to {MAX_JOBS}, not {self.jobs}")

    def connect(self) -> Callable[[], Workers] | None:
        import loky

        if self.scheduler:
            return functools.partial(Cluster, self.scheduler)
        jobs = self.jobs or loky.cpu_count()
        return functools.partial(Processes, jobs) if jobs > 1 else None


def run(
    plan: Plan, out: str | os.PathLike[str], where: Placement, config: bytes, credits: list[str]
) -> Sweep:
    """Do what `out` lacks of the plan. Its files then show this plan's results, and no others."""
    with store.opened(out) as opened:
        engine, due = Engine(plan.tasks(), opened), 0.0

        def save(finished: bool) -> Sweep:
            sweep = Sweep(plan.tables(engine.found), credits, finished)
            files = {"config.toml": config, **sweep.contents()}
            opened.publish(files | dict(plan.report(sweep) if finished else {}))
            return sweep

        def changed() -> None:
            nonlocal due
            if (start := time.monotonic()) >= due:
                save(finished=False)
                due = start + max(_SAVE_SECONDS, 50 * (time.monotonic() - start))

        try:
            engine.run(where.connect(), changed)
        except KeyboardInterrupt:
            save(finished=False)
            raise
        return save(finished=True)
