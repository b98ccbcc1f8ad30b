"""How much each connection matters: one array for each Dense layer, shaped like its weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ...edge import Network
from ...edge.arrays import Floats, Ints
from ...edge.network import Conv, Dense
from ...edge.samples import Samples
from ..defaults import SCORE_FORM, SCORE_FORMS, VARIANCE_WEIGHT

Means = dict[tuple[int, str, int], Floats]  # layer, "a" | "centred a" | "d", power -> E|.|^power
MeansOf = Callable[[Network, Samples, Sequence[Floats], bool], Means]


@dataclass(frozen=True)
class Variance:
    """The variance term of the *-vr pruners."""

    weight: float = VARIANCE_WEIGHT  # lambda
    form: str = SCORE_FORM

    @property
    def power(self) -> int:
        return SCORE_FORMS[self.form]


def magnitude(network: Network) -> list[Floats]:
    """Squared, so that a neuron's sum ranks as its L2 norm does."""
    return [layer.weight.astype(np.float64) ** 2 for layer in network.dense]


@dataclass(frozen=True, eq=False)
class Moments:
    """What one pass forward and back says of each player, for every form of the score.

    a is a layer's input, and d the gradient of a sample's loss at its pre-activation: the
    squared error, or after a sigmoid the cross-entropy.
    """

    network: Network
    counts: Ints  # [players]
    means: Means  # each has a row for each player

    @classmethod
    def gather(
        cls, network: Network, samples: Samples, means: MeansOf | None = None, most: int = 2048
    ) -> Moments:
        """`means` measures one player. The inputs' centres are taken from `most` samples."""
        some, means = samples.at_most(most), means or _means
        *inputs, outputs = network.trace(some.windows[:])
        centres = [mean_input(layer, x) for layer, x in zip(network.dense, inputs, strict=True)]
        # A model that fits its labels exactly has no gradient, so each error then counts as one.
        exact = np.allclose(outputs, some.labels.reshape(len(some), -1), atol=1e-5)
        players, counts = np.unique(samples.players, return_counts=True)
        found = [
            means(network, samples.take(np.flatnonzero(samples.players == p)), centres, exact)
            for p in players
        ]
        return cls(network, counts, {key: np.array([f[key] for f in found]) for key in found[0]})

    def scores(self, variance: Variance, centred: bool = False) -> list[Floats]:
        """s + lambda * the standard deviation over players of s, where s = w^2 E[a^2] E[d^2] / 2.

        The standard deviation has the units of s. The variance has their square, and so would
        vanish beside s at one scale of the loss and swamp it at another. The absolute form has
        |w| E|a| E|d|. `centred` takes each input's mean out, for a pruner that refits the biases.
        """
        scores, power = [], variance.power
        for index, layer in enumerate(self.network.dense):
            a, d = (self.means[index, name, power] for name in ("centred " * centred + "a", "d"))
            pooled = np.outer(np.average(d, 0, self.counts), np.average(a, 0, self.counts))
            spread = np.sqrt(np.maximum((d**2).T @ a**2 / len(a) - (d.T @ a / len(a)) ** 2, 0))
            size = np.abs(layer.weight, dtype=np.float64) ** power / power
            scores.append(size * (pooled + variance.weight * spread))
        return scores


def mean_input(layer: Dense, x: Floats) -> Floats:
    """Of what each column of the layer's weights multiplies."""
    mean: Floats = x.mean(axis=0)
    return layer.patches(mean[None]).mean(axis=(1, 2)).ravel() if isinstance(layer, Conv) else mean


def _means(network: Network, samples: Samples, centres: Sequence[Floats], exact: bool) -> Means:
    samples = samples.at_most(8192)
    values = [samples.through(lambda windows: network.front(windows, np.float32))]
    for layer in network.dense:
        values.append(layer(values[-1]))
    error = values[-1] - samples.labels.reshape(len(samples), -1)
    gradient = 2 * (np.ones_like(error) if exact else error)
    means = {}
    for index, layer in reversed(list(enumerate(network.dense))):
        a, output = values[index : index + 2]
        if layer.activation != "linear":
            gradient = gradient * ((output > 0) & ((output < 1) | (layer.activation == "relu")))
        for name, x in (("a", a), ("centred a", a - centres[index]), ("d", gradient)):
            means[index, name, 1] = np.abs(x).mean(axis=0).astype(np.float64)
            means[index, name, 2] = np.einsum("ni,ni->i", x, x).astype(np.float64) / len(x)
        if index:
            gradient = gradient @ layer.weight
    return means
