"""The np-vr pruner keeps the neurons, filters and features that best rebuild the next layer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...edge import Dense, Floats, Ints, Network
from ...edge.network import Select
from .masks import sizes
from .repair import RIDGE, Teacher

UNEXPLAINED = 2e-3  # features go while the first layer loses less than this share of its variance


def keep_units(teacher: Teacher, widths: Sequence[int], allowed: float, weights: Floats) -> Network:
    """Return a network with these hidden widths, and at most `allowed` weights."""
    network, (first, *rest) = teacher.network, keep_hidden_units(teacher, widths, weights)
    later = sum(sizes(network.dense, widths)[1:])
    ticks = 1 if network.summary else network.window_ticks
    most = max(1, int((allowed - later) // (widths[0] * ticks)))
    x = teacher.values[0]
    keep, first = orthogonal_least_squares(first, x, weights, most, ticks, UNEXPLAINED)
    return replace(network, layers=(*network.front.layers, Select(keep), first, *rest))


def keep_hidden_units(teacher: Teacher, widths: Sequence[int], weights: Floats) -> list[Dense]:
    """Narrow each hidden layer to its width, from the last layer back."""
    layers = list(teacher.network.dense)
    for index in range(len(layers) - 1, 0, -1):
        before, x, width = layers[index - 1], teacher.values[index], widths[index - 1]
        keep, layers[index] = keep_sources(layers[index], x, weights, width, len(before.bias))
        layers[index - 1] = before.keep_outputs(keep)
    return layers


def keep_sources(
    layer: Dense, x: Floats, weights: Floats, most: int, sources: int, enough: float = 0.0
) -> tuple[Ints, Dense]:
    """Choose the neurons, filters or planes to keep before a layer, each with all its taps."""
    taps = x.shape[1] // sources
    columns, layer = orthogonal_least_squares(layer, x, weights, most, taps, enough)
    weight = layer.weight.reshape(len(layer.bias), -1, taps).swapaxes(1, 2)
    return columns[::taps], replace(layer, weight=weight.reshape(len(weight), -1))


def orthogonal_least_squares(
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
    own += np.eye(ticks) * (RIDGE * np.trace(own, axis1=1, axis2=2).mean() / ticks + 1e-20)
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
