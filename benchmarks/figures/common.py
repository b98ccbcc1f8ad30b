"""The data, the networks and the stopwatch that the benchmarks share."""

import functools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import TypeVar

import numpy as np

from ...edge import Bundle, Manifest, Network
from ...edge.arrays import Floats
from ...edge.backends import Run
from ...edge.compact import compact, rest_at_zero
from ...edge.metrics import ccc
from ...export.bundle import make_bundle
from ...export.c.libraries import host_targets
from ...export.quantise import quantise
from ...train import defaults
from ...train.data.windows import Data, prepare
from ...train.logs import datasets
from ...train.logs.columns import LogOptions
from ...train.logs.reader import Log, read_log
from ...train.pruning import pruners
from ...train.pruning.search import Budget, choose
from ...train.traces import recipes
from ..report.tables import as_text
from ..sweep.page import Mean

DATA_SET = "again-solid"
SEEDS = range(15)

Key = TypeVar("Key")
Burst = Callable[[], float]  # runs for a moment, and returns microseconds for each window


@dataclass(frozen=True)
class Figure:
    name: str
    measured: str
    target: str
    met: bool


def at_least(name: str, ratio: float, target: float) -> Figure:
    return Figure(name, f"{ratio:.2f}x", f">= {target:g}x", ratio >= target)


def show(header: list[str], rows: Iterable[list[str]]) -> None:
    print(as_text([header, *rows]), end="\n\n", flush=True)


def show_means(title: str, by_seed: Mapping[str, Sequence[float]]) -> dict[str, float]:
    means = {name: Mean.of(found) for name, found in by_seed.items()}
    show([title, "mean, 95% interval"], ([name, f"{mean:.4f}"] for name, mean in means.items()))
    return {name: mean.value for name, mean in means.items()}


def joined(hidden: Sequence[int]) -> str:
    return "-".join(map(str, hidden))


@functools.cache
def _log(name: str) -> Log:
    with datasets.locate([name]) as paths:
        return read_log(paths, datasets.with_defaults([name], LogOptions()))


_split = functools.cache(lambda seed, name: prepare(_log(name), seed))
_trained = functools.cache(
    lambda recipe, hidden, seed, name: recipes.train(data(seed, name), recipe, hidden, seed)
)


def data(seed: int = 0, name: str = DATA_SET) -> Data:
    return _split(seed, name)


def calibration(seed: int = 0) -> Floats:
    return data(seed).train.at_most(defaults.CALIBRATION_WINDOWS).windows[:]


@functools.cache
def timed_windows() -> Floats:
    """Unseen players' windows: some kernels' time depends on the values."""
    return data().test.at_most(256).windows[:]


def trained(recipe: str, hidden: tuple[int, ...], seed: int = 0, name: str = DATA_SET) -> Network:
    return _trained(recipe, hidden, seed, name)


def pruned(dense: Network, pruner: str, sparsity: float, seed: int = 0) -> Network:
    return pruners.prepare(pruner, dense, data(seed), seed)(sparsity)


def chosen(dense: Network, seed: int = 0, name: str = DATA_SET) -> Network:
    """What `build` ships when it is given no pruning option."""
    cut = pruners.prepare(defaults.PRUNER, dense, split := data(seed, name), seed)
    return choose(dense, lambda level: compact(cut(level)), split.validation, Budget())[0]


def as_int8(network: Network, seed: int = 0) -> Network:
    return quantise(rest_at_zero(compact(network), calibration(seed)), calibration(seed))


def manifest() -> Manifest:
    return Manifest(data().framing, (data().output,), {}, simulated=False)


def bundled(network: Network, targets: Sequence[str] | None = None) -> Bundle:
    targets = targets or host_targets()
    return make_bundle(network, manifest(), calibration(), data().validation, targets)


def held_out_ccc(network: Network, seed: int = 0, name: str = DATA_SET) -> float:
    test = data(seed, name).test
    return ccc(test.through(lambda windows: network(windows, np.float32)), test.labels)


def one_by_one(run: Run, windows: Floats) -> Burst:
    """About three milliseconds of calls, after a few that bring the weights into the cache."""
    singles = [window[None].copy() for window in windows[:: max(1, len(windows) // 64)]]

    def burst(calls: Sequence[Floats]) -> float:
        for window in singles[:3]:
            run(window)
        start = time.perf_counter()
        for window in calls:
            run(window)
        return (time.perf_counter() - start) * 1e6 / len(calls)

    count = max(8, int(3000 / burst(singles[:8])))
    return functools.partial(burst, list(islice(cycle(singles), count)))


def all_at_once(run: Run, windows: Floats) -> Burst:
    def burst() -> float:
        start = time.perf_counter()
        run(windows)
        return (time.perf_counter() - start) * 1e6 / len(windows)

    return burst


def interleaved(bursts: Mapping[Key, Burst], rounds: int = 21) -> dict[Key, float]:
    """Each one's median. They take turns, so that a noisy moment falls on all alike."""
    times = [[burst() for burst in bursts.values()] for _ in range(rounds)]
    return dict(zip(bursts, np.median(times, axis=0).tolist(), strict=True))
