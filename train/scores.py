"""How much each connection matters: one array for each Dense layer, shaped like its weights."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..edge import Network
from ..edge.arrays import Floats
from ..edge.samples import Samples


def magnitude(network: Network, samples: Samples, variance_weight: float) -> list[Floats]:
    """Squared, so that a neuron's sum ranks as its L2 norm does."""
    return [layer.weight.astype(np.float64) ** 2 for layer in network.dense]


def variance_regularised(
    network: Network, samples: Samples, variance_weight: float, centred: bool = False
) -> list[Floats]:
    """s + variance_weight * std over players of s, where s = w^2 * E[a^2] * E[d^2] / 2.

    a is the layer's input, and d the gradient of a sample's loss at the pre-activation: its
    squared error, or after a sigmoid its cross-entropy.
    The standard deviation has the units of s. The variance has their square, and so would vanish
    beside s at one scale of the loss and swamp it at another.

    `centred` takes each input's mean out of it, for a pruner that will refit the biases.
    """
    centre = [centred * x.mean(axis=0) for x in network.trace(samples.at_most(2048).windows[:])]
    players, counts = np.unique(samples.players, return_counts=True)
    moments = [
        list(
            _mean_squares(network, samples.take(np.flatnonzero(samples.players == player)), centre)
        )
        for player in players
    ]
    scores = []
    for index, layer in enumerate(network.dense):
        a, d = (np.array([player[index][part] for player in moments]) for part in (0, 1))
        pooled = np.outer(np.average(d, 0, counts), np.average(a, 0, counts))
        variance = (d**2).T @ a**2 / len(players) - (d.T @ a / len(players)) ** 2
        spread = np.sqrt(np.maximum(variance, 0))
        scores.append(
            layer.weight.astype(np.float64) ** 2 / 2 * (pooled + variance_weight * spread)
        )
    return scores


def _mean_squares(
    network: Network, samples: Samples, centre: Sequence[Floats | float]
) -> Iterator[tuple[Floats, Floats]]:
    """E[a^2] and E[d^2] for each Dense layer, from one pass forward and one back."""
    samples = samples.at_most(8192)
    values = [samples.through(network.front)]
    for layer in network.dense:
        values.append(layer(values[-1]))
    gradient = 2 * (values[-1] - samples.labels.reshape(len(samples), -1))
    gradients = []
    for layer, output in zip(network.dense[::-1], values[::-1], strict=False):
        if layer.activation != "linear":
            gradient = gradient * ((output > 0) & ((output < 1) | (layer.activation == "relu")))
        gradients.append((gradient**2).mean(axis=0))
        gradient = gradient @ layer.weight
    return zip(
        (((a - c) ** 2).mean(axis=0) for a, c in zip(values, centre, strict=False)),
        gradients[::-1],
        strict=False,
    )
