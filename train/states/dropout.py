"""This module frames windows as a game would once a sensor has dropped out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ...edge import Floats, Framing, Ints, Samples, Windows


def modality_losses(modalities: Iterable[str]) -> list[tuple[str, ...]]:
    """List the losses that detectors are trained for: any one modality, and all but any one."""
    names = sorted(set(modalities))
    ones = [(name,) for name in names]
    rest = [tuple(other for other in names if other != name) for name in names]
    return list(dict.fromkeys(ones + rest)) if len(names) > 1 else []


def silenced(
    windows: Floats, framing: Framing, lost: Sequence[str], since: Ints | None = None
) -> Floats:
    """Alter windows as if `lost` had sent nothing for the last `since` ticks, [n], or ever.

    As in a stream, a value is held for a window and then becomes the median, and events stop.
    """
    length, gone = framing.window_ticks, np.isin(framing.modalities, lost)
    since = np.full(len(windows), 2 * length) if since is None else since
    age = (since[:, None] + np.arange(1 - length, 1))[:, :, None]
    last = windows[np.arange(len(windows)), np.maximum(length - 1 - since, 0), None]
    filled = np.where((age > length) | framing.is_event, _medians(framing), last)
    return np.where(gone & (age > 0), filled, windows)


def _medians(framing: Framing) -> Floats:
    return np.array(framing.medians, np.float32)


def as_windows(windows: Floats) -> Windows:
    """Wrap [n, ticks, features] as Windows that share no tick."""
    count, length, features = windows.shape
    return Windows(windows.reshape(-1, features), np.arange(1, count + 1) * length - 1, length)


def without_modality(samples: Samples, framing: Framing, modality: str) -> Samples:
    """Return the samples as they would be in a game that never had this modality."""
    gone = np.isin(framing.modalities, [modality])
    ticks = np.where(gone, _medians(framing), samples.windows.ticks)
    return replace(samples, windows=replace(samples.windows, ticks=ticks))
