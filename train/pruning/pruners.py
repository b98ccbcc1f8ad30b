"""The pruners, as rows of one table: a score, the unit and scope of the cut, and a repair."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...edge import InputError, Network
from ...edge.arrays import Floats
from ...edge.samples import Samples
from ..data.windows import Data
from ..nn.fit import one_thread
from . import masks
from .blocks import discounted, keep_blocks
from .filters import FilterTeacher, keep_filter_blocks
from .repair import Teacher, reweighted
from .scores import Moments, Variance, magnitude
from .units import keep_units
from .user_scores import REGISTERED, UserScore, check_pruner

Prune = Callable[[float], Network]  # sparsity -> pruned network
Shrink = Callable[[float, Floats], Network]  # sparsity, sample weights -> refitted network


@dataclass(frozen=True, eq=False)
class Pruning:
    """A dense network and its statistics, which are gathered once for all pruners and levels."""

    network: Network
    train: Samples
    validation: Samples
    seed: int

    @functools.cached_property
    def moments(self) -> Moments:
        return Moments.gather(self.network, self.validation)

    @functools.cached_property
    def teacher(self) -> Teacher:
        return (FilterTeacher if self.network.pixels else Teacher).observe(self.network, self.train)

    def prepare(self, pruner: str | UserScore, variance: Variance | None = None) -> Prune:
        """The result prunes to any sparsity."""
        if pruner == "none":
            return lambda sparsity: self.network
        if isinstance(pruner, str):
            check_pruner(pruner)
            pruner = REGISTERED.get(pruner, pruner)
        row = PRUNERS[pruner] if isinstance(pruner, str) else _users(pruner)
        prepared = functools.cache(lambda: row.prepare(self, variance or Variance()))

        def prune(sparsity: float) -> Network:
            with one_thread():
                return prepared()(sparsity) if sparsity else self.network

        return prune


@dataclass(frozen=True)
class Scored:
    """Score on the validation players, and cut the lowest. Nothing is repaired."""

    score: Callable[[Pruning, Variance], list[Floats]]
    cut: masks.Cut

    def prepare(self, pruning: Pruning, variance: Variance) -> Prune:
        network, scores = pruning.network, self.score(pruning, variance)
        return lambda sparsity: network.with_dense(self.cut(network.dense, scores, sparsity))


def _magnitude(pruning: Pruning, variance: Variance) -> list[Floats]:
    return magnitude(pruning.network)


def _users(user: UserScore) -> Scored:
    def score(pruning: Pruning, variance: Variance) -> list[Floats]:
        given = user.score(pruning.network, pruning.validation)
        found: list[Floats] = [np.asarray(scores, np.float64) for scores in given]
        shapes = [layer.weight.shape for layer in pruning.network.dense]
        if [s.shape for s in found] != shapes or any(np.isnan(s).any() for s in found):
            raise InputError(f"a score function must return arrays of shapes {shapes}, with no NaN")
        return found

    return Scored(score, masks.CUTS[user.removes])


def best_units(pruning: Pruning, variance: Variance) -> Shrink:
    layers = pruning.network.dense
    return lambda sparsity, weights: keep_units(
        pruning.teacher,
        masks.hidden_widths(layers, sparsity),
        masks.allowed(layers, sparsity),
        weights,
    )


def best_blocks(pruning: Pruning, variance: Variance) -> Shrink:
    scores = list(
        map(discounted, pruning.moments.scores(variance, centred=True), pruning.teacher.values)
    )
    keep = keep_filter_blocks if pruning.network.pixels else keep_blocks
    return lambda sparsity, weights: keep(
        pruning.teacher, scores, masks.allowed(pruning.network.dense, sparsity), weights
    )


@dataclass(frozen=True)
class Repaired:
    """Cut, refit what is left by least squares on the training players, and distil."""

    cut: Callable[[Pruning, Variance], Shrink]
    steps: int = 400

    def prepare(self, pruning: Pruning, variance: Variance) -> Prune:
        teacher, shrink = pruning.teacher, self.cut(pruning, variance)

        def prune(sparsity: float) -> Network:
            student, weights = reweighted(teacher, functools.partial(shrink, sparsity), variance)
            rng = np.random.default_rng([pruning.seed, 2])
            return teacher.distil(student, weights, self.steps, rng)

        return prune


PRUNERS: dict[str, Scored | Repaired] = {
    "cp-g": Scored(_magnitude, masks.connections_globally),
    "cp-l": Scored(_magnitude, masks.connections_by_layer),
    "cp-vr": Scored(lambda p, variance: p.moments.scores(variance), masks.connections_globally),
    "np-in": Scored(_magnitude, masks.neurons_by_layer),
    "bp-vr": Repaired(best_blocks),
    "np-vr": Repaired(best_units),
}


def prepare(
    pruner: str, network: Network, data: Data, seed: int, variance: Variance | None = None
) -> Prune:
    return Pruning(network, data.train, data.validation, seed).prepare(pruner, variance)
