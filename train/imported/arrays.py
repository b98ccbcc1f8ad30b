"""This module checks a user's own arrays, and splits them by group into TraceData."""

import logging
import os
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...edge import Floats, Framing, InputError, Network, Samples, Windows
from ..data.dataset import TraceData
from ..data.splits import split_players
from ..logs.limits import MAX_INPUTS

log = logging.getLogger(__name__)

MIN_GROUPS = 3


def read_npz(path: str | os.PathLike[str]) -> tuple[Any, Any, Any]:
    """Return the file's arrays `x`, `y` if there is one, and `groups`."""
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {name.lower(): file[name] for name in file.files}
        return arrays["x"], arrays.get("y"), arrays["groups"]
    except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} could not be read ({error!r}); save it with "
            "numpy.savez(file, x=..., y=..., groups=...), with numbers or plain strings in each"
        ) from error


def numbers(given: Any, name: str) -> Floats:
    try:
        with np.errstate(over="ignore"):
            array = np.array(given.tolist() if hasattr(given, "detach") else given, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers ({error})") from error
    if not np.isfinite(array).all():
        raise InputError(f"{name} has values that are not finite; fill them, or drop those rows")
    return array


def inputs(given: Any) -> Floats:
    x = numbers(given, "the data")
    if x.ndim not in (2, 3) or not x.size or x[0].size > MAX_INPUTS:
        raise InputError(
            f"the data has the shape {x.shape}; give [rows, features] or [rows, ticks, features], "
            f"with at most {MAX_INPUTS:,} values in a row"
        )
    return x


def labels(given: Any, network: Network, x: Floats) -> Floats:
    """Return [n, outputs]. If none are given, the network's own predictions stand in for them."""
    if given is None:
        log.info("there are no labels, so each CCC is with the model's own predictions")
        batches = np.array_split(x, 1 + x.size // 2**20)
        return np.concatenate([network(rows, np.float32) for rows in batches])
    if (y := numbers(given, "the labels")).size != len(x) * network.outputs:
        raise InputError(
            f"the labels have the shape {y.shape}, for {len(x):,} rows and {network.outputs} "
            "output(s); give one for each"
        )
    return y.reshape(len(x), -1)


def as_data(
    x: Floats, y: Floats, groups: Any, features: Sequence[str], tick_seconds: float, seed: int
) -> TraceData:
    """Split the rows by group. `x` is as `inputs` gives it, and `y` is [n, outputs]."""
    ids = np.array(groups.tolist() if hasattr(groups, "tolist") else groups).astype(str)
    if ids.size != len(x) or not ids.ndim:
        raise InputError(f"`groups` must name the player of each of the {len(x):,} rows")
    if len(names := np.unique(ids := ids.ravel()).tolist()) < MIN_GROUPS:
        raise InputError(
            f"there are {len(names)} group(s), and repairing, choosing and testing on different "
            f"players takes {MIN_GROUPS}; add players"
        )
    x = x.reshape(len(x), -1, x.shape[-1])
    if not len(features) == len({*features}) == x.shape[2]:
        raise InputError(f"`features` must give a different name to each of {x.shape[2]} columns")

    def samples(chosen: set[str]) -> Samples:
        rows = np.flatnonzero(np.isin(ids, list(chosen)))
        rows = rows[np.argsort(ids[rows], kind="stable")]
        own, firsts, players = np.unique(ids[rows], return_index=True, return_inverse=True)
        places, ticks = np.arange(len(rows)), x.shape[1]
        windows = Windows(x[rows].reshape(-1, x.shape[2]), places * ticks + ticks - 1, ticks)
        labels = y[rows] if y.shape[1] > 1 else y[rows, 0]
        seconds = (places - firsts[players]) * tick_seconds
        return Samples(windows, labels, players, players, seconds, tuple(own.tolist()))

    train, validation, test = map(samples, split_players(names, seed))
    medians = tuple(np.median(train.windows.ticks, axis=0).tolist())
    lows, highs = (tuple(ends.tolist()) for ends in (x.min(axis=(0, 1)), x.max(axis=(0, 1))))
    framing = Framing(tuple(features), medians, (), tick_seconds, x.shape[1], (), lows, highs)
    outputs = [f"output{index}" for index in range(y.shape[1])] if y.shape[1] > 1 else ["output"]
    return TraceData(framing, tuple(outputs), train, validation, test, {}, False)
