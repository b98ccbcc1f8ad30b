"""Work is split into pieces, each keyed by a hash of all that decides its result."""

import functools
import json
import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...edge.storage import sha256

_HASHED_FOLDERS = ("edge", "export", "train", "benchmarks/measure", "benchmarks/sweep")
_ONE_AT_A_TIME = threading.Lock()  # training sets the thread count of the whole process


@dataclass(frozen=True)
class Result:
    figures: dict[str, Any] = field(default_factory=dict)  # anything that JSON holds
    content: bytes = b""  # for later tasks: a trained network, say
    error: str | None = None


@dataclass(frozen=True, eq=False)
class Task:
    """A Task groups pieces of work that share a preparation. It is pickled to run anywhere."""

    title: str
    prepare: Callable[..., Callable[[Any], Result]]  # given the content of each of `needs`
    pieces: Mapping[str, Any]  # key -> what to ask of the function that `prepare` returns
    needs: tuple[str, ...] = ()  # keys of earlier tasks' pieces
    cost: float = 1.0  # of a piece, in any unit: it orders the work and gives the time left
    alone: bool = False  # it takes timings, so it runs on this machine once all else has ended


def failure(error: BaseException) -> Result:
    return Result(error=" ".join(f"{type(error).__name__}: {error}".split()))


def results(task: Task, *needed: bytes) -> Iterator[tuple[str, Result]]:
    """Yield each piece's result. One that fails doesn't stop the others."""
    prepared = functools.cache(lambda: task.prepare(*needed))
    for name, piece in task.pieces.items():
        try:
            found = prepared()(piece)
        except Exception as error:
            found = failure(error)
        yield name, found


@functools.cache
def code_digest() -> str:
    """Hash the source that can change a result. Line ends and the installed path don't count."""
    package = Path(__file__).parents[2]
    paths = (path for folder in _HASHED_FOLDERS for path in (package / folder).rglob("*"))
    texts = {
        path.relative_to(package).as_posix(): path.read_text(encoding="utf-8")
        for path in paths
        if path.suffix in (".py", ".c", ".j2") and not path.name.startswith(".")
    }
    return sha256(json.dumps(texts, sort_keys=True).encode())


def key(*causes: object) -> str:
    """Name a result by its causes, and by the code that makes it."""
    return sha256(json.dumps([code_digest(), *causes], sort_keys=True).encode())


def perform(task: Task, sender: str, *needed: bytes) -> list[tuple[str, Result]]:
    """Do a task on a worker. `sender` is the digest of the code that planned it."""
    if sender != code_digest():
        raise RuntimeError("a worker has other affectedge code than the sweep; install the same")
    logging.getLogger("affectedge").setLevel(logging.ERROR)  # the sender has given the warnings
    with _ONE_AT_A_TIME:
        return list(results(task, *needed))
