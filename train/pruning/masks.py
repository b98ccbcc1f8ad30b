"""These functions remove the weights or neurons that score lowest, and repair nothing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import mul

import numpy as np

from ...edge import Bools, Dense, Floats

Cut = Callable[[Sequence[Dense], Sequence[Floats], float], list[Dense]]


def _survivors(scores: Floats, sparsity: float) -> Bools:
    """Return the mask of the scores to keep. Of equal scores, the first is removed first."""
    flat, count = scores.ravel(), round(sparsity * scores.size)
    threshold = np.partition(flat, count - 1)[count - 1] if count else -np.inf
    keep = flat >= threshold
    keep[np.flatnonzero(flat == threshold)[: count - np.count_nonzero(~keep)]] = False
    return keep.reshape(scores.shape)


def _masked(layer: Dense, keep: Bools) -> Dense:
    return replace(layer, weight=np.where(keep.reshape(layer.weight.shape), layer.weight, 0))


def connections_by_layer(
    layers: Sequence[Dense], scores: Sequence[Floats], sparsity: float
) -> list[Dense]:
    masks = (_survivors(score, sparsity) for score in scores)
    return [_masked(layer, mask) for layer, mask in zip(layers, masks, strict=True)]


def connections_globally(
    layers: Sequence[Dense], scores: Sequence[Floats], sparsity: float
) -> list[Dense]:
    keep = _survivors(np.concatenate([score.ravel() for score in scores]), sparsity)
    masks = np.split(keep, np.cumsum([score.size for score in scores])[:-1])
    return [_masked(layer, mask) for layer, mask in zip(layers, masks, strict=True)]


def allowed(layers: Sequence[Dense], sparsity: float) -> float:
    return (1 - sparsity) * sum(layer.weight.size for layer in layers) + 1e-6


def sizes(layers: Sequence[Dense], widths: Sequence[int]) -> list[int]:
    """Count each layer's weights, if the hidden ones had this many neurons or filters."""
    taps = [layer.weight.shape[1] // len(before.bias) for before, layer in pairwise(layers)]
    inputs = [layers[0].weight.shape[1], *map(mul, taps, widths)]
    return list(map(mul, inputs, [*widths, len(layers[-1].bias)]))


def hidden_widths(layers: Sequence[Dense], sparsity: float) -> list[int]:
    """Return the widest hidden layers, all shrunk alike, that remove at least `sparsity`.

    No layer shrinks below one unit.
    """
    full = [len(layer.bias) for layer in layers]
    for widest in range(max(full), 0, -1):
        widths = [max(1, round(width * widest / max(full))) for width in full[:-1]]
        if sum(sizes(layers, widths)) <= allowed(layers, sparsity):
            break
    return widths


def neurons_by_layer(
    layers: Sequence[Dense], scores: Sequence[Floats], sparsity: float
) -> list[Dense]:
    cut = list(layers)
    for index, width in enumerate(hidden_widths(layers, sparsity)):
        keep = np.sort(np.argsort(-scores[index].sum(axis=1), kind="stable")[:width])
        cut[index + 1] = cut[index + 1].keep_inputs(keep, len(cut[index].bias))
        cut[index] = cut[index].keep_outputs(keep)
    return cut


CUTS: dict[str, Cut] = {
    "connections": connections_globally,
    "connections-by-layer": connections_by_layer,
    "neurons": neurons_by_layer,
}
