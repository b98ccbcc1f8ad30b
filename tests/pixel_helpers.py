"""What the tests of pixel models share: made-up networks and footage."""

from fractions import Fraction

import av
import numpy as np

from affectedge.edge import Network
from affectedge.edge.network import Conv, Dense, Pixels
from helpers import write_rows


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


def write_video(path, times, draw, size=(36, 64), last=0.1, turned=0):
    """`draw(seconds)` gives each frame's colour or image. WebM or MP4, by the suffix."""
    with av.open(str(path), "w") as file:
        webm = path.suffix == ".webm"
        options = {"deadline": "realtime", "g": "12"} if webm else {"preset": "ultrafast"}
        codec, shape = "libvpx" if webm else "libx264", {"height": size[0], "width": size[1]}
        stream = file.add_stream(codec, round(1 / last), options | {"threads": "1"}, **shape)
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if turned:
            stream.set_display_rotation(turned)
        for seconds in times:
            image = np.broadcast_to(np.uint8(draw(seconds)), (*size, 3))
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image))
            frame.pts, frame.duration = round(seconds * 1000), round(last * 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def decoded(path):
    """Each frame's time and pixels, by PyAV alone."""
    with av.open(str(path)) as file:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in file.decode(video=0)]


def write_study(folder, players=6, seconds=10, suffixes=(".webm", ".mp4")):
    """log.csv, and videos in which a bar grows with arousal. `EDA` follows it too."""
    rows = []
    for index in range(players):
        rng, player = np.random.default_rng(index), f"p{index}"

        def arousal(t, phase=index, pace=0.5 + index / 30):
            return 0.5 + 0.5 * np.sin(pace * t + phase)

        def draw(t, arousal=arousal):
            image = np.full((36, 64, 3), 30)
            image[8:28, : 2 + round(60 * arousal(t))] = (220, 90, 40)
            return image

        times = np.arange(0, seconds, 0.125)
        write_video(
            folder / f"{player}_1{suffixes[index % len(suffixes)]}", times, draw, last=0.125
        )
        rows += [
            {"player": player, "session": 1, "time": t, "speed": rng.normal()}
            | {"EDA": arousal(t) + rng.normal(0, 0.15), "arousal": arousal(t)}
            for t in times
        ]
    return write_rows(folder / "log.csv", rows)
