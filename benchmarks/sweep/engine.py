"""The engine runs the pieces of work that have no stored result, and stores each as it ends."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import closing
from dataclasses import replace

from tqdm import tqdm

from .store import Store
from .tasks import Result, Task, failure, results
from .workers import Pending, Workers

log = logging.getLogger(__name__)

_BAR = "{percentage:3.0f}%|{bar:20}| {elapsed} gone, {remaining} left{postfix}"


class Engine:
    def __init__(self, tasks: Sequence[Task], store: Store) -> None:
        self._store = store
        self._costs = {name: task.cost for task in tasks for name in task.pieces}
        stored = ((name, store.get(name)) for name in self._costs)
        # These omit their content. A failure isn't stored, so that the next run tries it again.
        self.found = {name: Result(result.figures) for name, result in stored if result}
        self._waiting: list[Task] = []
        planned = set(self.found)
        for task in tasks:
            if pieces := {name: p for name, p in task.pieces.items() if name not in planned}:
                self._waiting.append(replace(task, pieces=pieces))
                planned |= pieces.keys()
        self._waiting.sort(key=lambda task: -task.cost * len(task.pieces))

    def run(self, connect: Callable[[], Workers] | None, changed: Callable[[], None]) -> None:
        """Run all, in this process if `connect` is None, and call `changed` after each result."""
        total, left = len(self._costs), [c for n, c in self._costs.items() if n not in self.found]
        log.info("%d of %d pieces of work were finished before", total - len(left), total)
        work, quiet = sum(left), not (left and log.isEnabledFor(logging.INFO))
        with tqdm(total=work, bar_format=_BAR, smoothing=0, disable=quiet) as bar:
            for task, finished in self._finished(connect):
                for name, result in finished:
                    if not result.error:
                        self._store.put(name, result)
                    self.found[name] = replace(result, content=b"")
                    bar.set_postfix_str(f"{len(self.found)}/{total} {task.title}", refresh=False)
                    bar.update(min(self._costs[name], work - bar.n))
                    changed()

    def _finished(
        self, connect: Callable[[], Workers] | None
    ) -> Iterator[tuple[Task, Iterable[tuple[str, Result]]]]:
        if connect and not all(task.alone for task in self._waiting):
            with closing(connect()) as workers:
                yield from self._on_workers(workers)
        while task := self._take_ready(alone=False) or self._take_ready(alone=True):
            yield task, self._inherited_failures(task) or results(task, *self._inputs_of(task))

    def _on_workers(self, workers: Workers) -> Iterator[tuple[Task, list[tuple[str, Result]]]]:
        running: dict[Pending, Task] = {}
        retried: set[Task] = set()
        while True:
            room = workers.count()
            while len(running) < room and (task := self._take_ready(alone=False)):
                if failures := self._inherited_failures(task):
                    yield task, failures
                else:
                    running[workers.submit(task, *self._inputs_of(task))] = task
            if not running:
                return
            wait(running, timeout=2, return_when=FIRST_COMPLETED)
            for pending in [pending for pending in running if pending.done()]:
                task = running.pop(pending)
                try:
                    finished = pending.result()
                except Exception as error:  # the worker died, and perhaps one piece is the cause
                    if task not in retried:
                        singly = [replace(task, pieces=dict([p])) for p in task.pieces.items()]
                        retried.update(singly)
                        self._waiting += singly
                        continue
                    finished = [(name, failure(error)) for name in task.pieces]
                yield task, finished

    def _take_ready(self, alone: bool) -> Task | None:
        """Take a task whose needs have ended. Those with needs go first, so rows come early."""
        ready = [t for t in self._waiting if t.alone == alone and self.found.keys() >= {*t.needs}]
        if task := max(ready, key=lambda task: bool(task.needs), default=None):
            self._waiting.remove(task)
        return task

    def _inherited_failures(self, task: Task) -> list[tuple[str, Result]]:
        """Return a failure for each of a task's pieces, if something that it needs has failed."""
        failed = [self.found[name] for name in task.needs if self.found[name].error]
        return [(name, Result(error=failed[0].error)) for name in task.pieces] if failed else []

    def _inputs_of(self, task: Task) -> list[bytes]:
        stored = (self._store.get(name) for name in task.needs)
        return [result.content for result in stored if result]
