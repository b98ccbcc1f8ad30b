"""Tasks run in processes on this machine, or on the workers of a Dask scheduler."""

import logging
import os
import threading
import time
import warnings
from concurrent.futures import Future
from typing import Any, Protocol

from ...edge import InputError
from ...edge.errors import require
from .tasks import Result, Task, code_digest, perform

log = logging.getLogger(__name__)

Pending = Future[list[tuple[str, Result]]]
_CONNECT_SECONDS = 10
_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # loky restarts a worker that has grown by this many bytes. Its default is less than torch and
    # one deep network take, and each restart imports torch again.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e9",
}


class Workers(Protocol):
    def count(self) -> int:
        """Return how many tasks may run at once, just now."""

    def submit(self, task: Task, *needed: bytes) -> Pending: ...

    def close(self) -> None: ...


def _exit_with_parent(parent: int) -> None:
    """Exit when the parent does, because a sweep that is killed can't stop its workers."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Processes:
    """Each process has a pool of its own, so that a crash takes no other task with it."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._latest: dict[Any, Pending] = {}  # each pool's task

    def count(self) -> int:
        return self._jobs

    def submit(self, task: Task, *needed: bytes) -> Pending:
        import loky

        for pool, last in list(self._latest.items()):
            if last.done() and not last.exception():
                break
            if last.done():
                del self._latest[pool]
                pool.shutdown(kill_workers=True)
        else:
            pool = loky.ProcessPoolExecutor(
                1, initializer=_exit_with_parent, initargs=[os.getpid()], env=_WORKER_ENVIRONMENT
            )
        try:
            self._latest[pool] = pool.submit(perform, task, code_digest(), *needed)
        except loky.BrokenProcessPool:  # its process was killed while it had nothing to do
            del self._latest[pool]
            return self.submit(task, *needed)
        return self._latest[pool]

    def close(self) -> None:
        for pool in self._latest:
            pool.shutdown(kill_workers=True)


class Cluster:
    """A Cluster's workers may come and go. Dask gives a lost worker's task to another."""

    def __init__(self, address: str) -> None:
        require("cluster")
        from distributed import Client

        self._address = address
        try:
            self._client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"no Dask scheduler answers at {address} ({error}); check --scheduler"
            ) from error
        if not self._client.nthreads():
            log.info("waiting for a worker to join %s", address)

    def count(self) -> int:
        if self._client.status != "running":
            raise InputError(f"the scheduler at {self._address} is gone; run again to resume")
        return max(1, len(self._client.nthreads()))

    def submit(self, task: Task, *needed: bytes) -> Pending:
        with warnings.catch_warnings():
            # The logs travel with each task, since what is scattered dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            executor = self._client.get_executor(pure=False)
            pending: Pending = executor.submit(perform, task, code_digest(), *needed)
        return pending

    def close(self) -> None:
        self._client.close()
