"""Network to one C99 file and its header."""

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


def plan(network: Network, windows: Floats) -> list[list[Encoding]]:
    """The encodings of each Dense layer, given windows from training players."""
    inputs = network.trace(windows)
    return [
        encodings.choose(layer.weight, float(np.mean(x != 0)))
        for layer, x in zip(network.dense, inputs, strict=False)
    ]


def cycles(network: Network, encoded: Sequence[Sequence[Encoding]]) -> float:
    gathered = network.front.outputs if isinstance(network.layers[0], Select) else 0
    return 1.2 * gathered + sum(part.cycles for parts in encoded for part in parts)


def arrange(network: Network, windows: Floats) -> tuple[Network, list[list[Encoding]]]:
    """The network, with or without its gather, and its plan. 1% of time is worth 4% of size."""

    def cost(found: tuple[Network, list[list[Encoding]]]) -> float:
        size = _CODE_BYTES + sum(part.bytes for parts in found[1] for part in parts)
        return float(cycles(*found) * size**0.25)

    layouts = dict.fromkeys([network, without_gather(network)])
    return min(((layout, plan(layout, windows)) for layout in layouts), key=cost)


def _lines(vector: Any) -> Any:
    return np.pad(vector, (0, -len(vector) % LINE))


def _summary_table(summary: Summarise, squash: Squash) -> dict[str, Any]:
    """The rows that the summary kernel reads. Neighbours that share a signal work it out once."""
    starts = np.flatnonzero(np.diff(summary.signals, prepend=-1))
    fresh = np.zeros_like(summary.ticks)
    fresh[starts] = np.maximum.reduceat(summary.ticks, starts)
    axes, columns = (summary.columns >= 0).sum(axis=1), np.maximum(summary.columns, 0)
    wholes = [axes, columns, summary.lags, fresh, summary.ticks, summary.statistics]
    reals = [summary.origins, summary.margins, squash.centre, squash.spread]
    return {"wholes": np.column_stack(wholes).astype(np.uint16), "reals": np.column_stack(reals)}


def to_c(
    network: Network, manifest: Manifest, encoded: Sequence[Sequence[Encoding]]
) -> dict[str, bytes]:
    """affect.c and affect.h for a compact network and its `plan`, and their stream.c alone."""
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
    constants = [_Constant(name, _lines(array[:period])) for name, array in arrays.items()]
    constants += [_Constant(name, array) for name, array in reading.items()]

    layers = []
    for number, (layer, parts) in enumerate(zip(network.dense, encoded, strict=True), start=1):
        calls, first = [], 0
        for part in parts:
            own = [
                _Constant(f"{part.kernel}{number}_{name}", part.arrays[name])
                for name in part.arrays
            ]
            constants += own
            calls.append((part.kernel, [constant.name for constant in own], part.neurons, first))
            first += part.neurons
        constants.append(_Constant(f"bias{number}", _lines(layer.bias)))
        layers.append(
            {
                "calls": calls,
                "inputs": layer.weight.shape[1],
                "outputs": len(layer.bias),
                "step": f"{layer.step:.8e}f" if isinstance(layer, IntDense) else "1.0f",
                "activation": layer.activation.upper(),
            }
        )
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
