"""Each pruner is a row of one table: a score, the unit and scope of the cut, and a repair."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...edge import Floats, InputError, Network, Samples
from ...edge.metrics import CCC, Metric
from ..defaults import VALIDATION_WINDOWS
from ..nn.loop import one_thread
from ..nn.stack import Stack
from . import masks
from .blocks import discount_redundant, keep_blocks
from .options import Variance
from .repair import Teacher, reweighted
from .scores import Moments
from .units import keep_units
from .user_scores import REGISTERED, UserScore, check_pruner

Prune = Callable[[float], Network]  # sparsity -> pruned network
Refit = Callable[[float, Floats], Network]  # sparsity, sample weights -> refitted network
_KEPT_OF_256 = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)


@dataclass(frozen=True, eq=False)
class Pruning:
    """A Pruning holds a dense network and its statistics, gathered once for all the pruners.

    Convolutional networks and users' own networks each have a subclass.
    """

    network: Network
    repair: Samples  # the training players' windows, on which what is left is refitted
    validation: Samples  # weights are scored on these, and the size is chosen on them
    seed: int
    metric: Metric = CCC

    min_agreement = 0.995  # with the dense network's predictions, less the drop that is allowed

    def ladder(self) -> tuple[float, ...]:
        """Return the sparsities that a search tries, the sparsest first."""
        return tuple(1 - kept / 256 for kept in _KEPT_OF_256)

    @functools.cached_property
    def dense_outputs(self) -> tuple[Samples, Floats]:
        """Return the samples that a size is chosen on, and the dense network's outputs for them."""
        samples = self.validation.at_most(VALIDATION_WINDOWS)
        return samples, samples.predict_with(self.network)

    @functools.cached_property
    def moments(self) -> Moments:
        front = functools.partial(self.network.front, dtype=np.float32)
        stack, samples = Stack(self.network.dense), self.validation
        return Moments.gather(self.network, stack, lambda s: s.predict_with(front), samples, 8192)

    @functools.cached_property
    def teacher(self) -> Teacher:
        return Teacher.observe(self.network, self.repair)

    def keep_units(self, widths: list[int], allowed: float, weights: Floats) -> Network:
        return keep_units(self.teacher, widths, allowed, weights)

    def keep_blocks(self, scores: list[Floats], allowed: float, weights: Floats) -> Network:
        return keep_blocks(self.teacher, scores, allowed, weights)

    def prepare(self, pruner: str | UserScore, variance: Variance | None = None) -> Prune:
        """Return a function that prunes to any sparsity. It leaves the zeros in place."""
        if pruner == "none":
            return lambda sparsity: self.network
        if isinstance(pruner, str):
            check_pruner(pruner)
            pruner = REGISTERED.get(pruner, pruner)
        row = PRUNERS[pruner] if isinstance(pruner, str) else _user_pruner(pruner)
        prepared = functools.cache(lambda: row.prepare(self, variance or Variance()))

        def prune(sparsity: float) -> Network:
            with one_thread():
                return prepared()(sparsity) if sparsity else self.network

        return prune


@dataclass(frozen=True)
class Scored:
    """A Scored pruner scores the weights, cuts the lowest, and repairs nothing."""

    score: Callable[[Pruning, Variance], list[Floats]]
    cut: masks.Cut

    def prepare(self, pruning: Pruning, variance: Variance) -> Prune:
        network, scores = pruning.network, self.score(pruning, variance)
        return lambda sparsity: network.with_dense(self.cut(network.dense, scores, sparsity))


def _magnitude(pruning: Pruning, variance: Variance) -> list[Floats]:
    """Square the weights, so that a neuron's sum ranks as its L2 norm does."""
    return [layer.weight.astype(np.float64) ** 2 for layer in pruning.network.dense]


def _user_pruner(user: UserScore) -> Scored:
    def score(pruning: Pruning, variance: Variance) -> list[Floats]:
        given = user.score(pruning.network, pruning.validation)
        found: list[Floats] = [np.asarray(scores, np.float64) for scores in given]
        shapes = [layer.weight.shape for layer in pruning.network.dense]
        if [s.shape for s in found] != shapes or any(np.isnan(s).any() for s in found):
            raise InputError(f"a score function must return arrays of shapes {shapes}, with no NaN")
        return found

    return Scored(score, masks.CUTS[user.removes])


def _best_units(pruning: Pruning, variance: Variance) -> Refit:
    layers = pruning.network.dense
    return lambda sparsity, weights: pruning.keep_units(
        masks.hidden_widths(layers, sparsity), masks.allowed(layers, sparsity), weights
    )


def _best_blocks(pruning: Pruning, variance: Variance) -> Refit:
    plain = pruning.moments.scores(variance, centred=True)
    scores = list(map(discount_redundant, plain, pruning.teacher.values))
    return lambda sparsity, weights: pruning.keep_blocks(
        scores, masks.allowed(pruning.network.dense, sparsity), weights
    )


@dataclass(frozen=True)
class Repaired:
    """A Repaired pruner cuts, refits the rest by least squares on training players, and distils."""

    cut: Callable[[Pruning, Variance], Refit]
    steps: int = 400

    def prepare(self, pruning: Pruning, variance: Variance) -> Prune:
        teacher, refit = pruning.teacher, self.cut(pruning, variance)

        def prune(sparsity: float) -> Network:
            student, weights = reweighted(teacher, functools.partial(refit, sparsity), variance)
            rng = np.random.default_rng([pruning.seed, 2])
            return teacher.distil(student, weights, self.steps, rng)

        return prune


PRUNERS: dict[str, Scored | Repaired] = {
    "cp-g": Scored(_magnitude, masks.connections_globally),
    "cp-l": Scored(_magnitude, masks.connections_by_layer),
    "cp-vr": Scored(lambda p, variance: p.moments.scores(variance), masks.connections_globally),
    "np-in": Scored(_magnitude, masks.neurons_by_layer),
    "bp-vr": Repaired(_best_blocks),
    "np-vr": Repaired(_best_units),
}
