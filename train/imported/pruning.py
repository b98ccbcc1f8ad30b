"""Prunes a user's network, whose inputs and outputs may have any scale."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...edge import Network
from ...edge.arrays import Floats
from ...edge.network import Scale
from ...edge.samples import Samples
from ..data.windows import Data
from ..nn.fit import absorb
from ..pruning.pruners import PRUNERS, Prune, Pruning, Repaired
from ..pruning.scores import Variance

MARGIN = 0.25  # of an input's range, on each side


def _scale(network: Network, parts: Iterable[Samples]) -> Scale:
    ticks = np.concatenate([part.windows.ticks for part in parts])
    ends = np.stack([ticks.min(axis=0), ticks.max(axis=0)])
    low, high = network.front(np.tile(ends, network.window_ticks))
    margin = np.maximum(MARGIN * (high - low), np.where(high > low, 0, 1) + 1e-4 * np.abs(low))
    return Scale(low - margin, 1 / (high - low + 2 * margin))


def _has_scale(network: Network) -> bool:
    return any(isinstance(layer, Scale) for layer in network.layers)


def bounded(network: Network, parts: Iterable[Samples]) -> Network:
    """The same function of these samples, with the Scale that every exporter needs."""
    if _has_scale(network):
        return network
    scale, (first, *rest) = _scale(network, parts), network.dense
    gain = scale.gain.astype(np.float64)
    first = absorb(first, -scale.low * gain, gain)
    return replace(network, layers=(*network.front.layers, scale, first, *rest))


def _widened(network: Network, wide: Scale) -> Network:
    """With `wide` in place of its Scale. Nothing changes for a row that was not clipped."""
    layers, (first, *rest) = list(network.front.layers), network.dense
    place, narrow = next((i, found) for i, found in enumerate(layers) if isinstance(found, Scale))
    gain = wide.gain.astype(np.float64)
    shift = (narrow.low.astype(np.float64) - wide.low) * gain
    change: Floats = np.stack([shift, gain / narrow.gain])
    for select in layers[place + 1 :]:
        change = select(change)
    layers[place] = wide
    return replace(network, layers=(*layers, absorb(first, *change), *rest))


def _stretched(network: Network, gain: float) -> Network:
    *hidden, last = network.dense
    return network.with_dense(
        [*hidden, replace(last, weight=last.weight * gain, bias=last.bias * gain)]
    )


def prepare(network: Network, data: Data, pruner: str, seed: int, variance: Variance) -> Prune:
    """Scores are of the weights as the user has them. A repair needs values of about one.

    The result clips no row that was given, but the test players' range comes in only at the end.
    """
    if not isinstance(PRUNERS.get(pruner), Repaired):
        cut = Pruning(network, data.train, data.validation, seed).prepare(pruner, variance)
        return lambda sparsity: bounded(cut(sparsity), data.parts.values())

    spread = float(data.train.at_most(2048).through(network).std(axis=0).max())
    free = network.dense[-1].activation in ("linear", "relu") and spread > 0
    gain = 2.0 ** -round(np.log2(4 * spread)) if free else 1.0
    validation = replace(data.validation, labels=data.validation.labels * gain)
    inner = _stretched(bounded(network, [data.train, data.validation]), gain)
    repaired = Pruning(inner, data.train, validation, seed).prepare(pruner, variance)
    if _has_scale(network):
        return lambda sparsity: _stretched(repaired(sparsity), 1 / gain)
    wide = _scale(network, data.parts.values())
    return lambda sparsity: _widened(_stretched(repaired(sparsity), 1 / gain), wide)
