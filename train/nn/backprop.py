"""Adam on the mean squared error, skipping the neurons that a batch leaves silent.

Unregularised training kills about half of a deep network's neurons. A silent neuron passes nothing
forward and takes no gradient, so skipping it changes no step. Neurons are kept in order of how
often they fire, so that those at work are a slice, and nothing is gathered.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper

from ...edge.arrays import Floats
from ...edge.backends.onnx import session
from ...edge.network import Dense
from .fit import Stack


def _product(**transposed: Any) -> Callable[[Floats, Floats], Floats]:
    """ONNX Runtime's. It finds the widest vectors that a CPU has, where a BLAS may not."""
    a, b, c = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [None, None]) for n in "abc")
    graph = helper.make_graph([helper.make_node("Gemm", "ab", "c", **transposed)], "_", [a, b], [c])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 15)])
    run = session(model.SerializeToString()).run
    return lambda left, right: run(None, {"a": left, "b": right})[0]


class Regression(Stack):
    def __init__(self, layers: Sequence[Dense], rate: float) -> None:
        super().__init__(layers, rate)
        self._gradients = [torch.zeros_like(parameter) for parameter in self.parameters()]
        # Views of torch's memory, for each layer: weight, bias, and the gradient of each.
        views = [tensor.numpy() for tensor in (*self.parameters(), *self._gradients)]
        self._arrays = [views[index :: len(layers)] for index in range(len(layers))]
        self._firings = [np.zeros(len(layer.bias)) for layer in layers[:-1]]
        self._forward, self._back, self._outer = _product(transB=1), _product(), _product(transA=1)

    def step(self, x: Floats, y: Floats) -> None:
        """One step on a batch: [n, inputs], and [n, outputs]."""
        inputs = [x]
        for (weight, bias, *_), firings in zip(self._arrays, self._firings, strict=False):
            x = self._forward(x, weight[:, : x.shape[1]])
            x += bias
            fired = np.maximum(x, 0, out=x).max(axis=0) > 0
            firings += fired
            inputs.append(x := x[:, : len(fired) - fired[::-1].argmax()])
        weight, bias, *_ = self._arrays[-1]
        error = (x @ weight[:, : x.shape[1]].T + bias - y) * (2 / y.size)

        for (weight, _, by_weight, by_bias), x in zip(
            self._arrays[::-1], inputs[::-1], strict=True
        ):
            rows, columns = error.shape[1], x.shape[1]
            by_weight[rows:] = by_weight[:rows, columns:] = by_bias[rows:] = 0
            by_weight[:rows, :columns] = self._outer(error, x)
            by_bias[:rows] = error.sum(axis=0)
            if x is not inputs[0]:
                error = self._back(error, weight[:rows, :columns])
                error *= x > 0
        self._optimiser.step(self._gradients)

    def sort(self) -> None:
        """Put first the neurons that fired most often since the last call."""
        for index, firings in enumerate(self._firings):
            order = np.argsort(-firings, kind="stable")
            firings[:] = 0
            for tensors in (self.parameters(), self._optimiser.means, self._optimiser.squares):
                for place, axis in ((index, 0), (index + len(self.weights), 0), (index + 1, 1)):
                    array = tensors[place].numpy()
                    array[:] = array.take(order, axis)
