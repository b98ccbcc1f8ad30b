"""Other runtimes, each in every set-up that could be its fastest, and a fair way to time them."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from importlib import import_module
from itertools import cycle, islice

import numpy as np

from ..edge import Network
from ..edge.arrays import Floats
from ..edge.backends import Run, compare, onnx, tflite
from ..edge.network import Scale, Select
from ..export.onnx import to_onnx
from ..export.tflite import to_tflite

Timed = Callable[[], float]  # runs a short burst, and returns microseconds for each window


def _layouts(network: Network) -> Iterator[tuple[str, Network]]:
    """A runtime may gather inputs more slowly than it multiplies them by zero, so offer both."""
    yield "", network
    match network.layers:
        case (Select() as select, Scale() as scale, *_):

            def spread(values: Floats) -> Floats:
                wide = np.zeros((*values.shape[:-1], network.widths()[0]), np.float32)
                wide[..., select.indices] = values
                return wide

            first, *rest = network.dense
            first = replace(first, weight=spread(first.weight))
            wide = Scale(spread(scale.low), spread(scale.gain))
            yield ", no gather", replace(network, layers=(wide, first, *rest))


def onnx_runtime(model: bytes, window: Floats) -> dict[str, Run]:
    session, names = onnx.session(model), ["scores"]
    source = window.copy()
    result = session.run(names, {"windows": source})[0]
    binding = session.io_binding()
    wrap = import_module("onnxruntime").OrtValue.ortvalue_from_numpy
    binding.bind_ortvalue_input("windows", wrap(source))
    binding.bind_ortvalue_output("scores", wrap(result))

    def bound(windows: Floats) -> Floats:
        source[...] = windows
        session.run_with_iobinding(binding)
        scores: Floats = result.copy()
        return scores

    return {"run": lambda w: session.run(names, {"windows": w})[0], "bound buffers": bound}


def litert(model: bytes) -> dict[str, Run]:
    def runner(resolver: str) -> Run:
        kinds = import_module("ai_edge_litert.interpreter").OpResolverType
        loaded = tflite.interpreter(model, experimental_op_resolver_type=kinds[resolver])
        source = loaded.get_input_details()[0]["index"]
        result = loaded.get_output_details()[0]["index"]
        put, invoke, get = loaded.set_tensor, loaded.invoke, loaded.get_tensor

        def run(windows: Floats) -> Floats:
            put(source, windows)
            invoke()
            scores: Floats = get(result)
            return scores

        return run

    return {"XNNPACK": runner("AUTO"), "built-in": runner("BUILTIN_WITHOUT_DEFAULT_DELEGATES")}


def set_ups(network: Network, window: Floats) -> dict[tuple[str, str], Run]:
    """(runtime, set-up) -> a call for one window. Each has given the right answer."""
    runs = {}
    for layout, arranged in _layouts(network):
        for runtime, found in (
            ("ONNX Runtime", onnx_runtime(to_onnx(arranged), window)),
            ("LiteRT", litert(to_tflite(arranged))),
        ):
            for name, run in found.items():
                compare(f"{runtime} ({name})", run(window), network(window))
                runs[runtime, name + layout] = run
    return runs


def one_by_one(run: Run, windows: Floats, calls: int = 500) -> Timed:
    singles = list(islice(cycle([window[None].copy() for window in windows]), calls))

    def burst() -> float:
        start = time.perf_counter()
        for window in singles:
            run(window)
        return (time.perf_counter() - start) * 1e6 / calls

    return burst


def all_at_once(run: Run, windows: Floats) -> Timed:
    def burst() -> float:
        start = time.perf_counter()
        run(windows)
        return (time.perf_counter() - start) * 1e6 / len(windows)

    return burst


def interleaved(
    bursts: Mapping[tuple[str, str], Timed], rounds: int = 41
) -> dict[tuple[str, str], float]:
    """Each one's median. They take turns, so that a noisy moment falls on all alike."""
    times = [[burst() for burst in bursts.values()] for _ in range(rounds)]
    return dict(zip(bursts, np.median(times, axis=0).tolist(), strict=True))
