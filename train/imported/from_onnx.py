"""This module reads an ONNX file whose graph is one chain."""

from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ...edge import Floats, InputError
from .chain import ARITHMETIC, Chain, unsupported

_NO_CHANGE = ("Identity", "Dropout", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Cast")


def read(model: Any, x: Floats, chain: Chain) -> Floats:
    """Add the file's layers to `chain`, and return ONNX Runtime's outputs for `x`."""
    try:
        proto = onnx.load(model)
        session = onnxruntime.InferenceSession(proto.SerializeToString())
    except Exception as error:
        raise InputError(f"{model} is no valid ONNX file ({error}); export it again") from error
    if (len(session.get_inputs()), len(session.get_outputs())) != (1, 1):
        raise unsupported(f"{model}", "doesn't have one input and one output")
    (entry,) = session.get_inputs()

    known = {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
    current, sizes = entry.name, set[str]()
    for node in proto.graph.node:
        inputs = [name for name in node.input if name]
        values = [name for name in inputs if name not in known and name not in sizes]
        if node.op_type == "Shape" or (not values and sizes & {*inputs}):
            sizes.update(node.output)
        elif not values:  # a constant, or a weight that is transposed, say
            found = ReferenceEvaluator(node).run(None, {name: known[name] for name in inputs})
            known |= dict(zip(node.output, found, strict=True))
        else:
            name = f"the layer {node.op_type} {node.name or node.output[0]!r}"
            if values != [current]:
                raise unsupported(name, "joins two paths")
            _add(chain, name, node, [known.get(name) for name in node.input])
            current = node.output[0]

    batch, *shape = [size if isinstance(size, int) else -1 for size in entry.shape] or [-1]
    rows = x.astype(np.float64 if "double" in entry.type else np.float32)
    try:  # a row at a time, since the batch may have a fixed size
        batches = [np.repeat(row.reshape(1, *shape), max(batch, 1), axis=0) for row in rows]
        outputs = [session.run(None, {entry.name: given})[0] for given in batches]
    except Exception as error:
        raise InputError(
            f"{model} takes {entry.type} of shape {entry.shape} and the data is {x.shape[1:]}; "
            "give the inputs that it takes"
        ) from error
    return np.array([found.reshape(max(batch, 1), -1)[0] for found in outputs])


def _add(chain: Chain, name: str, node: onnx.NodeProto, given: list[Any]) -> None:
    """Add a node to `chain`. In `given`, the values and any input that is left out are None."""
    kind, options = node.op_type, {a.name: helper.get_attribute_value(a) for a in node.attribute}
    first, second, third, *rest = [*given, None, None]
    if kind.lower() in ARITHMETIC:
        chain.arithmetic(name, kind.lower(), first, second)
    elif first is not None or options.get("transA"):
        raise unsupported(name, "doesn't take the values first")
    elif kind in ("Gemm", "MatMul"):
        weight = np.atleast_2d(second if options.get("transB") else second.T)
        bias = 0 if third is None else third * options.get("beta", 1)
        chain.linear(name, weight * options.get("alpha", 1), bias)
    elif kind == "BatchNormalization":
        chain.normalise(rest[0], rest[1] + options.get("epsilon", 1e-5), second, third)
    elif kind == "Scaler":
        chain.scale(shift=-np.array(options["offset"]))
        chain.scale(options["scale"])
    elif kind == "Clip":
        chain.clip(name, options.get("min", second), options.get("max", third))
    elif kind == "Gather":
        chain.select(name, second)
    elif kind in ("Relu", "Sigmoid"):
        chain.activate(name, "relu" if kind == "Relu" else "sigmoid")
    elif kind not in _NO_CHANGE:
        raise unsupported(name)
