"""Detectors choose from these statistics, which form one Summarise layer over the raw window."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...edge import Floats, Framing, InputError, Ints, Windows
from ...edge.network import Scale
from ...edge.summary import STATISTICS, Squash, Summarise
from ..logs import columns

SPANS = (3, 5, 10, 20)  # seconds
LEANING = {"below": "leaning forward", "within": "upright", "above": "leaning back"}
_BODY = ("head", "skull", "neck", "shoulder", "spine", "torso", "chest")
_AXIS = re.compile(r"(.+?)[\s_.:\[-]*([xyz])\]?", re.IGNORECASE)

Channel = tuple[str, str]  # a modality, and "spatial", "temporal" or "values"


@dataclass(frozen=True)
class Statistic:
    name: str
    channel: Channel
    columns: tuple[int, ...]  # one feature, or the three of a joint
    lag: int
    ticks: int
    statistic: str
    origin: float = 0.0


@dataclass(frozen=True, eq=False)
class Features:
    statistics: tuple[Statistic, ...]
    layer: Summarise

    @classmethod
    def of(cls, statistics: Sequence[Statistic], features: int) -> Features:
        rows = [
            ((*s.columns, -1, -1)[:3], s.lag, s.ticks, STATISTICS.index(s.statistic), s.origin, 0)
            for s in statistics
        ]
        return cls(tuple(statistics), Summarise(features, *map(np.array, zip(*rows, strict=True))))

    @property
    def leaning(self) -> Ints:
        """Return the indices of the statistics that depend on how the training players sit."""
        spatial = [s.channel[1] == "spatial" and s.statistic in LEANING for s in self.statistics]
        return np.flatnonzero(spatial)

    def take(self, which: Ints) -> Features:
        return Features(tuple(self.statistics[index] for index in which), self.layer.take(which))

    def extended(self, more: Sequence[Statistic]) -> Features:
        both = Features.of([*self.statistics, *more], self.layer.features)
        origins = np.append(self.layer.origins, [statistic.origin for statistic in more])
        margins = np.pad(self.layer.margins, (0, len(more)))
        return replace(both, layer=replace(both.layer, origins=origins, margins=margins))

    def fitted(self, training: Windows) -> Features:
        """Fit what counts as leaning: a depth one standard deviation from the training median."""
        if not len(rows := self.leaning):
            return self
        depths = training.trimmed().ticks[:, self.layer.columns[rows, 0]].astype(np.float64)
        origins, margins = self.layer.origins.copy(), self.layer.margins.copy()
        # On a coarse grid, every runtime's subtraction falls on the same side of the margin.
        grid = 2.0 ** np.floor(np.log2(np.maximum(depths.std(axis=0), 1e-30)) - 8)
        origins[rows] = np.round(np.median(depths, axis=0) / grid) * grid
        margins[rows] = np.round(depths.std(axis=0) / grid) * grid
        return replace(self, layer=replace(self.layer, origins=origins, margins=margins))

    def __call__(self, windows: Windows) -> Floats:
        """Return the statistics of each window, [n, statistics]."""
        return np.concatenate([self.layer(b.reshape(len(b), -1)) for b in windows.batches()])


def joints_of(features: Sequence[str], patterns: Sequence[str] = ()) -> dict[str, tuple[int, ...]]:
    """Find each joint's x, y and z columns. With no patterns, take the upper body's joints."""
    axes: dict[str, dict[str, int]] = {}
    for index, name in enumerate(features):
        if match := _AXIS.fullmatch(name):
            axes.setdefault(match[1], {})[match[2].lower()] = index
    whole = {name: tuple(map(own.__getitem__, "xyz")) for name, own in axes.items() if len(own) > 2}
    for pattern in patterns:
        if not any(columns.matches(name, [pattern]) for name in whole):
            raise InputError(
                f"--joints {pattern!r} matches no joint; a joint is three columns such as "
                f"head_x, head_y and head_z, and the logs have {sorted(whole) or 'none'}"
            )
    patterns = patterns or [f"*{part}*" for part in _BODY]
    return {name: own for name, own in whole.items() if columns.matches(name, patterns)}


def feature_bank(framing: Framing, joints: Sequence[str] = ()) -> Features:
    """List every statistic of every feature, in an order that doesn't depend on the columns'."""
    found: list[Statistic] = []
    named = joints_of(framing.features, joints)
    for joint, axes in named.items():
        found += _posture(framing, joint, axes)
    for index in set(range(len(framing.features))).difference(*named.values()):
        found += _values(framing, index)
    return Features.of(sorted(found, key=lambda s: columns.key(s.name)), len(framing.features))


def _over_spans(framing: Framing, signal: Statistic, names: dict[str, str]) -> Iterator[Statistic]:
    """Yield each of these statistics of a signal, over each span."""
    spans = {max(1, round(seconds / framing.tick_seconds)) for seconds in SPANS}
    for span in {min(span, framing.window_ticks) for span in spans} | {framing.window_ticks}:
        ticks, over = span - signal.lag, f"{span * framing.tick_seconds:g} s"
        for statistic, title in names.items() if ticks else ():
            name = f"{signal.name}: {title}, {over}"
            yield replace(signal, name=name, ticks=ticks, statistic=statistic)


def _same(*statistics: str) -> dict[str, str]:
    return {name: name for name in statistics}


def _posture(framing: Framing, joint: str, axes: tuple[int, ...]) -> Iterator[Statistic]:
    modality, usual = framing.modalities[axes[0]], np.take(framing.medians, axes)
    spatial, temporal = (modality, "spatial"), (modality, "temporal")
    length = float(np.linalg.norm(usual))
    distance = Statistic(f"{joint} distance", spatial, axes, 0, 1, "mean", length)
    x, y, z = (
        Statistic(f"{joint} {axis}", spatial, (column,), 0, 1, "mean", median)
        for axis, column, median in zip("xyz", axes, usual, strict=True)
    )
    yield from (replace(signal, name=f"{signal.name}: now") for signal in (distance, z))
    yield from _over_spans(framing, distance, _same("min", "max", "median", "variance"))
    yield from _over_spans(framing, replace(z, name=joint), LEANING)
    for signal in (distance, x, y, z):
        yield from _over_spans(framing, signal, {"change": "net change"})
        name = f"{joint} speed" if signal is distance else f"{signal.name} velocity"
        velocity = replace(signal, name=name, channel=temporal, lag=1, origin=0.0)
        yield from _over_spans(framing, velocity, _same("mean", "median", "max", "variance"))


def _values(framing: Framing, index: int) -> Iterator[Statistic]:
    name, channel = framing.features[index], (framing.modalities[index], "values")
    level = Statistic(name, channel, (index,), 0, 1, "mean", framing.medians[index])
    if name in framing.events:
        yield from _over_spans(framing, level, {"sum": "count"} | _same("std", "max", "slope"))
        return
    yield replace(level, name=f"{name}: now")
    yield from _over_spans(framing, level, _same("mean", "std", "min", "max", "slope"))
    steps = {"std": "jitter", "max": "largest rise", "min": "largest fall", "above": "share rising"}
    yield from _over_spans(framing, replace(level, lag=1, origin=0.0), steps)


@dataclass(frozen=True, eq=False)
class Scaling:
    """A Scaling maps training rows to -1..1. It squashes first, as variances have long tails."""

    squash: Squash
    scale: Scale

    @classmethod
    def fit(cls, x: Floats) -> Scaling:
        centre = np.median(x, axis=0)
        apart = np.abs(x - centre)
        spread = np.maximum(np.quantile(apart, 0.75, axis=0), 0.1 * apart.mean(axis=0))
        squash = Squash(centre, np.where(spread > 1e-20, spread, 1))
        low, high = squash(np.stack([x.min(axis=0), x.max(axis=0)]))
        return cls(squash, Scale(low, 1 / np.where(high - low > 1e-6, high - low, 1)))

    def take(self, which: Ints) -> Scaling:
        scale = Scale(self.scale.low[which], self.scale.gain[which])
        return Scaling(self.squash.take(which), scale)

    def __call__(self, x: Floats) -> Floats:
        return 2 * self.scale(self.squash(x)) - 1
