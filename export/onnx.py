"""This module writes a Network as dense ONNX. Float32 uses only operators game engines accept."""

from typing import Any, assert_never

import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper

from ..edge import Dense, Ints, Network
from ..edge.network import LEVELS, Conv, IntConv, IntDense, IntScale, Pixels, Scale, Select
from ..edge.summary import Squash, Summarise

OPSET = 15  # the newest that Unity Sentis reads
IR_VERSION = 8
_UNIT_SCALE = (np.float32(1), np.uint8(0))  # the scale and zero point of every int8 activation
_CHANNELS_FIRST, _CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
_FEW_FILTERS = 16


class _Graph:
    """A graph lists operators in order. A value is a name, and the next layer reads `last`."""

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

    def activate(self, layer: Dense) -> None:
        if layer.activation == "unit":
            self.apply("Clip", np.float32(0), np.float32(1))
        elif layer.activation != "linear":
            self.apply(layer.activation.title())

    def dequantised(self, array: Any, step: float) -> str:
        """Add a constant and its DequantizeLinear, which ONNX Runtime fuses with the next Gemm."""
        return self.node("DequantizeLinear", array, np.float32(step), array.dtype.type(0))

    # The methods below implement edge.summary.Operations.

    def take(self, x: str, indices: Ints) -> str:
        return self.node("Gather", x, indices.astype(np.int32), axis=1)

    def each(self, name: str, *operands: Any) -> str:
        reals = (x if isinstance(x, str) else x.astype(np.float32) for x in operands)
        result = self.node(name.title(), *reals)
        return self.node("Cast", result, to=TensorProto.FLOAT) if name == "greater" else result

    def reduce(self, name: str, x: str) -> str:
        if name == "sum":  # in this opset, it alone takes its axes as an input
            return self.node("ReduceSum", x, np.array([2], np.int64), keepdims=0)
        return self.node(f"Reduce{name.title()}", x, axes=[2], keepdims=0)

    def top_k(self, x: str, count: int) -> str:
        result = self.node("TopK", x, np.array([count], np.int64))
        self.nodes[-1].output.append(f"{result}_places")
        return result

    def concat(self, parts: list[str]) -> str:
        return self.node("Concat", *parts, axis=1)


def _convolve(graph: _Graph, layer: Conv, gain: float) -> None:
    """Add a Conv layer over [batch, channels, rows, columns]. `gain` multiplies the input."""
    filters = layer.weight.reshape(-1, layer.kernel, layer.kernel, layer.channels)
    strides, pool = [layer.stride] * 2, [layer.pool] * 2
    if not isinstance(layer, IntConv):
        weight = filters.transpose(_CHANNELS_FIRST) * np.float32(gain)
        graph.apply("Conv", weight, layer.bias, strides=strides)
    elif (paired := _paired_filters(layer, filters)) is None:
        _int8_conv(graph, layer, filters, layer.bias, strides)
    else:
        _regroup(graph, layer.rows, -1, layer.columns // (2 * layer.stride))
        _int8_conv(graph, layer, paired, np.tile(layer.bias, 2), [layer.stride, 1])
        _regroup(graph, layer.grid[0], len(filters), -1)
    if layer.pool > 1:
        graph.apply("MaxPool", kernel_shape=pool, strides=pool)
    if isinstance(layer, IntConv):
        graph.apply("Clip", np.uint8(0), np.uint8(LEVELS))
    else:
        graph.activate(layer)


def _int8_conv(graph: _Graph, layer: IntConv, filters: Any, bias: Any, strides: list[int]) -> None:
    weight = filters.transpose(_CHANNELS_FIRST), np.float32(layer.step), np.int8(0)
    graph.apply("QLinearConv", *_UNIT_SCALE, *weight, *_UNIT_SCALE, bias, strides=strides)


def _paired_filters(layer: Conv, filters: Any) -> Any:
    """Return filters that give two neighbouring outputs at once, from columns taken in groups.

    With few filters, ONNX Runtime spends its time on each tap of each place and not on
    multiplying. This leaves a fifth as many. The result is None if pairing doesn't apply.
    """
    group = 2 * layer.stride
    taps = -(-(layer.kernel + layer.stride) // group)
    fits = layer.columns % group == 0 and 2 * (layer.columns // group - taps + 1) == layer.grid[1]
    if not fits or len(filters) > _FEW_FILTERS:
        return None
    paired = np.zeros((2, len(filters), layer.kernel, taps * group, layer.channels), np.int8)
    for second in (0, 1):
        paired[second, :, :, second * layer.stride :][:, :, : layer.kernel] = filters
    return paired.reshape(2 * len(filters), layer.kernel, taps, -1)


def _regroup(graph: _Graph, rows: int, channels: int, columns: int) -> None:
    """Move values between columns and channels. It is free: ONNX Runtime keeps channels last."""
    graph.apply("Transpose", perm=_CHANNELS_LAST)
    graph.apply("Reshape", np.array([0, rows, columns, channels], np.int64))
    graph.apply("Transpose", perm=_CHANNELS_FIRST)


def to_onnx(network: Network) -> bytes:
    graph = _Graph()
    apply = graph.apply
    before: Any = None
    for layer, inputs in zip(network.layers, network.widths(), strict=False):
        if isinstance(before, Conv | Pixels | None) and not isinstance(layer, Conv | Pixels):
            if before:
                apply("Transpose", perm=_CHANNELS_LAST)
            apply("Reshape", np.array([-1, inputs], np.int64))
        match layer:
            case Pixels():
                if layer.planes.tolist() != list(range(network.window_shape[0])):
                    apply("Gather", layer.planes, axis=1)
                if network.precision == "float32":
                    apply("Cast", to=TensorProto.FLOAT)
            case Conv():
                _convolve(graph, layer, before.gain if isinstance(before, Pixels) else 1)
            case Summarise() | Squash():
                graph.last = layer.express(graph.last, graph)
            case Select():
                apply("Gather", layer.indices, axis=1)
            case Scale():
                apply("Sub", layer.low)
                apply("Mul", layer.gain)
                top = LEVELS if isinstance(layer, IntScale) else 1
                apply("Clip", np.float32(0), np.float32(top))
                if isinstance(layer, IntScale):
                    apply("QuantizeLinear", *_UNIT_SCALE)
            case IntDense(activation="relu"):
                apply("DequantizeLinear", *_UNIT_SCALE)
                weight = graph.dequantised(layer.weight.T, layer.step)
                apply("Gemm", weight, graph.dequantised(layer.bias, layer.step))
                apply("QuantizeLinear", *_UNIT_SCALE)
                apply("Clip", np.uint8(0), np.uint8(LEVELS))
            case Dense():
                if isinstance(layer, IntDense):
                    apply("DequantizeLinear", *_UNIT_SCALE)
                    layer = layer.as_real()
                apply("Gemm", layer.weight, layer.bias, transB=1)
                graph.activate(layer)
            case _:
                assert_never(layer)
        before = layer
    graph.nodes[-1].output[0] = "scores"

    kind = TensorProto.UINT8 if network.pixels else TensorProto.FLOAT
    source = helper.make_tensor_value_info("windows", kind, ["batch", *network.window_shape])
    result = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", network.outputs])
    model = helper.make_model(
        helper.make_graph(graph.nodes, "affect", [source], [result], graph.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="affectedge",
    )
    checker.check_model(model, full_check=True)
    content: bytes = model.SerializeToString()
    return content
