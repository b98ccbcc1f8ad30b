"""This module builds a network's front: the layers that select features and scale them."""

from collections.abc import Callable

import numpy as np

from ...edge import Floats, InputError, Network
from ...edge.network import Scale, Select
from ..logs.columns import key
from .dataset import TraceData


def input_scaling(data: TraceData, min_variance: float = 0.0) -> Network:
    """Scale to 0..1 each feature whose variance is then above `min_variance`.

    Features are read in order of name, so the order of a log's columns doesn't change the model.
    """
    names, length = data.framing.features, data.framing.window_ticks
    ticks = data.train.windows.ticks
    low = ticks.min(axis=0).astype(np.float64)
    span = ticks.max(axis=0) - low
    variance = ticks.var(axis=0, dtype=np.float64) / np.maximum(span, 1e-30) ** 2
    by_name = sorted(range(len(names)), key=lambda index: key(names[index]))
    kept = [index for index in by_name if span[index] > 1e-30 and variance[index] > min_variance]
    if not kept:
        raise InputError(
            "no feature varies enough among the training players to learn from; "
            "log values that change during play"
        )
    select = Select((np.arange(length)[:, None] * len(names) + kept).ravel())
    scale = Scale(np.tile(low[kept], length), np.tile(1 / span[kept], length))
    return Network(length, len(names), (select, scale))


def window_means(inputs: Network) -> Callable[[Floats], Floats]:
    """Return a function that averages each scaled feature over the ticks of a window."""
    return lambda w: inputs(w, np.float32).reshape(len(w), inputs.window_ticks, -1).mean(axis=1)
