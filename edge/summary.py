"""These layers turn a raw window into statistics of its last few seconds.

Each is written once, over a few operations that NumPy, ONNX and TFLite all have.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial, reduce
from typing import Any, Protocol, Self

import numpy as np

from .arrays import Floats, Ints, freeze

# Each is taken of the signal minus its origin. The last three are the shares of ticks more than
# `margin` under the origin, more than `margin` over it, and neither. The C kernel has this order.
STATISTICS = (
    *("mean", "sum", "min", "max", "median", "variance", "std", "slope", "change"),
    *("below", "above", "within"),
)
_SHIFT_INVARIANT = ("variance", "std", "slope", "change")  # a constant added to the signal cancels
LIMIT = 2.0**40  # raw values are clipped to this, so that their squares fit in float32


class Operations(Protocol):
    """Operations act on tensors with the batch axis first. Later operands may be NumPy arrays."""

    def take(self, x: Any, indices: Ints) -> Any:
        """Gather [n, width] into [n, *indices.shape]. A negative index counts from the end."""

    def each(self, name: str, *operands: Any) -> Any:
        """Apply add, sub, mul, div, min, max, abs, sqrt or greater (0 or 1) elementwise."""

    def reduce(self, name: str, x: Any) -> Any:
        """Return the sum, min or max along the last axis."""

    def top_k(self, x: Any, count: int) -> Any:
        """Return the `count` largest values along the last axis, in any order."""

    def concat(self, parts: list[Any]) -> Any:
        """Concatenate tensors along axis 1."""


class _NumPy:
    def take(self, x: Any, indices: Ints) -> Any:
        return x.take(indices, axis=1)

    def each(self, name: str, *operands: Any) -> Any:
        longer = {"sub": "subtract", "mul": "multiply", "div": "divide"}
        function = getattr(np, f"{name}imum" if name in ("min", "max") else longer.get(name, name))
        return function(*operands).astype(operands[0].dtype, copy=False)

    def reduce(self, name: str, x: Any) -> Any:
        return getattr(x, name)(axis=-1)

    def top_k(self, x: Any, count: int) -> Any:
        return np.sort(x, axis=-1)[..., -count:]

    def concat(self, parts: list[Any]) -> Any:
        return np.concatenate(parts, axis=1)


@dataclass(frozen=True, eq=False)
class _ByOutput:
    """In a layer of this kind, every array has a row for each output."""

    def take(self, which: Ints) -> Self:
        """Return the layer with only these outputs."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: v[which] for name, v in values.items() if np.ndim(v)})

    def express(self, x: Any, ops: Operations) -> Any:
        raise NotImplementedError

    def __call__(self, x: Floats) -> Floats:
        found: Floats = self.express(x.astype(np.float64, copy=False), _NumPy())
        return found.astype(x.dtype, copy=False)


@dataclass(frozen=True, eq=False)
class Summarise(_ByOutput):
    """Each output is one statistic of one signal, over the window's last few ticks.

    A signal is a feature, or the length of a vector of three. With a lag, each feature first has
    its value from that many ticks earlier taken off, which gives velocities and speeds.
    """

    features: int  # in a tick
    columns: Ints  # [outputs, 3]: three features, or one and then -1, -1
    lags: Ints  # [outputs], in ticks
    ticks: Ints  # [outputs], how many of the signal's values the statistic covers
    statistics: Ints  # [outputs], index into STATISTICS
    origins: Floats  # [outputs], a usual value of the signal
    margins: Floats  # [outputs]

    def __post_init__(self) -> None:
        freeze(self, np.int32, "columns", "lags", "ticks", "statistics")
        freeze(self, np.float32, "origins", "margins")

    def width(self, inputs: int) -> int:
        count, rows = len(self.lags), (self.ticks, self.statistics, self.origins, self.margins)
        fits = (
            count
            and self.columns.shape == (count, 3)
            and all(row.shape == (count,) for row in rows)
            and self.columns[:, 0].min() >= 0
            and self.columns.max() < self.features
            and min(self.lags.min(), self.ticks.min() - 1, self.statistics.min()) >= 0
            and self.statistics.max() < len(STATISTICS)
            and (self.lags + self.ticks).max() * self.features <= inputs
        )
        if not fits:
            raise ValueError(f"a Summarise layer reads outside its {inputs} inputs")
        return count

    @cached_property
    def signals(self) -> Ints:
        """Number the signals, [outputs], so that outputs which read the same one match."""
        keys = np.column_stack([self.columns[:, 1] >= 0, self.lags > 0, self.lags, self.columns])
        return np.unique(keys, axis=0, return_inverse=True)[1].ravel()

    @cached_property
    def _plan(self) -> "_Plan":
        return _Plan.of(self)

    def express(self, x: Any, ops: Operations) -> Any:
        plan = self._plan
        inputs = ops.each("min", ops.each("max", x, np.array(-LIMIT)), np.array(LIMIT))
        traces = [_read_signals(ops, inputs, *kind) for kind in plan.kinds]
        values, moves = (ops.concat(list(parts)) for parts in zip(*traces, strict=True))
        found = []
        for name, rows, indices in plan.groups:
            if name in _SHIFT_INVARIANT:
                found.append(_movement_stat(ops, name, moves, indices))
            else:
                level = ops.each("sub", ops.take(values, indices), self.origins[rows, None])
                found.append(_level_stat(ops, name, level, indices.shape[1], self.margins[rows]))
        return ops.take(ops.concat(found), plan.order)


@dataclass(frozen=True, eq=False)
class _Plan:
    """A plan gathers a Summarise layer's outputs into the few groups that share operations."""

    # For each kind of signal: where its values, its latest values and its lags are, by axis.
    kinds: list[tuple[Ints, Ints, Ints]]
    groups: list[tuple[str, Ints, Ints]]  # a statistic, its outputs, and their values in the traces
    order: Ints  # [outputs]: where each is, once the groups are joined

    @classmethod
    def of(cls, layer: Summarise) -> Self:
        first = np.unique(layer.signals, return_index=True)[1]
        lengths = np.zeros(len(first), int)
        np.maximum.at(lengths, layer.signals, layer.ticks)
        row, ends = np.repeat(first, lengths), np.cumsum(lengths)
        latest = layer.columns[row].T - layer.features
        now = latest - (np.repeat(ends, lengths) - 1 - np.arange(ends[-1])) * layer.features
        kind = 2 * (layer.columns[row, 1] >= 0) + (layer.lags[row] > 0)
        kinds = []
        for number in np.unique(kind):
            own, axes = kind == number, 3 if number > 1 else 1
            lags = layer.lags[row[own]] * layer.features
            kinds.append((now[:axes, own], latest[:axes, own], lags))
        groups: list[tuple[str, Ints, Ints]] = []
        for statistic, ticks in np.unique(np.column_stack([layer.statistics, layer.ticks]), axis=0):
            rows = np.flatnonzero((layer.statistics == statistic) & (layer.ticks == ticks))
            indices = ends[layer.signals[rows], None] + np.arange(-ticks, 0)
            groups.append((STATISTICS[statistic], rows, indices))
        return cls(kinds, groups, np.argsort(np.concatenate([rows for _, rows, _ in groups])))


def _read_signals(ops: Operations, x: Any, now: Ints, latest: Ints, lags: Ints) -> tuple[Any, Any]:
    """Return the signals end to end, and the same with each one's latest value subtracted."""
    add, sub, mul = (partial(ops.each, name) for name in ("add", "sub", "mul"))

    def read(at: Ints) -> Any:
        return sub(ops.take(x, at), ops.take(x, at - lags)) if lags.any() else ops.take(x, at)

    p, q = (list(map(read, at)) for at in (now, latest))
    if len(p) == 1:
        return p[0], sub(p[0], q[0])
    length, last = (ops.each("sqrt", reduce(add, map(mul, v, v))) for v in (p, q))
    # Subtracting two lengths of metres would leave, in float32, little of a millimetre's sway.
    squares = reduce(add, map(mul, map(sub, p, q), map(add, p, q)))
    return length, ops.each("div", squares, add(add(length, last), np.array(1e-30)))


def _movement_stat(ops: Operations, name: str, moves: Any, indices: Ints) -> Any:
    ticks = indices.shape[1]
    if name == "change":
        return ops.each("mul", ops.take(moves, indices[:, 0]), np.array(-1.0))
    x = ops.take(moves, indices)
    if name == "slope":
        steps = np.arange(ticks) - (ticks - 1) / 2
        return ops.reduce("sum", ops.each("mul", x, steps / (steps @ steps or 1)))
    mean = ops.each("div", ops.reduce("sum", x), np.array(ticks))
    x = ops.each("sub", x, ops.take(mean, np.arange(len(indices))[:, None]))
    variance = ops.each("div", ops.reduce("sum", ops.each("mul", x, x)), np.array(ticks))
    return variance if name == "variance" else ops.each("sqrt", variance)


def _level_stat(ops: Operations, name: str, x: Any, ticks: int, margins: Floats) -> Any:
    if name in ("sum", "min", "max"):
        return ops.reduce(name, x)
    if name == "median":
        middle = (ops.reduce("min", ops.top_k(x, n)) for n in ((ticks + 1) // 2, ticks // 2 + 1))
        return ops.each("mul", ops.each("add", *middle), np.array(0.5))
    if name != "mean":
        x = ops.each("mul", x, np.array(-1.0)) if name == "below" else x
        x = ops.each("greater", ops.each("abs", x) if name == "within" else x, margins[:, None])
    total = ops.reduce("sum", x)
    if name == "within":
        return ops.each("div", ops.each("sub", total, np.array(ticks)), np.array(-ticks))
    return ops.each("div", total, np.array(ticks))


@dataclass(frozen=True, eq=False)
class Squash(_ByOutput):
    """A Squash layer maps each input into -1..1 by softsign, so outliers can't flatten the rest."""

    centre: Floats  # [inputs], goes to 0
    spread: Floats  # [inputs], how far from the centre a value goes to 1/2

    def __post_init__(self) -> None:
        freeze(self, np.float32, "centre", "spread")

    def width(self, inputs: int) -> int:
        if not (self.centre.shape == self.spread.shape == (inputs,) and (self.spread > 0).all()):
            raise ValueError(f"a Squash layer doesn't fit its {inputs} inputs")
        return inputs

    def express(self, x: Any, ops: Operations) -> Any:
        x = ops.each("sub", x, self.centre)
        return ops.each("div", x, ops.each("add", ops.each("abs", x), self.spread))
