"""Picks a pruned network, on validation players alone."""

from __future__ import annotations

import bisect
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...edge import CheckFailed, Network
from ...edge.metrics import agreement
from ...edge.samples import Samples
from ..defaults import CCC_DROP
from .masks import sizes

if TYPE_CHECKING:
    from .pruners import Prune

log = logging.getLogger(__name__)

# Sparsest first. Of 256 units these leave 1, 2, 3, 4, 6, 8, 12 and so on.
LADDER = tuple(1 - n / 256 for n in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256))
_AGREEMENT = 0.995  # less the CCC drop that is allowed
_PIXEL_SHARES = (1 / 4, 1 / 2, 3 / 4, 1)  # of each layer; runtimes are no faster with fewer filters
_PIXEL_AGREEMENT = 0.95  # what a large network has learnt by heart is not worth following


@dataclass(frozen=True)
class Budget:
    max_ccc_drop: float | None = None
    max_kb: float | None = None
    kilobytes: Callable[[Network], float] = lambda network: 0.004 * network.weights


@dataclass(frozen=True)
class Candidate:
    sparsity: float  # as asked of the pruner
    shape: str
    weights: int
    ccc_drop: float  # from the dense network's, on validation players; for states, in mean AUC
    agreement: float  # CCC between its predictions and the dense network's, on the same players


def pixel_ladder(dense: Network) -> tuple[float, ...]:
    def weights(share: float) -> int:
        widths = [max(1, round(share * len(layer.bias))) for layer in dense.dense[:-1]]
        return sum(sizes(dense.dense, widths))

    return tuple(1 - weights(share) / weights(1) for share in _PIXEL_SHARES)


def choose(
    dense: Network,
    prune: Prune,
    validation: Samples,
    budget: Budget,
    sparsity: float | None = None,
) -> tuple[Network, Candidate, list[Candidate]]:
    """The smallest network that keeps the dense one's accuracy and follows its predictions.

    Where that one is over `max_kb`, the most accurate that fits. A budget that no network meets
    raises CheckFailed. Returns the network, its figures, and those of all that were tried.
    """
    ladder, needed = LADDER, _AGREEMENT
    validation = validation.at_most(1024 if dense.pixels else 32_768)
    if dense.pixels:
        ladder, needed = pixel_ladder(dense), _PIXEL_AGREEMENT
    taught = validation.through(dense)
    accuracy, measure = validation.accuracy(taught), validation.measure
    drop = CCC_DROP if budget.max_ccc_drop is None else budget.max_ccc_drop

    tried: dict[Candidate, Network] = {}
    for level in ladder if sparsity is None else (sparsity,):
        network = prune(level)
        if sparsity is None and network.weights > dense.weights:  # a refit fills in its zeros
            level, network = 0.0, prune(0)
        found = validation.through(network)
        lost = accuracy - validation.accuracy(found)
        last = Candidate(level, network.shape, network.weights, lost, agreement(found, taught))
        tried[last] = network
        log.info("  %s: %s %+.3f, agreement %.3f", last.shape, measure, -lost, last.agreement)
        if lost <= drop and last.agreement >= needed - max(drop, 0):
            break

    size = functools.cache(lambda candidate: budget.kilobytes(tried[candidate]))

    def missed(what: str, closest: Candidate) -> CheckFailed:
        return CheckFailed(
            f"no model meets {what}: the closest is {closest.shape} at sparsity "
            f"{closest.sparsity:.4g}, with {size(closest):.1f} kB and a validation {measure} "
            f"drop of {closest.ccc_drop:.4f}; raise the budget"
        )

    fitting = list(tried)
    if budget.max_kb is not None and size(last) > budget.max_kb:
        # Sizing builds a bundle, so it is asked for as seldom as may be. Sizes mostly rise.
        fitting = fitting[: bisect.bisect_right(fitting[:-1], budget.max_kb, key=size)]
        fitting.sort(key=lambda candidate: candidate.ccc_drop)
        while fitting and size(fitting[0]) > budget.max_kb:
            del fitting[0]
        if not fitting:
            raise missed(f"--max-kb {budget.max_kb:g}", next(iter(tried)))
    best = min(fitting, key=lambda candidate: candidate.ccc_drop)
    chosen = last if last in fitting else best
    if budget.max_ccc_drop is not None and chosen.ccc_drop > budget.max_ccc_drop:
        if best.ccc_drop > budget.max_ccc_drop:
            within = "" if budget.max_kb is None else f" within --max-kb {budget.max_kb:g}"
            raise missed(f"--max-ccc-drop {budget.max_ccc_drop:g}{within}", best)
        chosen = best
    return tried[chosen], chosen, list(tried)
