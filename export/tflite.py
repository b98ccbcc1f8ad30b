"""Network to TFLite, written straight into the flatbuffer schema. The batch is one window."""

from typing import Any, assert_never

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ..edge.network import Activation, Dense, Network, Scale, Select

_FUSED = schema.ActivationFunctionType


def _make(kind: Any, **fields: Any) -> Any:
    made = kind()
    vars(made).update(fields)
    return made


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    """The schema asks for 16-byte alignment, and its generated Python gives 4."""

    def Pack(self, builder: Any) -> Any:
        if self.data is not None:
            builder.Prep(16, len(self.data))
        return super().Pack(builder)


class _Graph:
    """A chain of operators, each fed by the one before."""

    def __init__(self, shape: list[int]) -> None:
        self.buffers = [_AlignedBuffer()]  # by convention, 0 is the empty buffer
        self.tensors: list[Any] = []
        self.operators: list[Any] = []
        self.codes: list[int] = []
        self.last = self._tensor(shape, name="windows")

    def _tensor(self, shape: Any, **fields: Any) -> int:
        self.tensors.append(_make(schema.TensorT, shape=list(shape), **fields))
        return len(self.tensors) - 1

    def _constant(self, array: Any) -> int:
        self.buffers.append(_make(_AlignedBuffer, data=np.frombuffer(array.tobytes(), np.uint8)))
        kind = getattr(schema.TensorType, array.dtype.name.upper())
        return self._tensor(array.shape, type=kind, buffer=len(self.buffers) - 1)

    def apply(self, operator: str, width: int, *constants: Any, **options: Any) -> None:
        code = getattr(schema.BuiltinOperator, operator)
        if code not in self.codes:
            self.codes.append(code)
        inputs = [self.last, *map(self._constant, constants)]
        self.last = self._tensor([1, width])
        made = _make(
            schema.OperatorT, opcodeIndex=self.codes.index(code), inputs=inputs, outputs=[self.last]
        )
        if options:
            name = operator.title().replace("_", "") + "Options"
            made.builtinOptionsType = getattr(schema.BuiltinOptions, name)
            made.builtinOptions = _make(getattr(schema, f"{name}T"), **options)
        self.operators.append(made)

    def apply_activated(
        self, operator: str, width: int, activation: Activation, *constants: Any
    ) -> None:
        # There is no fused clip to 0..1, but a clip to -1..1 and a ReLU make one.
        fused = {"linear": _FUSED.NONE, "relu": _FUSED.RELU, "unit": _FUSED.RELU_N1_TO_1}
        self.apply(operator, width, *constants, fusedActivationFunction=fused[activation])
        if activation == "unit":
            self.apply("RELU", width)

    def to_bytes(self) -> bytes:
        self.tensors[self.last].name = "scores"
        graph = _make(
            schema.SubGraphT,
            tensors=self.tensors,
            inputs=[0],
            outputs=[self.last],
            operators=self.operators,
        )
        codes = [
            _make(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=min(code, 127))
            for code in self.codes
        ]
        model = _make(
            schema.ModelT, version=3, operatorCodes=codes, subgraphs=[graph], buffers=self.buffers
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def to_tflite(network: Network) -> bytes:
    inputs, *widths = network.widths()
    graph = _Graph([1, network.window_ticks, network.features])
    graph.apply("RESHAPE", inputs, np.array([1, inputs], np.int32))
    for layer, width in zip(network.layers, widths, strict=True):
        match layer:
            case Select():
                graph.apply("GATHER", width, layer.indices, axis=1)
            case Scale():
                graph.apply_activated("SUB", width, "linear", layer.low)
                graph.apply_activated("MUL", width, "unit", layer.gain)
            case Dense():
                graph.apply_activated(
                    "FULLY_CONNECTED", width, layer.activation, layer.weight, layer.bias
                )
            case _:
                assert_never(layer)
    return graph.to_bytes()
