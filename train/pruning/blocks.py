"""The bp-vr pruner keeps the best-scoring blocks of weights, in the shape that the kernels want."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...edge import Bools, Dense, Floats, Ints, Network
from ...edge.network import BLOCK, Select, in_blocks
from .repair import RIDGE, Teacher

_ROWS, _COLUMNS = BLOCK


def discount_redundant(score: Floats, x: Floats) -> Floats:
    """Scale each input's scores by the share of its variance that better inputs don't explain.

    The refit recovers the rest. Undiscounted, blocks would fill with the ticks of a few features.
    """
    x = x[:: 1 + len(x) // 2048]
    x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0) * len(x) ** 0.5, 1e-20)
    worth, left = np.maximum(score, 0).sum(axis=0), np.ones(x.shape[1])
    factor, share = np.zeros((min(256, len(left)), len(left))), np.zeros(len(left))
    for step in range(len(factor)):  # a pivoted Cholesky factorisation of the correlations
        best = np.where(share > 0, -1, worth * left).argmax()
        share[best] = left[best]
        shared = x[:, best] @ x - factor[:step, best] @ factor[:step]
        factor[step] = shared / (left[best] + RIDGE) ** 0.5
        left = np.maximum(left - factor[step] ** 2, RIDGE)
    return score * np.where(share > 0, share, left)


def keep_blocks(
    teacher: Teacher, scores: Sequence[Floats], allowed: float, weights: Floats
) -> Network:
    """Return a network of at most `allowed` weights, or else of one block in each hidden layer."""
    network, last = teacher.network, teacher.network.dense[-1]
    # With units in order of importance, a block holds weights that matter about equally.
    orders: list[Ints] = [np.argsort(-score.sum(axis=0), kind="stable") for score in scores]
    orders.append(np.arange(len(last.bias)))
    ordered = [score[np.ix_(orders[i + 1], orders[i])] for i, score in enumerate(scores)]

    # The output layer has no use for blocks. It keeps a weight for each neuron that is left.
    size = _ROWS * _COLUMNS
    count = max(allowed / (size + _ROWS * len(last.bias)), (allowed - last.weight.size) / size)
    masks = [*_masks(ordered[:-1], int(count)), np.ones(last.weight.shape, bool)]

    x, alive, layers = teacher.values[0][:, orders[0]], np.ones(len(orders[0]), bool), []
    for index, (layer, mask) in enumerate(zip(network.dense, masks, strict=True)):
        wanted = replace(layer, activation="linear")(teacher.values[index])[:, orders[index + 1]]
        layers.append(Dense(*refit_within(x, wanted, mask & alive, weights), layer.activation))
        x, alive = layers[-1](x), np.count_nonzero(layers[-1].weight, axis=1) > 0
    return replace(network, layers=(*network.front.layers, Select(orders[0]), *layers))


def _masks(scores: Sequence[Floats], count: int) -> list[Bools]:
    """Keep about `count` blocks, shared out by layer size, and only for neurons that are read."""
    grids = [in_blocks(score).sum(axis=(2, 3)) for score in scores]
    masks: list[Bools] = []
    read = np.ones(len(scores[-1]), bool)
    for score, grid in zip(scores[::-1], grids[::-1], strict=True):
        rows_read = in_blocks(read[:, None]).any(axis=(2, 3))
        open_places = np.flatnonzero(np.broadcast_to(rows_read, grid.shape))
        still_to_come = sum(other.size for other in grids[: len(grids) - len(masks)])
        share = max(1, count * grid.size // still_to_come)
        best = open_places[np.argsort(-grid.ravel()[open_places], kind="stable")[:share]]
        keep = np.isin(np.arange(grid.size), best).reshape(grid.shape)
        masks.insert(0, np.kron(keep, np.ones(BLOCK, bool))[: len(score), : score.shape[1]])
        read, count = masks[0].sum(axis=0) > 0, count - len(best)
    return masks


def refit_within(x: Floats, wanted: Floats, mask: Bools, weights: Floats) -> tuple[Floats, Floats]:
    """Solve weighted least squares within the mask. The neurons of a block share one solve."""
    mean, level = weights @ x, weights @ wanted
    weighted = (x - mean) * weights[:, None]
    covariance = (weighted.T @ (x - mean)).astype(np.float64)
    covariance += np.eye(len(mean)) * (RIDGE * covariance.diagonal().mean() + 1e-20)
    link = weighted.T @ (wanted - level)
    weight = np.zeros(mask.shape)
    for first in range(0, len(mask), _ROWS):
        rows, used = slice(first, first + _ROWS), np.flatnonzero(mask[first])
        weight[rows, used] = np.linalg.solve(covariance[np.ix_(used, used)], link[used, rows]).T
    return weight, level - weight @ mean
