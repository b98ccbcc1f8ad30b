"""Network to one C99 file and its header. No text from a log reaches either."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, assert_never

import jinja2
import numpy as np

from ..edge import Manifest
from ..edge.network import Dense, Network, Scale, Select

PAD = 16  # floats in the widest vector

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def render(template: str, **values: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(**values).encode()


@dataclass(frozen=True)
class _Constant:
    name: str
    type: str
    count: int
    shape: str
    aligned: bool
    literals: str


class _Program:
    """The body of affect_predict: kernel calls that pass two buffers back and forth."""

    def __init__(self) -> None:
        self.constants: list[_Constant] = []
        self.calls: list[str] = []
        self.buffers: dict[str, int] = {}
        self.result = "window"

    def constant(self, name: str, array: Any, vectors: bool = True) -> str:
        if vectors:
            array = np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % PAD)])
        if array.dtype.kind == "f":
            # Nine digits name a float32 exactly.
            kind, items = "float", [f"{v:.8e}f" if v else "0" for v in array.ravel().tolist()]
        else:
            kind, items = f"{array.dtype.name}_t", list(map(str, array.ravel().tolist()))
        step = 5 if kind == "float" else 12
        lines = (", ".join(items[start : start + step]) for start in range(0, len(items), step))
        literals = "\n".join(f"        {line}," for line in lines)
        shape = "".join(f"[{size}]" for size in array.shape)
        self.constants.append(_Constant(name, kind, array.size, shape, vectors, literals))
        return f"model->{name}"

    def call(self, kernel: str, width: int, *arguments: object, in_place: bool = False) -> None:
        source = self.result
        if source == "window" or not in_place:
            self.result = "b" if source == "a" else "a"
        self.buffers[self.result] = max(self.buffers.get(self.result, 0), width + -width % PAD)
        self.calls.append(f"{kernel}({', '.join(map(str, (source, *arguments, self.result)))})")


def to_c(network: Network, manifest: Manifest) -> dict[str, bytes]:
    """affect.c and affect.h."""
    program = _Program()
    medians = np.tile(np.array(manifest.framing.medians, np.float32), network.window_ticks)
    filled = False
    for index, (layer, inputs) in enumerate(zip(network.layers, network.widths(), strict=False)):
        if not filled and not isinstance(layer, Select):
            fallback = program.constant("medians", medians)
            program.call("fill_missing", inputs, fallback, inputs, in_place=True)
            filled = True
        width = layer.width(inputs)
        match layer:
            case Select():
                indices = program.constant(f"indices{index}", layer.indices.astype("u2"), False)
                program.call("gather", width, indices, width)
                medians = medians if filled else medians[layer.indices]
            case Scale():
                low = program.constant(f"low{index}", layer.low)
                gain = program.constant(f"gain{index}", layer.gain)
                program.call("scale", width, low, gain, width, in_place=True)
            case Dense():
                weight = program.constant(f"weight{index}", layer.weight)
                bias = program.constant(f"bias{index}", layer.bias, vectors=False)
                program.call("dense", width, weight, bias, inputs, width, layer.activation.upper())
            case _:
                assert_never(layer)
    return {
        "affect.c": render("affect.c.j2", shape=network.shape, pad=PAD, **vars(program)),
        "affect.h": render(
            "affect.h.j2",
            framing=manifest.framing,
            outputs=network.outputs,
            simulated=manifest.simulated,
        ),
    }
