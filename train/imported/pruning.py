"""Prunes a user's network, whose inputs and outputs may have any scale."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...edge import Network
from ...edge.network import Scale
from ..data import Data
from ..fit import absorb
from ..pruners import PRUNERS, Prune, Pruning, Repaired
from ..scores import Variance

MARGIN = 0.25  # of an input's range, on each side


def bounded(network: Network, data: Data) -> Network:
    """The same function of `data`, with the Scale that every exporter needs.

    It clips, so it covers every row that was given: the model must not change on any of them.
    """
    if any(isinstance(layer, Scale) for layer in network.layers):
        return network
    ticks = np.concatenate([part.windows.ticks for part in data.parts.values()])
    ends = np.stack([ticks.min(axis=0), ticks.max(axis=0)])
    low, high = network.front(np.tile(ends, network.window_ticks))
    margin = np.maximum(MARGIN * (high - low), np.where(high > low, 0, 1) + 1e-4 * np.abs(low))
    scale = Scale(low - margin, 1 / (high - low + 2 * margin))
    gain, (first, *rest) = scale.gain.astype(np.float64), network.dense
    first = absorb(first, -scale.low * gain, gain)
    return replace(network, layers=(*network.front.layers, scale, first, *rest))


def _stretched(network: Network, gain: float) -> Network:
    *hidden, last = network.dense
    return network.with_dense(
        [*hidden, replace(last, weight=last.weight * gain, bias=last.bias * gain)]
    )


def prepare(network: Network, data: Data, pruner: str, seed: int, variance: Variance) -> Prune:
    """Scores are of the weights as the user has them. A repair needs values of about one."""
    if not isinstance(PRUNERS.get(pruner), Repaired):
        cut = Pruning(network, data.train, data.validation, seed).prepare(pruner, variance)
        return lambda sparsity: bounded(cut(sparsity), data)

    spread = float(data.train.at_most(2048).through(network).std(axis=0).max())
    free = network.dense[-1].activation in ("linear", "relu") and spread > 0
    gain = 2.0 ** -round(np.log2(4 * spread)) if free else 1.0
    validation = replace(data.validation, labels=data.validation.labels * gain)
    pruning = Pruning(_stretched(bounded(network, data), gain), data.train, validation, seed)
    repaired = pruning.prepare(pruner, variance)
    return lambda sparsity: _stretched(repaired(sparsity), 1 / gain)
