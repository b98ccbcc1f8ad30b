"""The papers use these statistics of the session so far. They can tell the time, so none ships."""

import numpy as np

from ...edge import Floats
from .data import StateData
from .features import LEANING, Channel, Features

_STATISTICS = ("min", "max", "median", "var")
_POINTS = 512  # of a session; more would move a median or a variance little


def statistics(data: StateData, features: Features) -> tuple[list[str], list[Channel], Floats]:
    """Return the statistics' names, channels, and values at each development observation."""
    samples, layer = data.development, features.layer
    levels = [s for s in features.statistics if s.name.endswith(": now")]
    leaning = [r for r in features.leaning if layer.ticks[r] == data.framing.window_ticks]
    ticks = samples.windows.ticks.astype(np.float64)
    signals = np.zeros((len(ticks), len(levels) + len(leaning)))
    for column, level in enumerate(levels):
        axes = ticks[:, level.columns]
        signals[:, column] = np.linalg.norm(axes, axis=1) if len(level.columns) > 1 else axes[:, 0]
    for column, row in enumerate(leaning, len(levels)):
        depth = ticks[:, layer.columns[row, 0]] - layer.origins[row]
        side = 1 + np.sign(depth) * (np.abs(depth) > layer.margins[row])
        signals[:, column] = side == list(LEANING).index(features.statistics[row].statistic)

    rows = []
    for start, end in zip(data.starts[samples.sessions], samples.windows.ends, strict=True):
        past = signals[start : end + 1][:: -(1 + (end - start) // _POINTS)]
        of_levels = [getattr(np, name)(past[:, : len(levels)], 0) for name in _STATISTICS]
        rows.append(np.concatenate([*of_levels, past[:, len(levels) :].mean(axis=0)]))
    shares = [features.statistics[row] for row in leaning]
    names = [f"{s.name.removesuffix('now')}{name}" for name in _STATISTICS for s in levels]
    names += [s.name.rpartition(",")[0] for s in shares]
    channels = [s.channel for s in levels * len(_STATISTICS) + shares]
    return [f"{name}, session so far" for name in names], channels, np.array(rows, np.float32)
