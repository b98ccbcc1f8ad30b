"""This module folds a model's operations, in order, into Dense layers."""

from typing import Any

import numpy as np

from ...edge import Dense, Floats, InputError, Network
from ...edge.network import Activation, Layer, Scale, Select

ARITHMETIC = ("add", "sub", "mul", "div")


def unsupported(what: str, why: str = "is not supported") -> InputError:
    return InputError(
        f"{what} {why}; a model must be one chain of linear layers and ReLUs, with any BatchNorm, "
        "Dropout and scaling, and may end in a sigmoid"
    )


class Chain:
    """A Chain folds all that comes between two activations into one linear map."""

    def __init__(self, ticks: int, features: int) -> None:
        self._shape, self._layers = (ticks, features), list[Layer]()
        self._names: list[str] = []  # of each Dense layer's activation
        self._open(ticks * features)

    def _open(self, width: int) -> None:
        self._weight: Floats = np.ones(width)  # a diagonal, until a linear layer comes
        self._bias: Floats = np.zeros(width)

    @property
    def _untouched(self) -> bool:
        return self._weight.ndim == 1 and (self._weight == 1).all() and not self._bias.any()

    def scale(self, gain: Any = 1.0, shift: Any = 0.0) -> None:
        """Apply x * gain + shift. A value for each feature repeats for each tick."""
        gain, shift = (np.resize(np.asarray(v, float), len(self._bias)) for v in (gain, shift))
        self._weight, self._bias = (self._weight.T * gain).T, self._bias * gain + shift

    def arithmetic(self, name: str, operation: str, left: Any, right: Any) -> None:
        """Apply one of ARITHMETIC. The operand that is None stands for the values."""
        constant = np.asarray(right if left is None else left, float)
        if operation == "div" and right is None:
            raise unsupported(name, "divides by the values")
        if operation in ("mul", "div"):
            self.scale(constant if operation == "mul" else 1 / constant)
        elif operation == "sub" and right is None:
            self.scale(-1, constant)
        else:
            self.scale(1, constant if operation == "add" else -constant)

    def normalise(self, mean: Any, variance: Any, gain: Any, shift: Any) -> None:
        self.scale(shift=-np.asarray(mean, float))
        self.scale(gain / np.sqrt(np.asarray(variance, float)), shift)

    def linear(self, name: str, weight: Floats, bias: Any = 0.0) -> None:
        """Apply a linear layer, whose `weight` is [outputs, inputs]."""
        if weight.ndim != 2 or weight.shape[1] != len(self._bias):
            raise InputError(
                f"{name} takes {weight.shape[-1]} values and would be given {len(self._bias)}; "
                "check the shape of the data"
            )
        before = self._weight
        self._weight = weight * before if before.ndim == 1 else weight @ before
        self._bias = weight @ self._bias + np.ravel(bias)

    def select(self, name: str, indices: Any) -> None:
        if self._layers or self._weight.ndim > 1:
            raise unsupported(name, "picks from what is not the input")
        indices = np.ravel(indices) % len(self._bias)
        self._layers.append(Select(indices))
        self._weight, self._bias = self._weight[indices], self._bias[indices]

    def clip(self, name: str, low: float | None, high: float | None) -> None:
        if low == 0 and high is None:
            return self.activate(name, "relu")
        if (low, high) != (0, 1):
            raise unsupported(name, "clips to other limits than 0 and 1")
        if self._names or self._weight.ndim > 1:
            return self.activate(name, "unit")
        gain = self._weight
        self._layers.append(Scale(-self._bias / np.where(gain, gain, 1), gain))
        return self._open(len(gain))

    def activate(self, name: str, activation: Activation) -> None:
        weight = np.diag(self._weight) if self._weight.ndim == 1 else self._weight
        self._layers.append(Dense(weight, self._bias, activation))
        self._names.append(name)
        self._open(len(weight))

    def network(self) -> Network:
        if not self._untouched:
            self.activate("the output", "linear")
        network = Network(*self._shape, tuple(self._layers))
        for layer, name in zip(network.dense[:-1], self._names, strict=False):
            if layer.activation != "relu":
                raise unsupported(name, "is supported only as the last layer")
        if len(network.dense) < 2:
            raise InputError("the model has no hidden layer with a ReLU, so there is none to prune")
        parameters = (array for layer in network.dense for array in (layer.weight, layer.bias))
        if not all(np.isfinite(array).all() for array in parameters):
            raise InputError("the model has weights that are not finite; train it again")
        return network
