"""These parts time the native backend and its peers in turns, on one thread.

Each one's answers are checked first.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...edge import Bundle, CheckFailed, Dense, Floats, Network, Predictor, backends
from ...edge.bundle import PRECISIONS
from ...edge.compact import compact, sources
from ...edge.inputs import Inference
from ...edge.metrics import ccc
from ...export.bundle import model_sizes
from ...export.c.libraries import default_targets
from ...train import defaults
from ...train.defaults import DEEP
from ...train.estimator import shrink
from ...train.pruning import pruners
from ...train.pruning.options import Budget
from . import avx2, common, peers
from .common import Figure, all_at_once, at_least, interleaved, one_by_one, show, timed_windows

UNTUNED = ((512, 256, 128), (1000, 300))  # no kernel was tuned on these
OURS = "native"
_CONTROL = "dense again (the noise)"


@dataclass(frozen=True)
class Timing:
    runtime: str
    precision: str
    set_up: str
    raw: float  # microseconds for a call from Python
    net: float  # less the same call on a one-neuron model


def _calls(network: Network, with_peers: bool) -> dict[tuple[str, str, str], Inference]:
    bundle = common.bundled(network)
    calls: dict[tuple[str, str, str], Inference] = {
        (OURS, precision, ""): Predictor(bundle, OURS, precision).predict
        for precision in PRECISIONS
    }
    return calls | (peers.set_ups(network, common.calibration()) if with_peers else {})


def _one_neuron(network: Network) -> Network:
    inputs = network.front.outputs
    first = Dense(np.full((1, inputs), 1 / inputs), np.zeros(1), "relu")
    return network.with_dense([first, replace(network.dense[-1], weight=np.ones((1, 1)))])


def _check(name: tuple[str, ...], run: Inference, network: Network) -> None:
    windows = timed_windows()[::4]
    found, expected = np.vstack([run(window[None]) for window in windows]), network(windows)
    exact = name[1] == "float32"
    if np.abs(found - expected).max() > 1e-3 if exact else ccc(found, expected) < 0.9:
        raise CheckFailed(f"{name} gives wrong answers for {network.shape}")


def race(networks: Mapping[str, Network], ours_only: str = "") -> dict[str, list[Timing]]:
    """Time all of them in one interleaved run, and print each runtime at its best."""
    bursts = {}
    for title, network in networks.items():
        for name, run in _calls(network, title != ours_only).items():
            _check(name, run, network)
            bursts[title, name, "raw"] = one_by_one(run, timed_windows())
        for name, run in _calls(_one_neuron(network), title != ours_only).items():
            bursts[title, name, "empty"] = one_by_one(run, timed_windows())
    times = interleaved(bursts)
    found: dict[str, list[Timing]] = {title: [] for title in networks}
    for (title, name, kind), raw in times.items():
        if kind == "raw":
            found[title].append(Timing(*name, raw, raw - times[title, name, "empty"]))
    for title, timings in found.items():
        rows = []
        for pair in dict.fromkeys((timing.runtime, timing.precision) for timing in timings):
            same = [timing for timing in timings if (timing.runtime, timing.precision) == pair]
            best, net = min(same, key=lambda t: t.raw), min(timing.net for timing in same)
            rows.append([" ".join(pair), f"{best.raw:.2f}", f"{net:.2f}", best.set_up])
        show([f"{title}: {networks[title].shape}", "raw us", "net us", "fastest set-up"], rows)
    return found


def ours(timings: list[Timing], precision: str) -> Timing:
    return next(t for t in timings if (t.runtime, t.precision) == (OURS, precision))


def theirs(timings: list[Timing], field: str, precision: str | None = None) -> float:
    return min(
        float(getattr(timing, field))
        for timing in timings
        if timing.runtime != OURS and precision in (None, timing.precision)
    )


def in_order(network: Network) -> Network:
    """Put the inputs in the window's order, and keep every neuron and zero weight."""
    first, *rest = network.dense
    front = compact(network.with_dense([Dense(np.ones((1, network.front.outputs)), np.zeros(1))]))
    order = np.argsort(sources(network))
    return front.with_dense([replace(first, weight=first.weight[:, order]), *rest])


def sparse() -> Iterator[Figure]:
    for hidden in (DEEP, *UNTUNED):
        for recipe in ("paper", "default"):
            name, full = f"{common.joined(hidden)} {recipe}", common.fitted(recipe, hidden)
            masked = full.pruning.prepare("cp-vr")(0.8)
            networks = {
                "dense": in_order(full.network),
                "80% cp-vr, uncompacted": in_order(masked),
                "80% cp-vr, compacted": compact(masked),
                "90% bp-vr": shrink(full, "bp-vr", Budget(sparsity=0.9)).network,
            }
            print(f"== {name} ==")
            whole, uncompacted, compacted, blocks = race(networks, ours_only="90% bp-vr").values()
            mine = ours(compacted, "int8").net
            ratio, target = theirs(uncompacted, "net") / mine, 2 if avx2.held else 4
            yield at_least(f"{name}, cp-vr, peers uncompacted", ratio, target)
            if not avx2.held:
                ratio = theirs(compacted, "net") / mine
                yield at_least(f"{name}, cp-vr, peers compacted", ratio, 2)
                ratio = theirs(whole, "net") / ours(blocks, "int8").net
                yield at_least(f"{name}, bp-vr, peers dense", ratio, 8)
            yield from _dense_figures(name, whole)


def _dense_figures(name: str, timings: list[Timing]) -> Iterator[Figure]:
    for precision, against in (("float32", "float32"), ("int8", None)):
        for field in ("raw", "net"):
            ratio = theirs(timings, field, against) / getattr(ours(timings, precision), field)
            yield at_least(f"{name}, dense {precision}, {field}", ratio, 1)


def dense() -> Iterator[Figure]:
    for hidden in ((16,), (33, 17), (100, 100), defaults.HIDDEN, (48, 900)):
        (timings,) = race({"dense": compact(common.fitted(hidden=hidden).network)}).values()
        yield from _dense_figures(common.joined(hidden), timings)
        if hidden == defaults.HIDDEN:
            ratio = theirs(timings, "raw", "float32") / ours(timings, "float32").raw
            yield at_least(f"{common.joined(hidden)}, dense float32, whole call", ratio, 2)


def _from_c(run: Inference) -> common.Burst:
    """Time a batch, over which the library loops its one-window function as a C caller would."""
    some = timed_windows()[::4]
    loop = one_by_one(lambda _: run(some), some)
    return lambda: loop() / len(some)


def _in_batches(run: Inference, size: int, windows: Floats) -> Floats:
    return np.vstack([run(windows[i : i + size]) for i in range(0, len(windows), size)])


def default_build() -> Iterator[Figure]:
    many = np.resize(common.data().test.windows[:], (100_000, *timed_windows().shape[1:]))
    for hidden in (defaults.HIDDEN, *UNTUNED):
        name, full = f"default build of {common.joined(hidden)}", common.fitted("default", hidden)
        small = shrink(full).network
        bundle = common.bundled(small, default_targets())
        model = Predictor(bundle, OURS)
        (timings,) = race({name: small}).values()
        ratio = theirs(timings, "raw") / ours(timings, model.precision).raw
        yield at_least(f"{name}, one window", ratio, 2)
        kb = max(size for file, size in model_sizes(bundle).items() if ".int8." in file) / 1000
        yield Figure(f"{name}, largest int8 file", f"{kb:.1f} kB", "<= 16 kB", kb <= 16)

        bursts = {"native": all_at_once(model.predict, many)}
        for precision in PRECISIONS:
            run = peers.onnx_call(bundle.read(backends.artifact("onnx", precision)))
            for size in (64, 1024, len(many)):
                batched = partial(_in_batches, run, size)
                bursts[f"ONNX Runtime {precision}, {size} at a time"] = all_at_once(batched, many)
        times = interleaved(bursts, rounds=5)
        show(["100,000 windows", "ms"], ([how, f"{us * 100:.1f}"] for how, us in times.items()))
        mine = times.pop("native")
        yield at_least(f"{name}, 100,000 windows", min(times.values()) / mine, 2)

        if hidden == defaults.HIDDEN:
            bursts = {"from C": _from_c(model.predict)}
            unpruned = peers.set_ups(compact(full.network), common.calibration())
            for (runtime, precision, set_up), call in unpruned.items():
                if (runtime, precision) == ("ONNX Runtime", "float32"):
                    bursts[f"ONNX Runtime, unpruned, {set_up}"] = one_by_one(call, timed_windows())
            times = interleaved(bursts)
            show(["one window", "us"], ([how, f"{us:.3f}"] for how, us in times.items()))
            mine = times.pop("from C")
            yield at_least(f"{name}, from C", min(times.values()) / mine, 20)


def _load_copy(bundle: Bundle, backend: str, precision: str, copy: int) -> Inference:
    """Load an artifact anew. A library gets spare bytes, as the same content loads only once."""
    model = bundle.read(backends.artifact(backend, precision))
    spare = bytes(copy) if backend == OURS else b""
    return backends.get(backend).load(model + spare, bundle.manifest)


def never_worse() -> Iterator[Figure]:
    """Compare each pruned artifact's size and time with the dense one's, format by format."""
    for recipe, hidden in (("default", defaults.HIDDEN), ("paper", (512, 256, 128))):
        full = common.fitted(recipe, hidden)
        bundles = dict.fromkeys(["dense", _CONTROL], common.bundled(full.network))
        for pruner in pruners.PRUNERS:
            for level in (0.5, 0.8, 0.95):
                pruned = shrink(full, pruner, Budget(level)).network
                bundles[f"{pruner} {level:.0%}"] = common.bundled(pruned)
        formats = [(b, p) for b in (OURS, "onnx", "tflite") for p in PRECISIONS]
        keys = [(title, *kind) for title in bundles for kind in formats]
        size = {(t, b, p): len(bundles[t].read(backends.artifact(b, p))) for t, b, p in keys}
        # A copy's place in memory can cost it half as much again, so take the best of three.
        bursts = {
            (t, b, p, copy): one_by_one(_load_copy(bundles[t], b, p, copy), timed_windows())
            for t, b, p in keys
            for copy in range(3)
        }
        copies = interleaved(bursts, rounds=15)
        time = {key: min(copies[*key, copy] for copy in range(3)) for key in keys}
        for what, values in (("size", size), ("time", time)):
            shares = {
                title: [values[title, *kind] / values["dense", *kind] for kind in formats]
                for title in list(bundles)[1:]
            }
            name = f"{common.joined(hidden)} {recipe}, {what} over dense"
            rows = ([title, *(f"{x:.2f}" for x in found)] for title, found in shares.items())
            show([name, *map(" ".join, formats)], rows)
            del shares[_CONTROL]
            worst = max(map(max, shares.values()))
            yield Figure(f"{name}, worst", f"{worst:.3f}", "<= 1", worst <= 1)
