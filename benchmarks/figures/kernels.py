"""This part shows how close each kernel comes to its roofline: bytes read and multiply-adds."""

from collections.abc import Iterator

import numpy as np

from ...edge import Dense, Framing, Manifest, Network
from ...edge.backends import native
from ...edge.network import BLOCK, Scale
from ...export.c import encodings, libraries, source
from ...export.onnx import to_onnx
from ...export.quantise import quantise
from . import peers
from .common import Burst, Figure, all_at_once, interleaved, one_by_one, show

_INPUTS = 512


def _layer(neurons: int, mask: np.ndarray | None = None) -> Network:
    weight = np.random.default_rng(0).normal(0, 0.05, (neurons, _INPUTS))
    first = Dense(weight if mask is None else weight * mask, np.zeros(neurons), "relu")
    last = Dense(np.full((1, neurons), 1 / neurons), np.zeros(1))
    return Network(1, _INPUTS, (Scale(np.zeros(_INPUTS), np.ones(_INPUTS)), first, last))


def limits() -> Iterator[Figure]:
    """Time made-up layers that fill about a third of the L2 cache, with half their inputs zero."""
    rng = np.random.default_rng(0)
    windows = rng.uniform(-1, 1, (256, 1, _INPUTS)).astype(np.float32)
    framing = Framing(tuple(map(str, range(_INPUTS))), (0.0,) * _INPUTS, (), 0.25, 1)
    manifest = Manifest(framing, ("y",), {}, simulated=True)

    # Other people's code gives the machine's limits: a vector scan, and a batched product.
    # Two lengths are scanned, so that the cost of the call drops out.
    bursts: dict[tuple[str, str], Burst] = {
        ("scan", str(size)): one_by_one(np.ndarray.max, np.ones((1, size), np.uint8))
        for size in (100_000, 500_000)
    }
    work = {}
    for precision, neurons in (("float32", 192), ("int8", 768)):

        def built(network: Network, int8: bool = precision == "int8") -> Network:
            return quantise(network, windows) if int8 else network

        product = peers.onnx_call(to_onnx(built(_layer(2048))))
        bursts["product", precision] = all_at_once(product, windows)
        in_blocks = np.kron(rng.random((neurons // 4, _INPUTS // 4)) < 0.25, np.ones(BLOCK))
        scattered = rng.random((neurons * 4, _INPUTS)) < 0.1
        for kernel, network in (
            ("rows", built(_layer(neurons))),
            ("columns", built(_layer(neurons))),
            ("blocks", built(_layer(neurons * 4, in_blocks))),
            ("lookup", built(_layer(neurons * 4, scattered))),
        ):
            first, last = (layer.weight for layer in network.dense)
            part = getattr(encodings, kernel)(first, *([0.5] if kernel == "columns" else []))
            code = source.to_c(network, manifest, [[part], [encodings.rows(last)]])
            library = libraries.compile_library(code, native.host(), precision)
            bursts[kernel, precision] = all_at_once(native.load(library, manifest), windows)
            share = part.share_read
            work[kernel, precision] = part.bytes * share, part.arrays["weight"].size * share
    times = interleaved(bursts)
    bytes_per_us = 400_000 / (times["scan", "500000"] - times["scan", "100000"])
    rows = []
    for (kernel, precision), (read, multiplies) in work.items():
        limit = read / bytes_per_us, multiplies * times["product", precision] / (2048 * _INPUTS)
        taken = times[kernel, precision]
        texts = [f"{us:.2f}" for us in (*limit, taken)]
        reached = f"{max(limit) / taken:.0%}"
        rows.append([f"{kernel} {precision}", f"{read / 1000:.0f}", *texts, reached])
    title = f"L2 at {bytes_per_us / 1000:.0f} GB/s"
    show([title, "kB read", "reading us", "multiplying us", "taken us", "of the limit"], rows)
    yield from ()
