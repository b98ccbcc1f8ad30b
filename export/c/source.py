"""This module emits a Network as one C99 file and its header."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...edge import Floats, InputError, Manifest, Network
from ...edge.compact import sources, without_gather
from ...edge.network import IntDense, Scale, Select
from ...edge.summary import Squash, Summarise
from ..render import render
from . import api, encodings
from .encodings import LINE, Encoding

Plan = Sequence[Sequence[Encoding]]  # the encodings of each Dense layer
_CODE_BYTES = 6000


@dataclass(frozen=True)
class _Constant:
    name: str
    array: Any

    @property
    def type(self) -> str:
        return "float" if self.array.dtype.kind == "f" else f"{self.array.dtype.name}_t"

    @property
    def literals(self) -> str:
        values, per_line = self.array.ravel().tolist(), 16 // min(self.array.itemsize, 3)
        # Nine digits name a float32 exactly.
        items = [f"{v:.8e}f" if v and self.type == "float" else str(int(v)) for v in values]
        lines = (", ".join(items[i : i + per_line]) for i in range(0, len(items), per_line))
        return "\n".join(f"        {line}," for line in lines)


def plan(network: Network, windows: Floats) -> Plan:
    """Choose the encodings of each Dense layer, given windows from training players."""
    inputs = network.trace(windows)
    return [
        encodings.choose(layer.weight, float(np.mean(x != 0)))
        for layer, x in zip(network.dense, inputs, strict=False)
    ]


def cycles(network: Network, encoded: Plan) -> float:
    gathered = network.front.outputs if isinstance(network.layers[0], Select) else 0
    return 1.2 * gathered + sum(part.cycles for parts in encoded for part in parts)


def arrange(network: Network, windows: Floats) -> tuple[Network, Plan]:
    """Plan the network with and without its gather, and pick. 1% of time is worth 4% of size."""

    def cost(layout: tuple[Network, Plan]) -> float:
        size = _CODE_BYTES + sum(part.bytes for parts in layout[1] for part in parts)
        return float(cycles(*layout) * size**0.25)

    layouts = dict.fromkeys([network, without_gather(network)])
    return min(((layout, plan(layout, windows)) for layout in layouts), key=cost)


def _pad_to_lines(vector: Any) -> Any:
    return np.pad(vector, (0, -len(vector) % LINE))


def _summary_table(summary: Summarise, squash: Squash) -> dict[str, Any]:
    """Build the rows that the summary kernel reads. Neighbours compute a shared signal once."""
    starts = np.flatnonzero(np.diff(summary.signals, prepend=-1))
    fresh = np.zeros_like(summary.ticks)
    fresh[starts] = np.maximum.reduceat(summary.ticks, starts)
    axes, columns = (summary.columns >= 0).sum(axis=1), np.maximum(summary.columns, 0)
    wholes = [axes, columns, summary.lags, fresh, summary.ticks, summary.statistics]
    reals = [summary.origins, summary.margins, squash.centre, squash.spread]
    return {"wholes": np.column_stack(wholes).astype(np.uint16), "reals": np.column_stack(reals)}


def to_c(network: Network, manifest: Manifest, encoded: Plan) -> dict[str, bytes]:
    """Render affect.c and affect.h for a compact network and its `plan`, and stream.c alone."""
    medians, picked = np.array(manifest.framing.medians, np.float32), sources(network)
    usual = medians[picked % network.features]
    reading: dict[str, Any]
    match network.front.layers:
        case (Scale() as scale,):
            reading = {}
        case (Select(), Scale() as scale):
            reading = {"picked": picked.astype(np.uint16)}
        case (Summarise() as summary, Squash() as squash, Scale() as scale):
            reading = {"feature_medians": medians, **_summary_table(summary, squash)}
            usual = np.zeros_like(usual)  # never read: a statistic is always finite
        case _:
            raise InputError("the C exporter needs a compact network that scales its inputs once")
    arrays = {"medians": usual, "low": scale.low, "gain": scale.gain}
    period = next(
        length
        for length in range(LINE, len(picked) + LINE, LINE)
        if all((array[length:] == array[:-length]).all() for array in arrays.values())
    )
    constants = [_Constant(name, _pad_to_lines(array[:period])) for name, array in arrays.items()]
    constants += [_Constant(name, array) for name, array in reading.items()]

    layers = []
    for number, (layer, parts) in enumerate(zip(network.dense, encoded, strict=True), start=1):
        calls, first = [], 0
        for part in parts:
            prefix = f"{part.kernel}{number}_"
            own = [_Constant(prefix + name, array) for name, array in part.arrays.items()]
            constants += own
            calls.append((part.kernel, [constant.name for constant in own], part.neurons, first))
            first += part.neurons
        constants.append(_Constant(f"bias{number}", _pad_to_lines(layer.bias)))
        outputs, inputs = layer.weight.shape
        step = f"{layer.step:.8e}f" if isinstance(layer, IntDense) else "1.0f"
        product = {"calls": calls, "inputs": inputs, "outputs": outputs}
        layers.append({**product, "step": step, "activation": layer.activation.upper()})
    parts_of_api = api.c_parts(manifest)
    source = render(
        "affect.c.j2",
        manifest.name,
        stream=parts_of_api["stream.c"].decode(),
        network=network,
        period=period,
        gathers=bool(reading),
        constants=constants,
        layers=layers,
        kernels={part.kernel for parts in encoded for part in parts},
    )
    return {"affect.c": source, **parts_of_api}
