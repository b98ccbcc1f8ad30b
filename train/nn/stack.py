"""This module turns a Network's Dense layers into torch parameters, and back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...edge import Dense, Floats, Ints, Windows
from .loop import Schedule, descend, run_to_end

# On AMD processors, torch's usual matrix product leaves AVX-512 unused, and oneDNN's doesn't.
_HAS_ONEDNN = torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
_ONEDNN = _HAS_ONEDNN and torch.backends.cpu.get_cpu_capability() == "AVX512"
# A narrower layer doesn't repay the copy into oneDNN's layout. The AC-GAN's 64 units must stay
# below this too, because its gradient penalty needs second derivatives, which oneDNN lacks.
_ONEDNN_WIDTH = 65

Watch = Callable[[Tensor, Tensor], None]  # is shown each layer's input and pre-activation


class Stack:
    """A Stack is a multilayer perceptron with ReLUs. Its last layer is left linear."""

    def __init__(self, layers: Sequence[Dense]) -> None:
        self._layers = layers
        self.weights = [torch.tensor(layer.weight, requires_grad=True) for layer in layers]
        self.biases = [torch.tensor(layer.bias, requires_grad=True) for layer in layers]
        self.parameters = [*self.weights, *self.biases]

    def __call__(self, inputs: Floats | Tensor, watch: Watch = lambda x, z: None) -> Tensor:
        x = torch.as_tensor(inputs)
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if (_ONEDNN and min(weight.shape) >= _ONEDNN_WIDTH) != x.is_mkldnn:
                x = x.to_dense() if x.is_mkldnn else x.to_mkldnn()
            x = x.relu() if index else x
            watch(x, x := functional.linear(x, weight, bias))
        return x.to_dense()

    def sensitivities(
        self, inputs: Floats, by_output: Callable[[Floats], Floats] = np.ones_like
    ) -> list[tuple[Floats, Floats]]:
        """Return each layer's input, [n, inputs], and the gradient at its pre-activation.

        A gradient is [n, places, units]; only a convolution has several places. `by_output` gives
        the gradient at the last pre-activation, from that pre-activation.
        """
        seen: list[tuple[Tensor, Tensor]] = []
        last = self(inputs, lambda x, z: seen.append((x, z)))
        start = torch.from_numpy(by_output(last.detach().numpy())).float()
        gradients = torch.autograd.grad(last, [z for _, z in seen], start)
        return [
            (_by_place(x).reshape(len(x), -1), _by_place(gradient))
            for (x, _), gradient in zip(seen, gradients, strict=True)
        ]

    @torch.no_grad()
    def equalised(self, inputs: Floats) -> list[Dense]:
        """Return the same function with every hidden unit's spread made 1 on these inputs.

        This is cross-layer equalisation. It lets one learning rate suit every unit.
        """
        layers, spreads = self.layers(), list[Floats]()
        self(inputs, lambda x, z: spreads.append(_by_place(z).std(axis=(0, 1), dtype=np.float64)))
        for index, found in enumerate(spreads[:-1]):
            (layer, after), spread = layers[index : index + 2], np.where(found > 1e-12, found, 1)
            taps = np.resize(spread, after.weight.shape[1])
            weight, bias = layer.weight / spread[:, None], layer.bias / spread
            layers[index] = replace(layer, weight=weight, bias=bias)
            layers[index + 1] = replace(after, weight=after.weight * taps)
        return layers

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
        pairs = zip(self._layers, arrays, arrays[len(self._layers) :], strict=False)
        return [replace(layer, weight=weight, bias=bias) for layer, weight, bias in pairs]


def _by_place(values: Tensor) -> Floats:
    """Turn [n, channels] or [n, channels, rows, columns] into [n, places, channels]."""
    last = values.detach().to_dense().movedim(1, -1)
    return last.reshape(len(values), -1, values.shape[1]).numpy()
