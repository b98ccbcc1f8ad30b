"""These functions draw Dense layers and rescale them, in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from ...edge import Dense, Floats
from ...edge.network import Activation


def he_layers(widths: Sequence[int], rng: np.random.Generator) -> list[Dense]:
    """Draw ReLU layers and a linear one by He initialisation. `widths` starts with the inputs."""
    layers = [
        Dense(rng.normal(0, (2 / inputs) ** 0.5, (outputs, inputs)), np.zeros(outputs), "relu")
        for inputs, outputs in pairwise(widths)
    ]
    return with_output(layers, "linear")


def with_output(layers: Sequence[Dense], activation: Activation) -> list[Dense]:
    return [*layers[:-1], replace(layers[-1], activation=activation)]


def forward(layers: Sequence[Dense], x: Floats) -> Floats:
    for layer in layers:
        x = layer(x)
    return x


def fold_scaling(layer: Dense, centre: Floats, spread: Floats) -> Dense:
    """Fold (x - centre) / spread into the layer that reads it, so that the layer reads x."""
    weight = layer.weight.astype(np.float64) / spread
    return replace(layer, weight=weight, bias=layer.bias - weight @ centre)


@dataclass(frozen=True)
class VarianceMatch:
    """A VarianceMatch is the line that gives predictions the mean and variance of the labels.

    Regularisation shrinks predictions towards their mean, and the CCC punishes that.
    """

    gain: float
    offset: float

    @classmethod
    def fit(cls, predicted: Floats, labels: Floats) -> Self:
        spread = float(predicted.std(dtype=np.float64))
        varies = spread > 1e-6 * np.abs(predicted).max()  # by more than float32's rounding
        gain = float(labels.std()) / spread if varies else 0.0
        return cls(gain, float(labels.mean()) - gain * float(predicted.mean(dtype=np.float64)))

    def __call__(self, predicted: Floats) -> Floats:
        return predicted * self.gain + self.offset

    def folded_into(self, layers: Sequence[Dense]) -> list[Dense]:
        """Make the last layer apply the line, and clip its output to 0..1."""
        *hidden, last = layers
        return [*hidden, Dense(last.weight * self.gain, self(last.bias), "unit")]
