"""A task is one module. It knows its labels and its scores; `steps` does all the rest."""

from typing import Any, Protocol

from ..benchmarks.report.results import Results
from ..edge import Network
from ..edge.samples import Samples
from .config import Config
from .run import Run


class Task(Protocol):
    def read(self, config: Config) -> Any:
        """The task's data, which has a `fingerprint()`."""

    def train(self, config: Config, data: Any) -> Run:
        """A run with its dense network and its baselines."""

    def lessons(self, run: Run, data: Any) -> tuple[Samples, Samples]:
        """The windows that a pruner repairs on, and those on which its work is judged."""

    def scored(self, run: Run, name: str, network: Network) -> Results:
        """The run's results, with this network's scores under `name`."""

    def report(self, run: Run) -> bytes:
        """report.html"""

    def summary(self, run: Run) -> list[str]:
        """The paragraphs in which the terminal shows the scores."""


def task(config: Config) -> Task:
    from . import states, taught, traces

    if config.task == "states":
        return states
    return taught if config.privileged or config.video else traces
