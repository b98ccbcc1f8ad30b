"""This module searches for the size of a pruned network, on the validation players alone."""

import bisect
import functools
import logging
from dataclasses import dataclass

from ...edge import CheckFailed, Network
from ...edge.compact import compact
from ...edge.metrics import agreement
from ..defaults import CCC_DROP
from ..findings import Candidate
from .options import Budget
from .pruners import Prune, Pruning

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Attempt:
    """An Attempt is one pruned network. It is compared with the dense one only when asked."""

    pruning: Pruning
    sparsity: float
    network: Network

    @functools.cached_property
    def candidate(self) -> Candidate:
        (samples, dense), metric = self.pruning.dense_outputs, self.pruning.metric
        shape, pruned = self.network.shape, samples.predict_with(self.network)
        lost = metric.score(dense, samples.labels) - metric.score(pruned, samples.labels)
        agreed = agreement(pruned, dense)
        log.info("  %s: %s %+.3f, agreement %.3f", shape, metric.name, -lost, agreed)
        return Candidate(self.sparsity, shape, self.network.weights, lost, agreed)


def search(pruning: Pruning, prune: Prune, budget: Budget) -> tuple[Attempt, list[Attempt]]:
    """Find the smallest network that keeps the dense one's accuracy and follows its predictions.

    Return it, and all that were tried.
    """
    if budget.sparsity is not None:
        tried = [Attempt(pruning, budget.sparsity, compact(prune(budget.sparsity)))]
        return _best_within(budget, tried), tried
    drop = CCC_DROP if budget.max_ccc_drop is None else budget.max_ccc_drop
    tried = []
    for level in pruning.ladder():
        last = Attempt(pruning, level, compact(prune(level)))
        if last.network.weights > pruning.network.weights:  # a refit fills in a user's zeros
            last = Attempt(pruning, 0.0, compact(prune(0)))
        tried.append(last)
        found = last.candidate
        if found.ccc_drop <= drop and found.agreement >= pruning.min_agreement - max(drop, 0):
            break
    return _best_within(budget, tried), tried


def _best_within(budget: Budget, tried: list[Attempt]) -> Attempt:
    """Take the last attempt if it is within the budget, and else the most accurate that is."""
    size = functools.cache(lambda attempt: budget.kilobytes(attempt.network))
    chosen, fitting = tried[-1], tried

    def lost(attempt: Attempt) -> float:
        return attempt.candidate.ccc_drop

    def missed(limit: str, closest: Attempt) -> CheckFailed:
        return CheckFailed(
            f"no model meets {limit}: the closest is {closest.network.shape} at sparsity "
            f"{closest.sparsity:.4g}, with {size(closest):.1f} kB and a validation "
            f"{closest.pruning.metric.name} drop of {lost(closest):.4f}; raise the budget"
        )

    if budget.max_kb is not None and size(chosen) > budget.max_kb:
        # Sizing builds a bundle, so it is asked for as seldom as may be. Sizes mostly rise.
        smaller = tried[: bisect.bisect_right(tried[:-1], budget.max_kb, key=size)]
        fitting = sorted(smaller, key=lost)
        while fitting and size(fitting[0]) > budget.max_kb:
            del fitting[0]
        if not fitting:
            raise missed(f"--max-kb {budget.max_kb:g}", tried[0])
        chosen = fitting[0]
    if budget.max_ccc_drop is not None and lost(chosen) > budget.max_ccc_drop:
        chosen = min(fitting, key=lost)
        if lost(chosen) > budget.max_ccc_drop:
            within = "" if budget.max_kb is None else f" within --max-kb {budget.max_kb:g}"
            raise missed(f"--max-ccc-drop {budget.max_ccc_drop:g}{within}", chosen)
    return chosen
