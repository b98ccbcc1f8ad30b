"""Every task takes one way from data to a small model: `estimator.fit(data)`, and then `shrink`.

The folders `traces`, `states`, `privileged`, `pixels` and `imported` each have an estimator.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol, TypeVar

from ..edge import Network, Samples
from .data.dataset import Dataset
from .defaults import PRUNER
from .findings import DetectorStudy, Score
from .pruning.options import Budget, Variance
from .pruning.pruners import Prune, Pruning
from .pruning.search import Attempt, search
from .pruning.user_scores import UserScore

Data = TypeVar("Data", contravariant=True)


@dataclass(frozen=True, eq=False)
class Fitted:
    """Fitted holds a dense network, with all that is needed to prune, export and score it."""

    network: Network
    data: Dataset  # its manifest gives the kinds of input and output
    pruning: Pruning  # has the samples that a pruner repairs on, and those that it chooses on
    calibration: Samples  # some training windows, from which int8 takes its ranges
    score: Callable[[Network], Score]  # scores this network, or a pruned one, on the test players
    baselines: Callable[[], dict[str, Score]]  # fits and scores the models that stand beside it
    study: DetectorStudy | None = None  # of states: the detectors that were compared
    alphas: dict[str, float] = field(default_factory=dict)  # a teacher's share in each output

    @cached_property
    def prepare_pruner(self) -> Callable[[str | UserScore, Variance | None], Prune]:
        """Keep the latest pruner's scores, because a sweep asks for each of its levels in turn."""
        return lru_cache(1)(self.pruning.prepare)


class Estimator(Protocol[Data]):
    """An Estimator holds the settings of one way to train. The test players influence no choice."""

    def fit(self, data: Data) -> Fitted: ...

    def restore(self, data: Data, network: Network, study: DetectorStudy | None = None) -> Fitted:
        """Rebuild a Fitted round the network and the study that `fit` gave before."""


class Shrunk(NamedTuple):
    chosen: Attempt
    tried: list[Attempt]

    @property
    def network(self) -> Network:
        return self.chosen.network


def shrink(
    fitted: Fitted,
    pruner: str | UserScore = PRUNER,
    budget: Budget | None = None,
    variance: Variance | None = None,
) -> Shrunk:
    """Prune and compact the dense network. A budget that no network meets raises CheckFailed."""
    budget = budget or Budget()
    if pruner == "none":
        budget = replace(budget, sparsity=0)
    return Shrunk(*search(fitted.pruning, fitted.prepare_pruner(pruner, variance), budget))
