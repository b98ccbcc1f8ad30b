"""Runs a bundle over logs, as if the game had pushed their rows."""

from __future__ import annotations

import csv
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np

from ..benchmarks.tables import as_cell
from ..edge import InputError, Predictor
from ..edge.arrays import Floats
from ..edge.errors import require
from ..edge.framing import frame_session
from ..train import datasets
from .config import Config

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Trace:
    """One session's predictions."""

    player: str
    session: str
    seconds: Floats  # [n], from the session's first row to the start of the window's last tick
    scores: Floats  # [n, outputs]


def predict(
    model: Predictor, logs: Sequence[str | os.PathLike[str]], **options: Any
) -> list[Trace]:
    """Predict every full window of `logs`. They are read as `build` did, but for `options`."""
    require("logs")
    from ..train.logs import read_log

    framing = model.manifest.framing
    config = Config(logs=logs, **{**model.manifest.log_options, **options})  # type: ignore[arg-type]
    if set(config.events) != set(model.manifest.log_options["events"]):
        raise InputError("a model's events are fixed when it is built; drop --events")
    groups: dict[str, list[str]] = {}
    for modality, name in zip(framing.modalities, framing.features, strict=False):
        groups.setdefault(modality, []).append(name)
    with datasets.locate(config.logs) as paths:
        source = read_log(
            paths, config.log_options, framing.features, False, modalities=list(groups.values())
        )
    traces = []
    for session in source.sessions:
        windows, numbers = frame_session(framing, session.times, session.rows)
        if len(windows):
            scores = np.concatenate([model.predict(batch) for batch in windows.batches()])
            traces.append(
                Trace(session.player, session.name, numbers * framing.tick_seconds, scores)
            )
    if short := len(source.sessions) - len(traces):
        seconds = framing.window_ticks * framing.tick_seconds
        if not traces:
            raise InputError(f"no session fills a window of {seconds:g} s; check --time and --rate")
        log.warning("%d session(s) never fill a window of %g s, and have no rows", short, seconds)
    return traces


def write_csv(traces: Sequence[Trace], outputs: Sequence[str], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["player", "session", "time", *map(as_cell, outputs)])
    for trace in traces:
        player, session = as_cell(trace.player), as_cell(trace.session)
        scores = trace.scores.astype(np.float64).round(7).T.tolist()
        rows = zip(trace.seconds.tolist(), *scores, strict=True)
        writer.writerows((player, session, *row) for row in rows)
