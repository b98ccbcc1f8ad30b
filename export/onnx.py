"""Network to ONNX: dense, and in float32 only operators that game engines accept."""

from typing import Any, assert_never

import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper

from ..edge.arrays import Ints
from ..edge.network import LEVELS, Activation, Dense, IntDense, IntScale, Network, Scale, Select
from ..edge.summary import Squash, Summarise

OPSET = 15  # the newest that Unity Sentis reads
IR_VERSION = 8


class _Graph:
    """Operators in order. A value is a name, and `last` is the one that the next layer reads."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.last = "windows"

    def constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return f"c{len(self.constants) - 1}"

    def node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Feed these arrays or named values to an operator."""
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        result = f"x{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [result], **attributes))
        return result

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> None:
        self.last = self.node(operator, self.last, *operands, **attributes)

    def activate(self, activation: Activation) -> None:
        if activation == "unit":
            self.apply("Clip", np.float32(0), np.float32(1))
        elif activation != "linear":
            self.apply(activation.title())

    def dequantised(self, array: Any, step: float) -> str:
        """ONNX Runtime fuses these with the Gemm that reads them."""
        return self.node("DequantizeLinear", array, np.float32(step), array.dtype.type(0))

    # What edge.summary.Operations asks for.

    def take(self, x: str, indices: Ints) -> str:
        return self.node("Gather", x, indices.astype(np.int32), axis=1)

    def each(self, name: str, *operands: Any) -> str:
        reals = (x if isinstance(x, str) else x.astype(np.float32) for x in operands)
        result = self.node(name.title(), *reals)
        return self.node("Cast", result, to=TensorProto.FLOAT) if name == "greater" else result

    def total(self, name: str, x: str) -> str:
        if name == "sum":  # in this opset, it alone takes its axes as an input
            return self.node("ReduceSum", x, np.array([2], np.int64), keepdims=0)
        return self.node(f"Reduce{name.title()}", x, axes=[2], keepdims=0)

    def largest(self, x: str, count: int) -> str:
        result = self.node("TopK", x, np.array([count], np.int64))
        self.nodes[-1].output.append(f"{result}_places")
        return result

    def join(self, parts: list[str]) -> str:
        return self.node("Concat", *parts, axis=1)


def to_onnx(network: Network) -> bytes:
    graph = _Graph()
    apply, activate, dequantised = graph.apply, graph.activate, graph.dequantised
    whole = (np.float32(1), np.uint8(0))  # the scale and zero point of every int8 activation
    apply("Reshape", np.array([-1, network.widths()[0]], np.int64))
    for layer in network.layers:
        match layer:
            case Summarise() | Squash():
                graph.last = layer.express(graph.last, graph)
            case Select():
                apply("Gather", layer.indices, axis=1)
            case Scale():
                apply("Sub", layer.low)
                apply("Mul", layer.gain)
                if isinstance(layer, IntScale):
                    apply("Clip", np.float32(0), np.float32(LEVELS))
                    apply("QuantizeLinear", *whole)
                else:
                    activate("unit")
            case IntDense(activation="relu"):
                apply("DequantizeLinear", *whole)
                operands = (
                    dequantised(array, layer.step) for array in (layer.weight.T, layer.bias)
                )
                apply("Gemm", *operands)
                apply("QuantizeLinear", *whole)
                apply("Clip", np.uint8(0), np.uint8(LEVELS))
            case Dense():
                if isinstance(layer, IntDense):
                    apply("DequantizeLinear", *whole)
                    layer = layer.as_real()
                apply("Gemm", layer.weight, layer.bias, transB=1)
                activate(layer.activation)
            case _:
                assert_never(layer)
    graph.nodes[-1].output[0] = "scores"

    def tensor(name: str, *shape: int) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])

    source = tensor("windows", network.window_ticks, network.features)
    result = tensor("scores", network.outputs)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "affect", [source], [result], graph.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="affectedge",
    )
    checker.check_model(model, full_check=True)
    content: bytes = model.SerializeToString()
    return content
