"""What the tests of pixel models share: made-up networks and footage."""

import numpy as np

from affectedge.edge import Network
from affectedge.edge.network import Conv, Dense, Pixels


def pixel_network(size, filters, frames=2, hidden=(9,), outputs=2, planes=None, windows=24):
    """`filters` holds each convolution's count, kernel, stride and pool."""
    rng = np.random.default_rng(0)
    pixels = Pixels(np.arange(3 * frames) if planes is None else planes, *size)

    def weights(outputs, inputs):
        return rng.normal(0, (2 / inputs) ** 0.5, (outputs, inputs)), rng.normal(0.1, 0.1, outputs)

    layers, grid, channels = [], size, len(pixels.planes)
    for count, kernel, *rest in filters:
        layers.append(Conv(*weights(count, kernel**2 * channels), "relu", *grid, kernel, *rest))
        grid, channels = layers[-1].pooled, count
    inputs = grid[0] * grid[1] * channels
    for width in hidden:
        layers.append(Dense(*weights(width, inputs), "relu"))
        inputs = width
    layers.append(Dense(*weights(outputs, inputs)))
    network = Network(frames, 3 * size[0] * size[1], (pixels, *layers))
    brightness = rng.uniform(0, 1.2, (windows, 3 * frames, 1, 1))
    images = rng.integers(256, size=(windows, *network.window_shape)) * brightness
    return network, images.clip(0, 255).astype(np.uint8)
