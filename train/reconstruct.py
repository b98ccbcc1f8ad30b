"""np-vr: choose units by how well they rebuild the next layer's input, then repair."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch

from ..edge import Network
from ..edge.arrays import Floats, Ints
from ..edge.network import Dense, Select
from ..edge.samples import Samples
from .fit import Stack, absorb, forward, with_output

_UNEXPLAINED = 2e-3  # features go while the first layer loses less than this share of its variance
_RIDGE = 1e-4  # of the mean variance; neighbouring ticks are all but collinear


@dataclass(frozen=True, eq=False)
class Teacher:
    """The dense network, and its activations on the training players. Labels are not used."""

    network: Network
    values: list[Floats]  # each Dense layer's input, then the unclipped output; [n, width]
    players: Ints  # [n], from 0 with no number skipped

    @classmethod
    def observe(cls, network: Network, samples: Samples) -> Teacher:
        samples = samples.at_most(min(8192, 2**25 // max(network.widths())))
        values = [samples.through(lambda windows: network.front(windows, np.float32))]
        for layer in with_output(network.dense, "linear"):
            values.append(layer(values[-1]))
        return cls(network, values, np.unique(samples.players, return_inverse=True)[1])

    def player_weights(self, errors: Floats | None = None) -> Floats:
        """[n], summing to 1. Players weigh the same, but for those with more than usual error."""
        counts = np.bincount(self.players)
        shares = np.ones(len(counts))
        if errors is not None:
            by_player = np.bincount(self.players, errors) / counts
            shares = np.clip(by_player / max(by_player.mean(), 1e-30), 1, 4)
        weights: Floats = (shares / counts / shares.sum())[self.players].astype(np.float32)
        return weights


def reconstruct(teacher: Teacher, widths: Sequence[int], allowed: float) -> tuple[Network, Floats]:
    """A network with these hidden widths and at most `allowed` weights, and its sample weights.

    A first pass weighs players alike. The second weighs up those whom the first served worst.
    """
    first = _shrink(teacher, widths, allowed, teacher.player_weights())
    found = forward(with_output(first.dense, "linear"), _inputs(teacher, first))
    weights = teacher.player_weights(((found - teacher.values[-1]) ** 2).sum(axis=1))
    return _shrink(teacher, widths, allowed, weights), weights


def _inputs(teacher: Teacher, student: Network) -> Floats:
    """The student's front is the teacher's and one more Select."""
    return student.front.layers[-1](teacher.values[0])


def _shrink(teacher: Teacher, widths: Sequence[int], allowed: float, weights: Floats) -> Network:
    network = teacher.network
    layers = list(network.dense)
    for index in range(len(layers) - 1, 0, -1):
        keep, layers[index] = _refit(
            layers[index], teacher.values[index], weights, widths[index - 1]
        )
        before = layers[index - 1]
        layers[index - 1] = replace(before, weight=before.weight[keep], bias=before.bias[keep])

    later = sum(a * b for a, b in pairwise([*widths, network.outputs]))
    most = max(1, int((allowed - later + 1e-6) // (widths[0] * network.window_ticks)))
    keep, layers[0] = _refit(
        layers[0], teacher.values[0], weights, most, network.window_ticks, _UNEXPLAINED
    )
    return replace(network, layers=(*network.front.layers, Select(keep), *layers))


def _refit(
    layer: Dense, x: Floats, weights: Floats, most: int, ticks: int = 1, enough: float = 0.0
) -> tuple[Ints, Dense]:
    """Greedily keep the units of `x` that best predict the layer's pre-activation.

    A unit is a neuron, or a feature with all its ticks. The greedy steps are a pivoted Cholesky
    factorisation of the covariance, which is never formed: only its chosen columns are.
    """
    mean = weights @ x
    centred = (x - mean) * np.sqrt(weights)[:, None]
    target = centred @ layer.weight.T
    units = np.arange(x.shape[1]).reshape(ticks, -1).T  # [units, ticks] -> column of x

    # What the chosen units leave unexplained: each unit's covariance, and its link to the target.
    by_unit = np.ascontiguousarray(centred.T)[units]
    own = (by_unit @ by_unit.transpose(0, 2, 1)).astype(np.float64)
    own += np.eye(ticks) * (_RIDGE * np.trace(own, axis1=1, axis2=2).mean() / ticks + 1e-20)
    link = (centred.T @ target).astype(np.float64)
    total = remaining = float(np.square(target, dtype=np.float64).sum())
    most = min(most, len(units))
    factor = np.zeros((most * ticks, x.shape[1]))
    explained = np.zeros((most * ticks, len(layer.bias)))

    chosen: list[int] = []
    while len(chosen) < most and not (chosen and remaining <= enough * total):
        own[chosen] = np.eye(ticks)
        gains = (link[units] * (np.linalg.inv(own) @ link[units])).sum(axis=(1, 2))
        gains[chosen] = -np.inf
        unit, done = int(gains.argmax()), len(chosen) * ticks
        columns, new = units[unit], slice(done, done + ticks)
        shared = by_unit[unit] @ centred - factor[:done, columns].T @ factor[:done]
        shared[:, columns] = own[unit]
        whiten = np.linalg.inv(np.linalg.cholesky(own[unit]))
        factor[new], explained[new] = whiten @ shared, whiten @ link[columns]
        own -= factor[new].T[units] @ factor[new].T[units].transpose(0, 2, 1)
        link -= factor[new].T @ explained[new]
        remaining -= gains[unit]
        chosen.append(unit)

    keep = units[chosen].ravel()
    weight = np.linalg.solve(np.triu(factor[: len(keep), keep]), explained[: len(keep)]).T
    bias = layer.bias + layer.weight @ mean - weight @ mean[keep]
    return keep, replace(layer, weight=weight, bias=bias)


def distil(
    teacher: Teacher, student: Network, weights: Floats, steps: int, rng: np.random.Generator
) -> Network:
    """Train the student briefly on the teacher's outputs."""
    x, y = _inputs(teacher, student), torch.from_numpy(teacher.values[-1])
    centre = weights @ x
    x = x - centre
    one = np.ones_like(centre)
    stack = Stack(_balanced([absorb(student.dense[0], -centre, one), *student.dense[1:]], x), 0.0)
    batches = rng.choice(len(x), (steps, 256), p=weights / weights.sum(dtype=np.float64))
    for step, batch in enumerate(batches):
        rate = 1e-2 * min((step + 1) / 20, 1 - step / steps)
        stack.descend(torch.nn.functional.mse_loss(stack(x[batch]), y[batch]), rate)
    first, *rest = stack.layers()
    return student.with_dense([absorb(first, centre, one), *rest])


def _balanced(layers: list[Dense], x: Floats) -> list[Dense]:
    """The same function with every hidden unit at one scale, so that one step size suits all."""
    for index in range(len(layers) - 1):
        layer, following = layers[index : index + 2]
        spread = replace(layer, activation="linear")(x).std(axis=0)
        spread = np.where(spread > 1e-12, spread, 1)
        layers[index] = replace(
            layer, weight=layer.weight / spread[:, None], bias=layer.bias / spread
        )
        layers[index + 1] = replace(following, weight=following.weight * spread)
        x = layers[index](x)
    return layers
