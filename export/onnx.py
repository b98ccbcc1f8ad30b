"""Network to ONNX: dense, and in float32 only operators that game engines accept."""

from typing import Any, assert_never

import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper

from ..edge.network import LEVELS, Activation, Dense, IntDense, IntScale, Network, Scale, Select

OPSET = 15  # the newest that Unity Sentis reads
IR_VERSION = 8


def to_onnx(network: Network) -> bytes:
    nodes: list[Any] = []
    constants: list[Any] = []

    result = "windows"

    def constant(array: Any) -> str:
        constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(constants)}"))
        return f"c{len(constants) - 1}"

    def apply(operator: str, *operands: Any, **attributes: Any) -> None:
        """Feed the last result, and these arrays or named values, to an operator."""
        nonlocal result
        inputs = [result, *(x if isinstance(x, str) else constant(x) for x in operands)]
        result = f"x{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [result], **attributes))

    def activate(activation: Activation) -> None:
        if activation == "relu":
            apply("Relu")
        elif activation == "unit":
            apply("Clip", np.float32(0), np.float32(1))

    def dequantised(array: Any, step: float) -> str:
        """ONNX Runtime fuses these with the Gemm that reads them."""
        names = [constant(array), constant(np.float32(step)), constant(array.dtype.type(0))]
        nodes.append(helper.make_node("DequantizeLinear", names, [f"x{len(nodes)}"]))
        return f"x{len(nodes) - 1}"

    whole = (np.float32(1), np.uint8(0))  # the scale and zero point of every int8 activation
    apply("Reshape", np.array([-1, network.widths()[0]], np.int64))
    for layer in network.layers:
        match layer:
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
    nodes[-1].output[0] = "scores"

    def tensor(name: str, *shape: int) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])

    source = tensor("windows", network.window_ticks, network.features)
    graph = helper.make_graph(
        nodes, "affect", [source], [tensor("scores", network.outputs)], constants
    )
    model = helper.make_model(
        graph,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="affectedge",
    )
    checker.check_model(model, full_check=True)
    content: bytes = model.SerializeToString()
    return content
