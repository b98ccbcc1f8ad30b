"""The benchmarks share these data, networks and timers."""

import functools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, cycle, islice
from typing import Any, TypeVar

import numpy as np

from ...edge import Bundle, Floats, Network
from ...edge.inputs import Inference
from ...export.bundle import make_bundle
from ...export.c.libraries import host_targets
from ...pipeline.config import Config
from ...pipeline.reading import trace_data
from ...train import defaults
from ...train.data.dataset import TraceData
from ...train.estimator import Fitted
from ...train.traces.estimator import TraceEstimator
from ..sweep.page import Mean
from ..text import as_text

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
def data(seed: int = 0, name: str = DATA_SET) -> TraceData:
    return trace_data(Config(logs=(name,), seed=seed))


def fitted(
    recipe: str = "default", hidden: tuple[int, ...] = defaults.HIDDEN, seed: int = 0
) -> Fitted:
    """Train on DATA_SET. Only the network is cached, because its statistics are large."""
    return TraceEstimator(seed=seed).restore(data(seed), _trained(recipe, hidden, seed))


@functools.cache
def _trained(recipe: str, hidden: tuple[int, ...], seed: int) -> Network:
    return TraceEstimator(recipe, hidden, seed).fit(data(seed)).network


@functools.cache
def calibration() -> Floats:
    return fitted().calibration.windows[:]


@functools.cache
def timed_windows() -> Floats:
    """Return unseen players' windows, because some kernels' time depends on the values."""
    return data().test.at_most(256).windows[:]


def bundled(network: Network, targets: Sequence[str] | None = None) -> Bundle:
    targets = targets or host_targets()
    return make_bundle(network, data().manifest, calibration(), data().validation, targets)


def held_out(model: Fitted, network: Network | None = None) -> float:
    """Return the test players' CCC or AUC, of the dense network unless another is given."""
    test = model.data.parts["test"]
    predict = functools.partial(network or model.network, dtype=np.float32)
    return model.data.manifest.metric.score(test.predict_with(predict), test.labels)


def one_by_one(run: Inference, windows: Floats) -> Burst:
    """Make a burst of about 3 ms of single calls, after a few that bring the weights into cache."""
    singles = [window[None].copy() for window in windows[:: max(1, len(windows) // 64)]]

    def burst(calls: Sequence[Floats]) -> float:
        for window in singles[:3]:
            run(window)
        start = time.perf_counter()
        for window in calls:
            run(window)
        return (time.perf_counter() - start) * 1e6 / len(calls)

    length = max(8, int(3000 / burst(singles[:8])))
    return functools.partial(burst, list(islice(cycle(singles), length)))


def all_at_once(run: Inference, windows: Floats) -> Burst:
    def burst() -> float:
        start = time.perf_counter()
        run(windows)
        return (time.perf_counter() - start) * 1e6 / len(windows)

    return burst


def pushing(push: Callable[[Any, float], object], frames: Sequence[object], rate: int) -> Burst:
    """Make a burst that pushes these frames, on a game clock of `rate` frames a second."""
    starts = count(0, len(frames))

    def burst() -> float:
        timed = [(frame, number / rate) for number, frame in enumerate(frames, next(starts))]
        start = time.perf_counter()
        for frame, t in timed:
            push(frame, t)
        return (time.perf_counter() - start) * 1e6 / len(frames)

    return burst


def interleaved(bursts: Mapping[Key, Burst], rounds: int = 21) -> dict[Key, float]:
    """Return each burst's median time. They take turns, so that noise falls on all alike."""
    times = [[burst() for burst in bursts.values()] for _ in range(rounds)]
    return dict(zip(bursts, np.median(times, axis=0).tolist(), strict=True))
