"""Network is the one model type. Training ends in one, and every exporter reads one."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .arrays import Floats, Ints, freeze, pack, unpack
from .errors import InputError
from .summary import Squash, Summarise

Activation = Literal["linear", "relu", "unit", "sigmoid"]  # "unit" clips to 0..1

# int8 activations use seven bits. They are then the same bytes signed or unsigned, and two
# products fit in int16, so no instruction set's multiply can saturate.
LEVELS = 127
BLOCK = (16, 4)  # outputs x inputs: the weights that one int8 dot-product instruction can take
_IMAGES = 16  # windows of pixels at a time: each takes megabytes as real numbers


def _product(x: Floats, weight: Floats, blas: bool) -> Floats:
    product: Floats = x @ weight.T if blas else np.einsum("ni,oi->no", x, weight)
    return product


def _round_to_levels(scaled: Floats, like: Floats) -> Floats:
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
    """Zero-pad and tile [rows, columns] into [row of blocks, column of blocks, *shape]."""
    padding = [(0, -size % step) for size, step in zip(matrix.shape, shape, strict=True)]
    padded = np.pad(matrix, padding)
    return padded.reshape(len(padded) // shape[0], shape[0], -1, shape[1]).swapaxes(1, 2)


@dataclass(frozen=True, eq=False)
class Select:
    """A Select layer keeps some of its inputs."""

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
    """A Scale layer maps each input's training range to 0..1, and clips what lies outside it."""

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
    """A Dense layer is fully connected. A pruned connection is a zero."""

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

    def keep_outputs(self, units: Ints) -> Self:
        """Return the layer with only these of its neurons or filters."""
        return replace(self, weight=self.weight[units], bias=self.bias[units])

    def by_source(self, sources: int) -> Floats:
        """Return the weights as [outputs, taps, sources]. Only pixels give several taps."""
        return self.weight.reshape(len(self.bias), -1, sources)

    def keep_inputs(self, kept: Ints, sources: int) -> Self:
        """Return the layer that reads only `kept` of its `sources` neurons, filters or planes."""
        return replace(self, weight=self.by_source(sources)[:, :, kept].reshape(len(self.bias), -1))


@dataclass(frozen=True, eq=False)
class IntScale(Scale):
    """An IntScale layer maps each input's training range to the integers 0..LEVELS."""

    def __call__(self, x: Floats) -> Floats:
        # In float32, as in every runtime, so that a value near a half rounds the same way.
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (x.astype(np.float32) - self.low) * self.gain
        return _round_to_levels(scaled, x)


@dataclass(frozen=True, eq=False)
class IntDense(Dense):
    """An IntDense layer has int8 weights and an int32 bias, and takes inputs in 0..LEVELS.

    A ReLU layer rounds its outputs to 0..LEVELS again. Any other gives real values.
    """

    step: float = 1.0  # what one unit of the integer sum is worth in the output

    def __post_init__(self) -> None:
        freeze(self, np.int8, "weight")
        freeze(self, np.int32, "bias")
        object.__setattr__(self, "step", float(np.float32(self.step)))

    def as_real(self) -> Dense:
        """Return the same layer in float32, without the rounding."""
        return Dense(self.weight * self.step, self.bias * self.step, self.activation)

    @cached_property
    def _real_weight(self) -> Floats:
        return self.weight.astype(np.float32)

    def __call__(self, x: Floats, blas: bool = True) -> Floats:
        sums = _product(x, self._real_weight, blas) + self.bias
        scaled = sums.astype(np.float32) * np.float32(self.step)
        if self.activation == "relu":
            return _round_to_levels(scaled, x)
        return activate(scaled, self.activation).astype(x.dtype)


@dataclass(frozen=True, eq=False)
class Pixels:
    """A Pixels layer keeps some colour planes of a window's frames, as [rows, columns, kept]."""

    planes: Ints  # [kept]; plane 3 * f + c is colour c of frame f
    rows: int
    columns: int
    gain: float = 1 / 255  # an int8 network reads the bytes as they are

    def __post_init__(self) -> None:
        freeze(self, np.int32, "planes")

    def width(self, inputs: int) -> int:
        count, rest = divmod(inputs, max(self.rows * self.columns, 1))
        if rest or not (self.planes.size and 0 <= self.planes.min() <= self.planes.max() < count):
            raise ValueError(f"a Pixels layer doesn't fit its {inputs} inputs")
        return len(self.planes) * self.rows * self.columns

    def __call__(self, x: Floats) -> Floats:
        kept = x.reshape(len(x), -1, self.rows * self.columns).take(self.planes, axis=1)
        return np.multiply(kept.swapaxes(1, 2), self.gain, order="C").reshape(len(x), -1)


@dataclass(frozen=True, eq=False)
class Conv(Dense):
    """A Conv layer convolves without padding, then max-pools. Images are [rows, columns, channels].

    It is a Dense layer applied to every patch, so pruning and quantising treat the two alike.
    `weight` is [filters, kernel * kernel * channels].
    """

    rows: int = 1  # of its input
    columns: int = 1
    kernel: int = 1
    stride: int = 1
    pool: int = 1  # the side of a pooled square; rows and columns left over are dropped

    @property
    def channels(self) -> int:
        return int(self.weight.shape[1] // self.kernel**2)

    @property
    def grid(self) -> tuple[int, int]:
        """Return how many rows and columns of patches the input has."""
        down, across = ((n - self.kernel) // self.stride + 1 for n in (self.rows, self.columns))
        return down, across

    @property
    def pooled(self) -> tuple[int, int]:
        """Return how many rows and columns the output has."""
        return self.grid[0] // self.pool, self.grid[1] // self.pool

    def width(self, inputs: int) -> int:
        if min(self.kernel, self.stride, self.pool) < 1 or min(self.pooled) < 1:
            raise ValueError(f"a Conv layer leaves nothing of {self.columns}x{self.rows} pixels")
        if inputs != self.rows * self.columns * self.channels:
            raise ValueError(f"a Conv layer doesn't fit its {inputs} inputs")
        return super().width(self.kernel**2 * self.channels) * self.pooled[0] * self.pooled[1]

    def patches(self, x: Floats) -> Floats:
        """Return a view of [n, inputs] as patches, [n, *grid, kernel, kernel * channels]."""
        lines = x.reshape(len(x), self.rows, -1)
        found = sliding_window_view(lines, (self.kernel, self.kernel * self.channels), (1, 2))
        return found[:, :: self.stride, :: self.stride * self.channels]

    def __call__(self, x: Floats, blas: bool = True) -> Floats:
        (down, across), pool = self.pooled, self.pool
        found = np.empty((len(x), down, across, len(self.bias)), x.dtype)
        # Take one image at a time, because its patches need many times its memory.
        for patches, out in zip(self.patches(x), found, strict=True):
            used = patches[: down * pool, : across * pool].reshape(-1, self.weight.shape[1])
            filtered = super().__call__(used, blas).reshape(down, pool, across, pool, -1)
            filtered.max(axis=1).max(axis=2, out=out)
        return found.reshape(len(x), -1)

    def with_geometry(self, layer: Dense) -> "Conv":
        """Return a convolution with the weights of `layer` and the geometry of this one."""
        values = {field.name: getattr(layer, field.name) for field in fields(layer)}
        values |= {n: getattr(self, n) for n in ("rows", "columns", "kernel", "stride", "pool")}
        return (IntConv if isinstance(layer, IntDense) else Conv)(**values)


@dataclass(frozen=True, eq=False)
class IntConv(Conv, IntDense):
    """An IntConv layer has int8 filters. A network's first one reads bytes, 0..255."""

    def as_real(self) -> Conv:
        return self.with_geometry(super().as_real())


Layer = Summarise | Squash | Select | Scale | Pixels | Dense
_KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (*get_args(Layer), Conv, IntScale, IntDense, IntConv)
}


@dataclass(frozen=True, eq=False)
class Network:
    """A Network applies its layers in order to a raw window, flattened oldest tick first.

    For a pixel model a tick is a frame, and its features are the bytes of its three planes.
    """

    window_ticks: int
    features: int
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        self.widths()

    def widths(self) -> list[int]:
        """Return the number of values that enter the first layer, and that leave each layer."""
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
    def front(self) -> Self:
        """Return the layers that prepare the first Dense layer's input, as a Network."""
        return replace(self, layers=self.layers[: len(self.layers) - len(self.dense)])

    @property
    def summary(self) -> Summarise | None:
        """Return the first layer if it reduces the window to statistics, or else None."""
        first = self.layers[0] if self.layers else None
        return first if isinstance(first, Summarise) else None

    @property
    def pixels(self) -> Pixels | None:
        """Return the first layer if it reads the window as frames, or else None."""
        first = self.layers[0] if self.layers else None
        return first if isinstance(first, Pixels) else None

    @property
    def window_shape(self) -> tuple[int, ...]:
        """Return the shape of an artifact's input, without the batch axis."""
        if pixels := self.pixels:
            return 3 * self.window_ticks, pixels.rows, pixels.columns
        return self.window_ticks, self.features

    def with_dense(self, dense: Iterable[Dense]) -> Self:
        return replace(self, layers=(*self.front.layers, *dense))

    @property
    def weights(self) -> int:
        """Count the connections that are not zero."""
        return sum(int(np.count_nonzero(layer.weight)) for layer in self.dense)

    @property
    def precision(self) -> str:
        return "int8" if any(isinstance(layer, IntDense) for layer in self.layers) else "float32"

    @property
    def shape(self) -> str:
        """Describe the inputs and each layer's units: '384-256-1', or '12p-32c-96-1' for pixels."""
        inputs = f"{len(self.pixels.planes)}p" if self.pixels else str(self.front.outputs)
        units = (f"{len(d.bias)}{'c' if isinstance(d, Conv) else ''}" for d in self.dense)
        return "-".join([inputs, *units])

    def __call__(self, windows: Floats, dtype: type = np.float64, blas: bool = True) -> Floats:
        """Map [n, *window_shape] to [n, outputs]. In float64 this is the reference.

        With `blas` off the work stays on the calling thread.
        """
        if self.pixels and len(windows) > _IMAGES:
            parts = (windows[start : start + _IMAGES] for start in range(0, len(windows), _IMAGES))
            return np.concatenate([self(part, dtype, blas) for part in parts])
        x: Floats = np.asarray(windows, dtype).reshape(-1, self.window_ticks * self.features)
        for layer in self.layers:
            x = layer(x, blas) if isinstance(layer, Dense) else layer(x)
        return x

    def trace(self, windows: Floats) -> list[Floats]:
        """Return each Dense layer's input, and then the output, in float32."""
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
    def from_bytes(cls, content: bytes, name: str = "network.npz") -> Self:
        arrays = unpack(content, name)

        def layer(index: int, kind: Any) -> Any:
            """Rebuild one layer. A field that the file lacks takes its default."""
            keys = {field.name: f"{index}.{field.name}" for field in fields(kind)}
            stored = {name: arrays[key] for name, key in keys.items() if key in arrays}
            return kind(**{name: a if a.ndim else a.item() for name, a in stored.items()})

        try:
            ticks, features = arrays["window"].tolist()
            layers = tuple(layer(i, _KINDS[kind]) for i, kind in enumerate(arrays["layers"]))
            return cls(ticks, features, layers)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{name} holds no valid network ({error}); build it again") from error
