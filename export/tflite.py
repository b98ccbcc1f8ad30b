"""This module writes a Network straight into TFLite's flatbuffer schema, for a batch of one."""

from itertools import pairwise
from typing import Any, assert_never

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ..edge import Dense, Floats, Ints, Network
from ..edge.network import (
    Activation,
    Conv,
    IntConv,
    IntDense,
    IntScale,
    Pixels,
    Scale,
    Select,
    in_blocks,
)
from ..edge.summary import Squash, Summarise

_FUSED = schema.ActivationFunctionType
_SPARSE_OVERHEAD = 512  # bytes: a DENSIFY operator, its tensor, and the description of the layout
_NAMES = {"min": "MINIMUM", "max": "MAXIMUM"}
_REDUCERS = {"sum": "SUM", "min": "REDUCE_MIN", "max": "REDUCE_MAX"}
_OPTIONS = {"MAX_POOL_2D": "Pool2D", **dict.fromkeys(_REDUCERS.values(), "Reducer")}


def _table(kind: Any, **fields: Any) -> Any:
    made = kind()
    vars(made).update(fields)
    return made


def _quantised(kind: str, step: float, zero: int = 0) -> dict[str, Any]:
    """Describe a tensor with one scale. tflite-runtime silently misreads some per-channel ones."""
    steps = _table(schema.QuantizationParametersT, scale=[step], zeroPoint=[zero])
    return {"type": getattr(schema.TensorType, kind), "quantization": steps}


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    """This buffer is 16-byte aligned, as the schema asks. Its generated Python aligns to 4."""

    def Pack(self, builder: Any) -> Any:
        if self.data is not None:
            builder.Prep(16, len(self.data))
        return super().Pack(builder)


class _Graph:
    """A graph lists operators in order. A value is a tensor index; the next layer reads `last`."""

    def __init__(self, shape: list[int], **kind: Any) -> None:
        self.buffers = [_AlignedBuffer()]  # by convention, 0 is the empty buffer
        self.tensors: list[Any] = []
        self.operators: list[Any] = []
        self.codes: list[int] = []
        self.last = self.tensor(shape, name="windows", **kind)

    def tensor(self, shape: Any, **fields: Any) -> int:
        self.tensors.append(_table(schema.TensorT, shape=list(shape), **fields))
        return len(self.tensors) - 1

    def constant(self, array: Any, shape: Any = None, **fields: Any) -> int:
        self.buffers.append(_table(_AlignedBuffer, data=np.frombuffer(array.tobytes(), np.uint8)))
        fields = {"type": getattr(schema.TensorType, array.dtype.name.upper()), **fields}
        return self.tensor(shape or array.shape, buffer=len(self.buffers) - 1, **fields)

    def operator(self, name: str, inputs: list[int], output: int, **options: Any) -> int:
        code = getattr(schema.BuiltinOperator, name)
        if code not in self.codes:
            self.codes.append(code)
        index = self.codes.index(code)
        made = _table(schema.OperatorT, opcodeIndex=index, inputs=inputs, outputs=[output])
        if options:
            kind = _OPTIONS.get(name, name.title().replace("_", "")) + "Options"
            made.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            made.builtinOptions = _table(getattr(schema, f"{kind}T"), **options)
        self.operators.append(made)
        return output

    def apply(
        self, name: str, width: int, *operands: int, int8: bool = False, **options: Any
    ) -> None:
        output = self.tensor([1, width], **(_quantised("INT8", 1.0) if int8 else {}))
        self.last = self.operator(name, [self.last, *operands], output, **options)

    def apply_activated(
        self, name: str, width: int, activation: Activation, *operands: int, int8: bool = False
    ) -> None:
        # There is no fused clip to 0..1, but a clip to -1..1 and a ReLU make one.
        fused = {"linear": _FUSED.NONE, "relu": _FUSED.RELU, "unit": _FUSED.RELU_N1_TO_1}
        function = fused.get(activation, _FUSED.NONE)
        self.apply(name, width, *operands, int8=int8, fusedActivationFunction=function)
        if activation in ("unit", "sigmoid"):
            self.apply("RELU" if activation == "unit" else "LOGISTIC", width)

    # The methods below implement edge.summary.Operations.

    def take(self, x: int, indices: Ints) -> int:
        places = self.constant((indices % self.tensors[x].shape[1]).astype(np.int32))
        return self.operator("GATHER", [x, places], self.tensor([1, *indices.shape]), axis=1)

    def each(self, name: str, *operands: Any) -> int:
        inputs = [
            x if isinstance(x, int) else self.constant(np.atleast_1d(x).astype(np.float32))
            for x in operands
        ]
        shape = self.tensors[inputs[0]].shape
        if name == "greater":
            truths = self.tensor(shape, type=schema.TensorType.BOOL)
            self.operator("GREATER", inputs, truths)
            return self.operator("CAST", [truths], self.tensor(shape))
        fuses = name in ("add", "sub", "mul", "div")
        options = {"fusedActivationFunction": _FUSED.NONE} if fuses else {}
        return self.operator(_NAMES.get(name, name.upper()), inputs, self.tensor(shape), **options)

    def reduce(self, name: str, x: int) -> int:
        inputs = [x, self.constant(np.array([2], np.int32))]
        output = self.tensor(self.tensors[x].shape[:2])
        return self.operator(_REDUCERS[name], inputs, output, keepDims=False)

    def top_k(self, x: int, count: int) -> int:
        shape = [*self.tensors[x].shape[:2], count]
        inputs = [x, self.constant(np.array(count, np.int32))]
        values = self.operator("TOPK_V2", inputs, self.tensor(shape))
        self.operators[-1].outputs.append(self.tensor(shape, type=schema.TensorType.INT32))
        return values

    def concat(self, parts: list[int]) -> int:
        if len(parts) == 1:
            return parts[0]
        output = self.tensor([1, sum(self.tensors[part].shape[1] for part in parts)])
        return self.operator("CONCATENATION", parts, output, axis=1)

    def to_bytes(self) -> bytes:
        self.tensors[self.last].name = "scores"
        graph = _table(schema.SubGraphT, tensors=self.tensors, operators=self.operators)
        graph.inputs, graph.outputs = [0], [self.last]
        codes = [
            _table(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=min(code, 127))
            for code in self.codes
        ]
        model = _table(
            schema.ModelT, version=3, operatorCodes=codes, subgraphs=[graph], buffers=self.buffers
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def _compress_rows(weight: Floats, run: int) -> tuple[int, Floats, Any]:
    """Compress rows of 1 x `run` blocks (CSR), and return the byte count, values and layout."""
    blocks = in_blocks(weight, (1, run))[:, :, 0]
    used = blocks.any(axis=2)
    kind, size = ("Uint8Vector", 1) if used.shape[1] <= 256 else ("Uint16Vector", 2)
    indices = _table(getattr(schema, f"{kind}T"), values=used.nonzero()[1].astype(f"u{size}"))
    compressed = _table(
        schema.DimensionMetadataT,
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Int32Vector,
        arraySegments=_table(schema.Int32VectorT, values=[0, *used.sum(axis=1).cumsum().tolist()]),
        arrayIndicesType=getattr(schema.SparseIndexVector, kind),
        arrayIndices=indices,
    )
    rows, within = (_table(schema.DimensionMetadataT, denseSize=n) for n in (len(weight), run))
    dimensions = [rows, compressed, within] if run > 1 else [rows, compressed]
    layout = _table(
        schema.SparsityParametersT,
        traversalOrder=list(range(len(dimensions))),
        blockMap=[1] if run > 1 else None,
        dimMetadata=dimensions,
    )
    values = blocks[used]
    return values.nbytes + size * len(values) + 4 * len(weight), values, layout


def _float_weights(graph: _Graph, weight: Floats) -> int:
    """Add weights, sparse if that is smaller. They are expanded at load, and so run as fast.

    int8 weights stay dense: XNNPACK can't expand them, and the sparse kernel is the slower one.
    """
    layouts = (_compress_rows(weight, run) for run in (1, 4) if weight.shape[1] % run == 0)
    size, values, layout = min(layouts, key=lambda found: found[0])
    if not len(values) or size + _SPARSE_OVERHEAD >= weight.nbytes:
        return graph.constant(weight)
    packed = graph.constant(values, weight.shape, sparsity=layout)
    return graph.operator("DENSIFY", [packed], graph.tensor(weight.shape))


def _read_pixels(graph: _Graph, layer: Pixels, int8: bool) -> None:
    """Add the operators that turn planes of uint8 into [1, rows, columns, planes]."""
    size, count = [layer.rows, layer.columns], len(layer.planes)
    if layer.planes.tolist() != list(range(graph.tensors[graph.last].shape[1])):
        kept = graph.tensor([1, count, *size], **_quantised("UINT8", layer.gain))
        indices = graph.constant(layer.planes)
        graph.last = graph.operator("GATHER", [graph.last, indices], kept, axis=1)
    kind = _quantised("INT8", layer.gain, -128) if int8 else {}
    planes = graph.tensor([1, count, *size], **kind)
    graph.operator("QUANTIZE" if int8 else "DEQUANTIZE", [graph.last], planes)
    order = graph.constant(np.array([0, 2, 3, 1], np.int32))
    image = graph.tensor([1, *size, count], **kind)
    graph.last = graph.operator("TRANSPOSE", [planes, order], image)


def _convolve(graph: _Graph, layer: Conv) -> None:
    filters = layer.weight.reshape(-1, layer.kernel, layer.kernel, layer.channels)
    of_weight, of_bias, kind = dict[str, Any](), dict[str, Any](), dict[str, Any]()
    if isinstance(layer, IntConv):
        of_weight, of_bias = (_quantised(name, layer.step) for name in ("INT8", "INT32"))
        kind = _quantised("INT8", 1.0)

    def slide(name: str, size: tuple[int, int], step: int, *operands: int, **options: Any) -> None:
        output = graph.tensor([1, *size, len(filters)], **kind)
        options |= {"padding": schema.Padding.VALID, "strideW": step, "strideH": step}
        graph.last = graph.operator(name, [graph.last, *operands], output, **options)

    operands = graph.constant(filters, **of_weight), graph.constant(layer.bias, **of_bias)
    fused = {"linear": _FUSED.NONE, "relu": _FUSED.RELU}[layer.activation]
    slide("CONV_2D", layer.grid, layer.stride, *operands, fusedActivationFunction=fused)
    if (pool := layer.pool) > 1:
        slide("MAX_POOL_2D", layer.pooled, pool, filterWidth=pool, filterHeight=pool)


def to_tflite(network: Network) -> bytes:
    pixels, int8 = network.pixels, network.precision == "int8"
    kind = _quantised("UINT8", pixels.gain) if pixels else {}
    graph = _Graph([1, *network.window_shape], **kind)
    constant = graph.constant
    for layer, (inputs, width) in zip(network.layers, pairwise(network.widths()), strict=True):
        if len(graph.tensors[graph.last].shape) > 2 and not isinstance(layer, Conv | Pixels):
            flat = constant(np.array([1, inputs], np.int32))
            graph.apply("RESHAPE", inputs, flat, int8=int8 and pixels is not None)
        match layer:
            case Pixels():
                _read_pixels(graph, layer, int8)
            case Conv():
                _convolve(graph, layer)
            case Summarise() | Squash():
                graph.last = layer.express(graph.last, graph)
            case Select():
                graph.apply("GATHER", width, constant(layer.indices), axis=1)
            case Scale():
                graph.apply_activated("SUB", width, "linear", constant(layer.low))
                if isinstance(layer, IntScale):
                    graph.apply_activated("MUL", width, "relu", constant(layer.gain))
                    graph.apply("QUANTIZE", width, int8=True)
                else:
                    graph.apply_activated("MUL", width, "unit", constant(layer.gain))
            case IntDense(activation="relu"):
                weight = constant(layer.weight, **_quantised("INT8", layer.step))
                bias = constant(layer.bias, **_quantised("INT32", layer.step))
                graph.apply_activated("FULLY_CONNECTED", width, "relu", weight, bias, int8=True)
            case Dense():
                if isinstance(layer, IntDense):  # the output layer: int8 would round the scores
                    graph.apply("DEQUANTIZE", layer.weight.shape[1])
                    layer = layer.as_real()
                operands = _float_weights(graph, layer.weight), constant(layer.bias)
                graph.apply_activated("FULLY_CONNECTED", width, layer.activation, *operands)
            case _:
                assert_never(layer)
    return graph.to_bytes()
