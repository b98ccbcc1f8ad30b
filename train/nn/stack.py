"""This module turns a Network's Dense layers into torch parameters, and back."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from ...edge.arrays import Floats, Ints
from ...edge.framing import Windows
from ...edge.network import Dense
from .loop import Schedule, descend, run_to_end

# On AMD processors, torch's usual matrix product leaves AVX-512 unused, and oneDNN's doesn't.
_HAS_ONEDNN = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
_ONEDNN = _HAS_ONEDNN and torch.backends.cpu.get_cpu_capability() == "AVX512"
_ONEDNN_WIDTH = 128  # a narrower layer doesn't repay the copy into oneDNN's layout


class Stack:
    """A Stack is a multilayer perceptron with ReLUs. Its last layer is left linear."""

    def __init__(self, layers: Sequence[Dense]) -> None:
        self._layers = layers
        self.weights = [torch.tensor(layer.weight, requires_grad=True) for layer in layers]
        self.biases = [torch.tensor(layer.bias, requires_grad=True) for layer in layers]
        self.parameters = [*self.weights, *self.biases]

    def __call__(self, inputs: Floats | Tensor) -> Tensor:
        x = torch.as_tensor(inputs)
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if (_ONEDNN and min(weight.shape) >= _ONEDNN_WIDTH) != x.is_mkldnn:
                x = x.to_dense() if x.is_mkldnn else x.to_mkldnn()
            x = functional.linear(x.relu() if index else x, weight, bias)
        return x.to_dense()

    def hold_zeros(self) -> None:
        """Keep each weight that is now zero at zero."""
        for weight in self.weights:
            if not weight.all():
                weight.register_hook((weight != 0).mul)  # type: ignore[no-untyped-call]

    def regress(
        self, x: Floats | Windows, y: Floats, batches: Iterable[Ints], schedule: Schedule
    ) -> list[Dense]:
        """Minimise the mean squared error from `y`, which is [n, outputs]. Return the layers."""
        targets = torch.tensor(y, dtype=torch.float32)

        def loss(batch: Ints) -> Tensor:
            return functional.mse_loss(self(x[batch]), targets[batch])

        run_to_end(descend(self.parameters, loss, batches, schedule))
        return self.layers()

    def layers(self, parameters: Sequence[Tensor] | None = None) -> list[Dense]:
        arrays = [tensor.detach().numpy() for tensor in parameters or self.parameters]
        return [
            replace(layer, weight=arrays[index], bias=arrays[len(self._layers) + index])
            for index, layer in enumerate(self._layers)
        ]
