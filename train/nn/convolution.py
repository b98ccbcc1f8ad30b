"""This module builds the convolutional network that reads pixels, and runs it in torch."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ...edge import Dense, Floats, Network, Windows
from ...edge.arrays import spaced_indices
from ...edge.network import Conv, Pixels
from ...edge.screen import SIZE
from .layers import fold_scaling, he_layers
from .stack import Stack, Watch

BATCH = 32
_SHIFT = 4  # pixels
_PAPERS_FILTERS = ((32, 5, 2), (64, 5, 2), (128, 3, 1))  # how many, their side, and their stride


def untrained_network(
    frames: int, hidden: Sequence[int], outputs: int, rng: np.random.Generator
) -> Network:
    """Return the student network of Makantasis and others, with random weights."""
    layers: list[Dense] = []
    size, channels = SIZE, 3 * frames
    for count, kernel, stride in _PAPERS_FILTERS:
        (drawn,) = he_layers([kernel**2 * channels, count], rng)
        layers.append(conv := Conv(drawn.weight, drawn.bias, "relu", *size, kernel, stride, 2))
        size, channels = conv.pooled, count
    *layers, last = *layers, *he_layers([size[0] * size[1] * channels, *hidden, outputs], rng)
    last = replace(last, weight=last.weight * 0.1)  # pooled maxima are large, and all positive
    pixels = Pixels(np.arange(3 * frames), *SIZE)
    return Network(frames, 3 * SIZE[0] * SIZE[1], (pixels, *layers, last))


def input_moments(network: Network, windows: Windows) -> tuple[Floats, Floats]:
    """Estimate the mean and the spread of each input of the first convolution."""
    first = network.dense[0]
    assert isinstance(first, Conv)
    some = windows[spaced_indices(len(windows), 32)]
    x = network.front(some, np.float32).reshape(-1, first.channels)[::7].astype(np.float64)
    centre, spread = x.mean(axis=0), np.full(first.channels, max(x.std(axis=0).mean(), 0.01))
    return np.tile(centre, first.kernel**2), np.tile(spread, first.kernel**2)


def random_shift(windows: Floats, rng: np.random.Generator) -> Floats:
    """Shift each window by a few pixels, so that it can't be known by where things happen to be."""
    shifts = rng.integers(-_SHIFT, _SHIFT + 1, (len(windows), 2))
    for window, shift in zip(windows, shifts, strict=True):
        window[:] = np.roll(window, shift, axis=(1, 2))
    return windows


class ConvStack(Stack):
    """A ConvStack takes windows of bytes. With `standard`, it reads (x - mean) / spread.

    That is folded into the weights at each step, which costs far less than changing the pixels.
    """

    def __init__(self, network: Network, standard: tuple[Floats, Floats] | None = None) -> None:
        super().__init__(network.dense)
        assert network.pixels
        self._pixels = network.pixels
        inputs = network.dense[0].weight.shape[1]
        self._standard = standard or (np.zeros(inputs), np.ones(inputs))
        self._centre, self._spread = (torch.tensor(a).float() for a in self._standard)

    def __call__(self, inputs: Floats | Tensor, watch: Watch = lambda x, z: None) -> Tensor:
        windows = np.asarray(inputs)
        if not np.array_equal(self._pixels.planes, np.arange(windows.shape[1])):
            windows = windows.take(self._pixels.planes, axis=1)
        # oneDNN is twice as fast with channels last, which is also how the weights are laid out.
        x = torch.from_numpy(windows).to(torch.float32, memory_format=torch.channels_last)
        for index, layer in enumerate(self._layers):
            weight, bias = self.weights[index], self.biases[index]
            if index:
                x = x.relu()
            else:
                weight = weight / self._spread
                weight, bias = weight * self._pixels.gain, bias - weight @ self._centre
            if isinstance(layer, Conv):
                filters = weight.view(len(bias), layer.kernel, layer.kernel, -1).permute(0, 3, 1, 2)
                watch(x, z := torch.conv2d(x, filters, bias, layer.stride))
                x = torch.nn.functional.max_pool2d(z, layer.pool)
            else:
                x = x.permute(0, 2, 3, 1).flatten(1) if x.ndim > 2 else x
                watch(x, x := torch.nn.functional.linear(x, weight, bias))
        return x

    def sensitivities(
        self, inputs: Floats, by_output: Callable[[Floats], Floats] = np.ones_like
    ) -> list[tuple[Floats, Floats]]:
        (pixels, gradient), *later = super().sensitivities(inputs, by_output)
        return [(pixels * np.float32(self._pixels.gain), gradient), *later]

    @torch.no_grad()
    def predict_with(self, windows: Windows) -> Floats:
        """Return the last layer's pre-activation for every window, [n, outputs]."""
        return np.concatenate([self(batch).numpy() for batch in windows.batches()])

    def layers(self, parameters: Sequence[Tensor] | None = None) -> list[Dense]:
        first, *rest = super().layers(parameters)
        return [fold_scaling(first, *self._standard), *rest]
