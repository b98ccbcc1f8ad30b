"""Gradient descent on a Network's Dense layers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.optim.adamw import adamw

from ...edge.arrays import Floats
from ...edge.network import Activation, Dense


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums then run in one order, so a seed's result doesn't depend on the number of cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Adam's averages for a dead neuron decay into slow arithmetic
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


def he_layers(widths: Sequence[int], rng: np.random.Generator) -> list[Dense]:
    """ReLU layers and a linear one, with He's initialisation. `widths` starts with the inputs."""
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


def absorb(layer: Dense, centre: Floats, spread: Floats) -> Dense:
    """Given a layer that reads (x - centre) / spread, the same function as one that reads x."""
    weight = layer.weight.astype(np.float64) / spread
    return replace(layer, weight=weight, bias=layer.bias - weight @ centre)


def equalise_layers(layer: Dense, following: Dense, spread: Floats) -> tuple[Dense, Dense]:
    """The same function with each ReLU unit's `spread` made 1, so that one step size suits all."""
    spread = np.where(spread > 1e-12, spread, 1)
    taps = np.resize(spread, following.weight.shape[1])
    return (
        replace(layer, weight=layer.weight / spread[:, None], bias=layer.bias / spread),
        replace(following, weight=following.weight * taps),
    )


class AdamW:
    """torch's fused step. Its optimiser classes import its compiler, which takes seconds.

    Biases don't decay.
    """

    def __init__(
        self, parameters: Sequence[Tensor], rate: float, decay: float = 0.0, momentum: float = 0.9
    ) -> None:
        self._parameters, self._rate, self._decay = parameters, rate, decay
        self._momentum = momentum
        self._steps = [torch.zeros(()) for _ in parameters]
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]

    def descend(self, loss: Tensor, rate: float | None = None) -> None:
        self.step(torch.autograd.grad(loss, self._parameters), rate)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: float | None = None) -> None:
        rate = self._rate if rate is None else rate
        for parameter in self._parameters if self._decay else ():
            if parameter.ndim > 1:
                parameter.mul_(1 - rate * self._decay)
        adamw(
            list(self._parameters),
            list(gradients),
            self.means,
            self.squares,
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=self._momentum,
            beta2=0.999,
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )


class Stack:
    """Dense layers as torch parameters, with their optimiser. The last layer is left linear."""

    def __init__(
        self, layers: Sequence[Dense], rate: float, decay: float = 0.0, momentum: float = 0.9
    ) -> None:
        self._layers = layers
        self.weights = [torch.tensor(layer.weight, requires_grad=True) for layer in layers]
        self.biases = [torch.tensor(layer.bias, requires_grad=True) for layer in layers]
        self._optimiser = AdamW([*self.weights, *self.biases], rate, decay, momentum)

    def __call__(self, inputs: Floats | Tensor) -> Tensor:
        x = torch.as_tensor(inputs)
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.nn.functional.linear(x.relu() if index else x, weight, bias)
        return x

    def hold_zeros(self) -> None:
        for weight in self.weights:
            if not weight.all():
                weight.register_hook((weight != 0).mul)  # type: ignore[no-untyped-call]

    def descend(self, loss: Tensor, rate: float | None = None) -> None:
        self._optimiser.descend(loss, rate)

    def parameters(self) -> list[Tensor]:
        return [tensor.detach() for tensor in (*self.weights, *self.biases)]

    def layers(self, parameters: Iterable[Tensor] | None = None) -> list[Dense]:
        arrays = [tensor.numpy() for tensor in parameters or self.parameters()]
        return [
            replace(layer, weight=arrays[index], bias=arrays[len(self._layers) + index])
            for index, layer in enumerate(self._layers)
        ]


def ramp(step: int, steps: int) -> float:
    """The share of the peak learning rate: a quick rise, then a straight fall to nothing."""
    return min((step + 1) / 20, 1 - step / steps)


def ccc_loss(predicted: Tensor, labelled: Tensor) -> Tensor:
    x, y = predicted - predicted.mean(), labelled - labelled.mean()
    spread = (x * x).mean() + (y * y).mean() + (predicted.mean() - labelled.mean()) ** 2
    loss: Tensor = 1 - 2 * (x * y).mean() / (spread + 1e-8)
    return loss
