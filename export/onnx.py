"""Network to ONNX: dense float32, in operators that game engines' runtimes accept."""

from typing import Any, assert_never

import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper

from ..edge.network import Activation, Dense, Network, Scale, Select

OPSET = 15  # the newest that Unity Sentis reads
IR_VERSION = 8


def to_onnx(network: Network) -> bytes:
    nodes: list[Any] = []
    constants: list[Any] = []

    def apply(operator: str, *arrays: Any, **attributes: Any) -> None:
        """Feed the last result, and these constants, to an operator."""
        inputs = [nodes[-1].output[0] if nodes else "windows"]
        for array in arrays:
            inputs.append(f"c{len(constants)}")
            constants.append(numpy_helper.from_array(np.asarray(array), inputs[-1]))
        nodes.append(helper.make_node(operator, inputs, [f"x{len(nodes)}"], **attributes))

    def activate(activation: Activation) -> None:
        if activation == "relu":
            apply("Relu")
        elif activation == "unit":
            apply("Clip", np.float32(0), np.float32(1))

    apply("Reshape", np.array([-1, network.widths()[0]], np.int64))
    for layer in network.layers:
        match layer:
            case Select():
                apply("Gather", layer.indices, axis=1)
            case Scale():
                apply("Sub", layer.low)
                apply("Mul", layer.gain)
                activate("unit")
            case Dense():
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
