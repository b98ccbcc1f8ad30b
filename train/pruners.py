"""The pruners, as rows of one table: a score, the unit and scope of the cut, and a repair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ..edge import Network
from ..edge.arrays import Bools, Floats
from ..edge.network import Dense
from ..edge.samples import Samples
from .blocks import keep_blocks
from .data import Data
from .defaults import VARIANCE_WEIGHT
from .fit import one_thread
from .repair import Teacher, distil, reweighted
from .scores import magnitude, variance_regularised
from .units import keep_units

Score = Callable[[Network, Samples, float], list[Floats]]  # the float is the variance weight
Cut = Callable[[Sequence[Dense], Sequence[Floats], float], list[Dense]]


def _survivors(scores: Floats, sparsity: float) -> Bools:
    keep = np.ones(scores.size, bool)
    keep[np.argsort(scores, axis=None, kind="stable")[: round(sparsity * scores.size)]] = False
    return keep.reshape(scores.shape)


def connections_by_layer(
    layers: Sequence[Dense], scores: Sequence[Floats], sparsity: float
) -> list[Dense]:
    return [
        replace(layer, weight=np.where(_survivors(score, sparsity), layer.weight, 0))
        for layer, score in zip(layers, scores, strict=True)
    ]


def connections_globally(
    layers: Sequence[Dense], scores: Sequence[Floats], sparsity: float
) -> list[Dense]:
    keep = _survivors(np.concatenate([score.ravel() for score in scores]), sparsity)
    masks = np.split(keep, np.cumsum([score.size for score in scores])[:-1])
    return [
        replace(layer, weight=np.where(mask.reshape(layer.weight.shape), layer.weight, 0))
        for layer, mask in zip(layers, masks, strict=True)
    ]


def _allowed(layers: Sequence[Dense], sparsity: float) -> float:
    return (1 - sparsity) * sum(layer.weight.size for layer in layers) + 1e-6


def hidden_widths(layers: Sequence[Dense], sparsity: float) -> list[int]:
    """The widest hidden layers, all shrunk alike, that remove at least this share of weights.

    No layer shrinks below one unit.
    """
    inputs, full = layers[0].weight.shape[1], [len(layer.bias) for layer in layers]
    for widest in range(max(full), 0, -1):
        widths = [max(1, round(width * widest / max(full))) for width in full[:-1]]
        if sum(a * b for a, b in pairwise([inputs, *widths, full[-1]])) <= _allowed(
            layers, sparsity
        ):
            break
    return widths


def neurons_by_layer(
    layers: Sequence[Dense], scores: Sequence[Floats], sparsity: float
) -> list[Dense]:
    cut = list(layers)
    for index, width in enumerate(hidden_widths(layers, sparsity)):
        keep = np.sort(np.argsort(-scores[index].sum(axis=1), kind="stable")[:width])
        cut[index] = replace(cut[index], weight=cut[index].weight[keep], bias=cut[index].bias[keep])
        cut[index + 1] = replace(cut[index + 1], weight=cut[index + 1].weight[:, keep])
    return cut


Prune = Callable[[float], Network]  # sparsity -> pruned network


@dataclass(frozen=True)
class Scored:
    """Score on the validation players, and cut the lowest. Nothing is repaired."""

    score: Score
    cut: Cut

    def prepare(self, network: Network, data: Data, seed: int, variance_weight: float) -> Prune:
        scores = self.score(network, data.validation, variance_weight)
        return lambda sparsity: network.with_dense(self.cut(network.dense, scores, sparsity))


Shrink = Callable[[float, Floats], Network]  # sparsity, sample weights -> refitted network


def best_units(teacher: Teacher, data: Data, variance_weight: float) -> Shrink:
    layers = teacher.network.dense
    return lambda sparsity, weights: keep_units(
        teacher, hidden_widths(layers, sparsity), _allowed(layers, sparsity), weights
    )


def best_blocks(teacher: Teacher, data: Data, variance_weight: float) -> Shrink:
    scores = variance_regularised(teacher.network, data.validation, variance_weight, centred=True)
    return lambda sparsity, weights: keep_blocks(
        teacher, scores, _allowed(teacher.network.dense, sparsity), weights
    )


@dataclass(frozen=True)
class Repaired:
    """Cut, refit what is left by least squares on the training players, and distil."""

    cut: Callable[[Teacher, Data, float], Shrink]
    steps: int = 400

    def prepare(self, network: Network, data: Data, seed: int, variance_weight: float) -> Prune:
        teacher = Teacher.observe(network, data.train)
        shrink = self.cut(teacher, data, variance_weight)

        def prune(sparsity: float) -> Network:
            student, weights = reweighted(teacher, partial(shrink, sparsity))
            return distil(teacher, student, weights, self.steps, np.random.default_rng([seed, 2]))

        return prune


PRUNERS: dict[str, Scored | Repaired] = {
    "cp-g": Scored(magnitude, connections_globally),
    "cp-l": Scored(magnitude, connections_by_layer),
    "cp-vr": Scored(variance_regularised, connections_globally),
    "np-in": Scored(magnitude, neurons_by_layer),
    "bp-vr": Repaired(best_blocks),
    "np-vr": Repaired(best_units),
}


def prepare(
    pruner: str, network: Network, data: Data, seed: int, variance_weight: float = VARIANCE_WEIGHT
) -> Prune:
    """Gather a pruner's statistics once. The result prunes to any sparsity."""
    if pruner == "none":
        return lambda sparsity: network
    with one_thread():
        prepared = PRUNERS[pruner].prepare(network, data, seed, variance_weight)

    def prune(sparsity: float) -> Network:
        with one_thread():
            return prepared(sparsity) if sparsity else network

    return prune
