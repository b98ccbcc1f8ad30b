"""Measures the figures in docs/results.md, on again-solid. Exits 1 if one misses its target.

Usage: python -m affectedge.benchmarks.headline [accuracy] [paper] [speed] [build]
"""

import functools
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ..edge import Manifest, Network, Predictor
from ..edge.metrics import ccc
from ..export.bundle import make_bundle
from ..export.compact import compact
from ..export.libraries import host_targets
from ..train import baselines, datasets, defaults, pruners, recipes
from ..train.choose import Budget, choose
from ..train.columns import LogOptions
from ..train.data import Data, prepare
from ..train.logs import Log, read_log
from . import peers
from .measure import machine
from .tables import as_text

DATA_SET = "again-solid"
SEEDS = range(15)
DEEP = (768, 512, 384, 192)
_T_95 = 2.145  # Student's t for 15 seeds

Figure = tuple[str, str, str, bool]  # name, measured, target, met


@functools.cache
def _log() -> Log:
    with datasets.locate([DATA_SET]) as paths:
        return read_log(paths, datasets.with_defaults([DATA_SET], LogOptions()))


def _default_build(data: Data, seed: int) -> tuple[Network, Network]:
    dense = recipes.train(data, "default", defaults.HIDDEN, seed)
    cut = pruners.prepare(defaults.PRUNER, dense, data, seed)
    return dense, choose(dense, lambda level: compact(cut(level)), data.validation, Budget())[0]


def _test_ccc(network: Network, data: Data) -> float:
    return ccc(data.test.through(network), data.test.labels)


def _show_means(title: str, values: dict[str, list[float]]) -> dict[str, float]:
    means = {name: float(np.mean(found)) for name, found in values.items()}
    rows = [
        [name, f"{means[name]:.4f}", f"{_T_95 * np.std(found, ddof=1) / len(found) ** 0.5:.4f}"]
        for name, found in values.items()
    ]
    print(as_text([[title, "mean", "+/- (95%)"], *rows]), end="\n\n", flush=True)
    return means


def accuracy() -> Iterator[Figure]:
    found = defaultdict(list)
    for seed in SEEDS:
        data = prepare(_log(), seed)
        dense, pruned = _default_build(data, seed)
        paper = recipes.train(data, "paper", defaults.HIDDEN, seed)
        for name, network in (("default build", pruned), ("dense", dense), ("paper", paper)):
            found[name].append(_test_ccc(network, data))
        for baseline in (baselines.ridge, baselines.clock):
            found[baseline.__name__].append(ccc(baseline(data)(data.test), data.test.labels))
        found["lost to pruning"].append(found["dense"][-1] - found["default build"][-1])
        found["weights removed"].append(1 - pruned.weights / dense.weights)
    mean = _show_means("test CCC, seeds 0-14", found)
    ratio, lost = mean["default build"] / mean["paper"], mean["lost to pruning"]
    least = min(found["weights removed"])
    yield "default build against the paper recipe", f"{ratio:.2f}x", ">= 1.4x", ratio >= 1.4
    yield "weights removed, worst seed", f"{least:.1%}", ">= 95%", least >= 0.95
    yield "CCC lost to pruning", f"{lost:.4f}", "<= 0.01", lost <= 0.01


def paper() -> Iterator[Figure]:
    for hidden in (defaults.HIDDEN, DEEP):
        found = defaultdict(list)
        for seed in SEEDS:
            data = prepare(_log(), seed)
            dense = recipes.train(data, "paper", hidden, seed)
            found["dense"].append(_test_ccc(dense, data))
            for name in pruners.PRUNERS:
                found[name].append(_test_ccc(pruners.prepare(name, dense, data, seed)(0.8), data))
        shape = "-".join(map(str, hidden))
        mean = _show_means(f"paper recipe, {shape}, 80%", found)
        lead = mean["cp-vr"] - max(mean["cp-g"], mean["cp-l"])
        yield f"cp-vr's lead over cp-g and cp-l, {shape}", f"{lead:+.3f}", "> 0", lead > 0


def speed() -> Iterator[Figure]:
    data = prepare(_log(), 0)
    dense, pruned = _default_build(data, 0)
    manifest = Manifest(data.framing, (data.output,), {}, simulated=False)
    windows = data.test.at_most(500).windows[:]
    bursts = {}
    for name, network in (("pruned", pruned), ("dense", compact(dense))):
        native = Predictor(make_bundle(network, manifest, host_targets()), "native").predict
        bursts[name, "native"] = peers.one_by_one(native, windows[::8])
        # For many windows the library loops over its one-window function, so this is a C caller.
        bursts[name, "native, from C"] = peers.all_at_once(native, windows)
        for (runtime, set_up), run in peers.set_ups(network, windows[:1]).items():
            bursts[name, f"{runtime}: {set_up}"] = peers.one_by_one(run, windows[::8])
    times = peers.interleaved(bursts)
    rows = [[f"{name}, {how}", f"{us:.3f}"] for (name, how), us in times.items()]
    print(as_text([[f"one window; pruned is {pruned.shape}", "us"], *rows]), end="\n\n")

    def best(name: str, *runtimes: str) -> float:
        return min(us for (n, how), us in times.items() if n == name and how.startswith(runtimes))

    for name in ("pruned", "dense"):
        ratio = best(name, "ONNX", "LiteRT") / times[name, "native"]
        yield f"native against the faster peer, {name}", f"{ratio:.2f}x", ">= 2x", ratio >= 2
    ratio = best("dense", "ONNX") / times["pruned", "native, from C"]
    yield "pruned from C against ONNX Runtime dense", f"{ratio:.0f}x", ">= 20x", ratio >= 20


def _child(*arguments: str) -> tuple[float, float]:
    """A fresh Python's seconds, and the peak GB of the largest process under it."""
    # A child starts with its parent's peak, so a small process stands in between.
    meter = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); "
        "subprocess.run([sys.executable, *sys.argv[1:]], check=True, capture_output=True); "
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    seconds, kb = subprocess.check_output([sys.executable, "-c", meter, *arguments]).split()
    return float(seconds), int(kb) * 1024 / 1e9


def build() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ZIG_GLOBAL_CACHE_DIR"] = str(Path(scratch) / "zig")  # as on a first build
        run = str(Path(scratch) / "run")
        seconds, memory = _child("-m", "affectedge", "build", DATA_SET, "--out", run)
        del os.environ["ZIG_GLOBAL_CACHE_DIR"]
        yield "whole default build", f"{seconds:.1f} s", "< 30 s", seconds < 30
        yield "its peak memory", f"{memory:.2f} GB", "< 1.5 GB", memory < 1.5
        load = f"from affectedge.edge import Predictor; Predictor.load({run!r})"
        for name, arguments in (
            ("affectedge --help", ("-m", "affectedge", "--help")),
            ("import and load a Predictor", ("-c", load)),
        ):
            seconds = float(np.median([_child(*arguments)[0] for _ in range(9)]))
            yield name, f"{seconds:.2f} s", "< 0.3 s", seconds < 0.3


PARTS: dict[str, Callable[[], Iterator[Figure]]] = {
    part.__name__: part for part in (accuracy, paper, speed, build)
}


def main(names: Sequence[str]) -> int:
    if not PARTS.keys() >= set(names):
        print(__doc__, file=sys.stderr)
        return 2
    print(machine(), end="\n\n")
    figures = [figure for name in names or PARTS for figure in PARTS[name]()]
    rows = [[*texts, "met" if met else "MISSED"] for *texts, met in figures]
    print(as_text([["figure", "measured", "target", ""], *(list(map(str, row)) for row in rows)]))
    return int(not all(figure[3] for figure in figures))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
