"""This module holds the estimator for a user's network, whose values may have any scale."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...edge import Floats, InputError, Network, Samples
from ...edge.network import Scale
from ..data.dataset import TraceData
from ..defaults import MAX_WEIGHTS
from ..estimator import Fitted
from ..findings import DetectorStudy
from ..nn.layers import fold_scaling
from ..pruning.options import Variance
from ..pruning.pruners import PRUNERS, Prune, Pruning, Repaired
from ..pruning.user_scores import UserScore
from ..traces.baselines import Baseline
from ..traces.estimator import fitted_trace

MARGIN = 0.25  # of an input's range, on each side


@dataclass(frozen=True)
class ImportedEstimator:
    """The user has trained the network already, so fitting only gives it the inputs' ranges."""

    network: Network
    baselines: Mapping[str, Baseline]
    seed: int = 0

    def fit(self, data: TraceData) -> Fitted:
        if (weights := sum(layer.weight.size for layer in self.network.dense)) > MAX_WEIGHTS:
            raise InputError(f"the model has {weights:,} weights and the limit is {MAX_WEIGHTS:,}")
        return self.restore(data, with_scale(self.network, data.parts.values()))

    def restore(
        self, data: TraceData, network: Network, study: DetectorStudy | None = None
    ) -> Fitted:
        pruning = _ImportedPruning(
            network, data.train, data.validation, self.seed, original=self.network, test=data.test
        )
        return fitted_trace(data, pruning, self.baselines)


@dataclass(frozen=True, eq=False, kw_only=True)
class _ImportedPruning(Pruning):
    original: Network  # as the user has it, without the Scale that `network` has gained
    test: Samples

    def prepare(self, pruner: str | UserScore, variance: Variance | None = None) -> Prune:
        """Score the weights as the user has them, but rescale to about one for a repair.

        The result clips no row that was given. The test players' range comes in only at the end.
        """
        network, parts = self.original, [self.repair, self.validation, self.test]
        if not (isinstance(pruner, str) and isinstance(PRUNERS.get(pruner), Repaired)):
            pruning = Pruning(network, self.repair, self.validation, self.seed)
            cut = pruning.prepare(pruner, variance)
            return lambda sparsity: with_scale(cut(sparsity), parts)
        spread = float(self.repair.at_most(2048).predict_with(network).std(axis=0).max())
        free = network.dense[-1].activation in ("linear", "relu") and spread > 0
        gain = 2.0 ** -round(np.log2(4 * spread)) if free else 1.0
        validation = replace(self.validation, labels=self.validation.labels * gain)
        inner = _scale_output(with_scale(network, parts[:2]), gain)
        repaired = Pruning(inner, self.repair, validation, self.seed).prepare(pruner, variance)
        if _has_scale(network):
            return lambda sparsity: _scale_output(repaired(sparsity), 1 / gain)
        wide = _scale(network, parts)
        return lambda sparsity: _replace_scale(_scale_output(repaired(sparsity), 1 / gain), wide)


def _scale(network: Network, parts: Iterable[Samples]) -> Scale:
    ticks = np.concatenate([part.windows.ticks for part in parts])
    ends = np.stack([ticks.min(axis=0), ticks.max(axis=0)])
    low, high = network.front(np.tile(ends, network.window_ticks))
    margin = np.maximum(MARGIN * (high - low), np.where(high > low, 0, 1) + 1e-4 * np.abs(low))
    return Scale(low - margin, 1 / (high - low + 2 * margin))


def _has_scale(network: Network) -> bool:
    return any(isinstance(layer, Scale) for layer in network.layers)


def with_scale(network: Network, parts: Iterable[Samples]) -> Network:
    """Add the Scale that every exporter needs, without changing the outputs for these samples."""
    if _has_scale(network):
        return network
    scale, (first, *rest) = _scale(network, parts), network.dense
    gain = scale.gain.astype(np.float64)
    first = fold_scaling(first, -scale.low * gain, gain)
    return replace(network, layers=(*network.front.layers, scale, first, *rest))


def _replace_scale(network: Network, wide: Scale) -> Network:
    """Put `wide` in place of the network's Scale. A row that was not clipped is unaffected."""
    layers, (first, *rest) = list(network.front.layers), network.dense
    place, narrow = next((i, found) for i, found in enumerate(layers) if isinstance(found, Scale))
    gain = wide.gain.astype(np.float64)
    shift = (narrow.low.astype(np.float64) - wide.low) * gain
    change: Floats = np.stack([shift, gain / narrow.gain])
    for select in layers[place + 1 :]:
        change = select(change)
    layers[place] = wide
    return replace(network, layers=(*layers, fold_scaling(first, *change), *rest))


def _scale_output(network: Network, gain: float) -> Network:
    *hidden, last = network.dense
    last = replace(last, weight=last.weight * gain, bias=last.bias * gain)
    return network.with_dense([*hidden, last])
