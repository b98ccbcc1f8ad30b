"""The one model type. Training ends in a Network, and every exporter reads one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .arrays import Floats, Ints, freeze, pack, unpack
from .errors import InputError
from .summary import Squash, Summarise

Activation = Literal["linear", "relu", "unit", "sigmoid"]  # "unit" clips to 0..1

# int8 activations use seven bits. They are then the same bytes signed or unsigned, and two
# products fit in int16, so no instruction set's multiply can saturate.
LEVELS = 127
BLOCK = (16, 4)  # outputs x inputs: the weights that one int8 dot-product instruction can take


def _product(x: Floats, weight: Floats, blas: bool) -> Floats:
    product: Floats = x @ weight.T if blas else np.einsum("ni,oi->no", x, weight)
    return product


def _levels(scaled: Floats, like: Floats) -> Floats:
    levels: Floats = np.rint(np.clip(scaled, 0, LEVELS)).astype(like.dtype)
    return levels


def activate(x: Floats, activation: Activation) -> Floats:
    if activation == "linear":
        return x
    if activation == "sigmoid":
        probability: Floats = np.exp(-np.logaddexp(0, -x))
        return probability
    positive: Floats = np.maximum(x, 0)
    return positive if activation == "relu" else np.minimum(positive, 1)


def in_blocks(matrix: Any, shape: tuple[int, int] = BLOCK) -> Any:
    """[rows, columns] -> [row of blocks, column of blocks, *shape], padded with zeros."""
    padded = np.pad(
        matrix, [(0, -size % step) for size, step in zip(matrix.shape, shape, strict=True)]
    )
    return padded.reshape(len(padded) // shape[0], shape[0], -1, shape[1]).swapaxes(1, 2)


@dataclass(frozen=True, eq=False)
class Select:
    """Keeps some of its inputs."""

    indices: Ints  # [outputs]

    def __post_init__(self) -> None:
        freeze(self, np.int32, "indices")

    def width(self, inputs: int) -> int:
        if not (self.indices.size and 0 <= self.indices.min() <= self.indices.max() < inputs):
            raise ValueError(f"a Select layer reads outside its {inputs} inputs")
        return len(self.indices)

    def __call__(self, x: Floats) -> Floats:
        return x.take(self.indices, axis=1)


@dataclass(frozen=True, eq=False)
class Scale:
    """Maps each input's training range to 0..1, and clips what lies outside it."""

    low: Floats  # [inputs]
    gain: Floats  # [inputs], 1 / (high - low)

    def __post_init__(self) -> None:
        freeze(self, np.float32, "low", "gain")

    def width(self, inputs: int) -> int:
        if not self.low.shape == self.gain.shape == (inputs,):
            raise ValueError(f"a Scale layer doesn't fit its {inputs} inputs")
        return inputs

    def __call__(self, x: Floats) -> Floats:
        return activate((x - self.low) * self.gain, "unit")


@dataclass(frozen=True, eq=False)
class Dense:
    """A fully connected layer. A pruned connection is a zero."""

    weight: Floats  # [outputs, inputs]
    bias: Floats  # [outputs]
    activation: Activation = "linear"

    def __post_init__(self) -> None:
        freeze(self, np.float32, "weight", "bias")

    def width(self, inputs: int) -> int:
        if self.weight.shape != (len(self.bias), inputs):
            raise ValueError(f"a Dense layer doesn't fit its {inputs} inputs")
        return len(self.bias)

    def __call__(self, x: Floats, blas: bool = True) -> Floats:
        return activate(_product(x, self.weight, blas) + self.bias, self.activation)


@dataclass(frozen=True, eq=False)
class IntScale(Scale):
    """Maps each input's training range to the whole numbers 0..LEVELS."""

    def __call__(self, x: Floats) -> Floats:
        # In float32, as in every runtime, so that a value near a half rounds the same way.
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (x.astype(np.float32) - self.low) * self.gain
        return _levels(scaled, x)


@dataclass(frozen=True, eq=False)
class IntDense(Dense):
    """int8 weights and an int32 bias, over inputs in 0..LEVELS.

    A ReLU layer rounds its outputs to 0..LEVELS again. Any other gives real values.
    """

    step: float = 1.0  # what one unit of the integer sum is worth in the output

    def __post_init__(self) -> None:
        freeze(self, np.int8, "weight")
        freeze(self, np.int32, "bias")
        object.__setattr__(self, "step", float(np.float32(self.step)))

    def as_real(self) -> Dense:
        """The same layer in float32, without the rounding."""
        return Dense(self.weight * self.step, self.bias * self.step, self.activation)

    @cached_property
    def _real_weight(self) -> Floats:
        return self.weight.astype(np.float32)

    def __call__(self, x: Floats, blas: bool = True) -> Floats:
        sums = _product(x, self._real_weight, blas) + self.bias
        scaled = sums.astype(np.float32) * np.float32(self.step)
        if self.activation == "relu":
            return _levels(scaled, x)
        return activate(scaled, self.activation).astype(x.dtype)


Layer = Summarise | Squash | Select | Scale | Dense
_KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (Summarise, Squash, Select, Scale, Dense, IntScale, IntDense)
}


@dataclass(frozen=True, eq=False)
class Network:
    """Layers applied in order to a window of raw game values, flattened oldest tick first."""

    window_ticks: int
    features: int
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        self.widths()

    def widths(self) -> list[int]:
        """The number of values that enter the first layer, and that leave each layer."""
        widths = [self.window_ticks * self.features]
        for layer in self.layers:
            widths.append(layer.width(widths[-1]))
        return widths

    @property
    def outputs(self) -> int:
        return self.widths()[-1]

    @property
    def dense(self) -> tuple[Dense, ...]:
        return tuple(layer for layer in self.layers if isinstance(layer, Dense))

    @property
    def front(self) -> Network:
        """The layers that prepare the first Dense layer's input."""
        return replace(self, layers=self.layers[: len(self.layers) - len(self.dense)])

    @property
    def summary(self) -> Summarise | None:
        """The first layer, where the others see statistics of the window and not its ticks."""
        first = self.layers[0] if self.layers else None
        return first if isinstance(first, Summarise) else None

    def with_dense(self, dense: Iterable[Dense]) -> Network:
        return replace(self, layers=(*self.front.layers, *dense))

    @property
    def weights(self) -> int:
        """The number of connections that are not zero."""
        return sum(int(np.count_nonzero(layer.weight)) for layer in self.dense)

    @property
    def precision(self) -> str:
        return "int8" if any(isinstance(layer, IntDense) for layer in self.layers) else "float32"

    @property
    def shape(self) -> str:
        """Inputs, then the units of each layer: '384-256-1'."""
        return "-".join(map(str, self.widths()[-len(self.dense) - 1 :]))

    def __call__(self, windows: Floats, dtype: type = np.float64, blas: bool = True) -> Floats:
        """[n, window_ticks, features] -> [n, outputs]. In float64 this is the reference.

        With `blas` off the work stays on the calling thread.
        """
        x: Floats = np.asarray(windows, dtype).reshape(-1, self.window_ticks * self.features)
        for layer in self.layers:
            x = layer(x, blas) if isinstance(layer, Dense) else layer(x)
        return x

    def trace(self, windows: Floats) -> list[Floats]:
        """Each Dense layer's input, and then the output, in float32."""
        values = [self.front(windows, np.float32)]
        for layer in self.dense:
            values.append(layer(values[-1]))
        return values

    def to_bytes(self) -> bytes:
        arrays = {
            f"{index}.{field.name}": getattr(layer, field.name)
            for index, layer in enumerate(self.layers)
            for field in fields(layer)
        }
        kinds = [type(layer).__name__ for layer in self.layers]
        return pack({"window": [self.window_ticks, self.features], "layers": kinds, **arrays})

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "network.npz") -> Network:
        arrays = unpack(content, name)

        def layer(index: int, kind: Any) -> Any:
            values = (arrays[f"{index}.{field.name}"] for field in fields(kind))
            return kind(*(value if value.ndim else value.item() for value in values))

        try:
            ticks, features = arrays["window"].tolist()
            layers = tuple(layer(i, _KINDS[kind]) for i, kind in enumerate(arrays["layers"]))
            return cls(ticks, features, layers)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{name} holds no valid network ({error}); build it again") from error
