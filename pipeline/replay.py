"""Runs a bundle over logs, as if the game had pushed their rows."""

from __future__ import annotations

import csv
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np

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
    with datasets.locate(config.logs) as paths:
        source = read_log(paths, config.log_options, framing.features, need_label=False)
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


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return (
        f"'{cell}" if re.match(r"[=+\-@\t\r]", cell) and not re.fullmatch(r"-\d+", cell) else cell
    )


def write_csv(traces: Sequence[Trace], outputs: Sequence[str], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["player", "session", "time", *map(_as_text, outputs)])
    for trace in traces:
        player, session = _as_text(trace.player), _as_text(trace.session)
        scores = trace.scores.astype(np.float64).round(7).T.tolist()
        rows = zip(trace.seconds.tolist(), *scores, strict=True)
        writer.writerows((player, session, *row) for row in rows)
