"""This module scores connections, in one array for each Dense layer, shaped like its weights."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Self

import numpy as np

from ...edge import Dense, Floats, Ints, Network, Samples
from ...edge.network import Conv, activate
from ..nn.stack import Stack
from .options import Variance

Read = Callable[[Samples], Floats]


@dataclass(frozen=True, eq=False)
class Moments:
    """Moments holds each player's mean activations and gradients, for every form of the score.

    a is a layer's input, and d the gradient of a sample's loss at its pre-activation: the
    squared error, or after a sigmoid the cross-entropy. A filter's weight acts at every place,
    so a is averaged over places, and d is summed.
    """

    network: Network
    counts: Ints  # [players]
    means: dict[tuple[int, str, int], Floats]  # layer, "a" | "centred a" | "d", power -> E|.|^power

    @classmethod
    def gather(
        cls, network: Network, stack: Stack, read: Read, samples: Samples, per_player: int
    ) -> Self:
        """Run a pass for each player. `stack` is the network in torch; `read` gives its inputs."""
        some = samples.at_most(max(32, per_player // 4))
        *inputs, outputs = network.trace(some.windows[:])
        centres = list(map(_centre, network.dense, inputs))
        # A model that fits its labels exactly has no gradient, so each error then counts as one.
        exact = np.allclose(outputs, some.labels.reshape(len(some), -1), atol=1e-5)
        activation, means = network.dense[-1].activation, defaultdict(list)

        def loss_gradient(labels: Floats, z: Floats) -> Floats:
            output = activate(z, activation)
            error = np.ones_like(z) if exact else output - labels.reshape(len(z), -1)
            return np.where((output == z) | (activation == "sigmoid"), 2 * error, 0)

        players, counts = np.unique(samples.players, return_counts=True)
        for player in players:
            own = samples.take(np.flatnonzero(samples.players == player)).at_most(per_player)
            seen = stack.sensitivities(read(own), partial(loss_gradient, own.labels))
            for (index, (a, d)), power in product(enumerate(seen), (1, 2)):
                for name, x in (("a", a), ("centred a", a - centres[index])):
                    means[index, name, power].append(_mean(network.dense[index], abs(x) ** power))
                means[index, "d", power].append((abs(d) ** power).sum(axis=1).mean(axis=0))
        return cls(network, counts, {key: np.array(rows, float) for key, rows in means.items()})

    def scores(self, variance: Variance, centred: bool = False) -> list[Floats]:
        """Return s + lambda * its standard deviation over players; s = w^2 E[a^2] E[d^2] / 2.

        The standard deviation has the units of s. The variance has their square, and so would
        vanish beside s at one scale of the loss and swamp it at another. The absolute form has
        |w| E|a| E|d|. `centred` takes each input's mean out, for a pruner that refits the biases.
        """
        scores, power = [], variance.power
        for index, layer in enumerate(self.network.dense):
            a = self.means[index, "centred a" if centred else "a", power]
            d = self.means[index, "d", power]
            pooled = np.outer(np.average(d, 0, self.counts), np.average(a, 0, self.counts))
            spread = np.sqrt(np.maximum((d**2).T @ a**2 / len(a) - (d.T @ a / len(a)) ** 2, 0))
            size = np.abs(layer.weight, dtype=np.float64) ** power / power
            scores.append(size * (pooled + variance.weight * spread))
        return scores


def _mean(layer: Dense, x: Floats) -> Floats:
    """Return the mean of what each column of the layer's weights multiplies."""
    mean: Floats = x.mean(axis=0)
    return layer.patches(mean[None]).mean(axis=(1, 2)).ravel() if isinstance(layer, Conv) else mean


def _centre(layer: Dense, x: Floats) -> Floats:
    """Return each input's mean. In an image, all the places of a channel share one."""
    channels = layer.channels if isinstance(layer, Conv) else x.shape[1]
    return np.resize(x.mean(axis=0).reshape(-1, channels).mean(axis=0), x.shape[1])
