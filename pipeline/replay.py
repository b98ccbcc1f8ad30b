"""The `predict` command runs a bundle over logs, as if the game had pushed their rows."""

import csv
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TextIO

import numpy as np

from ..benchmarks.text import as_cell
from ..edge import Floats, InputError, Ints, Predictor, Windows
from ..edge.errors import require
from ..edge.framing import frame_session
from ..train.logs import datasets
from .config import Config

log = logging.getLogger(__name__)

Framed = tuple[tuple[str, str], Windows, Ints]  # player and session; windows; the tick of each
_LONGEST_VIDEO = 24 * 3600.0  # seconds


@dataclass(frozen=True, eq=False)
class Trace:
    """A Trace holds the predictions for one session."""

    player: str
    session: str
    seconds: Floats  # [n], from the session's first row to the start of the window's last tick
    scores: Floats  # [n, outputs]


def predict(
    model: Predictor, logs: Sequence[str | os.PathLike[str]], **options: Any
) -> list[Trace]:
    """Predict every full window of `logs`. They are read as `build` did, but for `options`.

    A model of pixels takes videos in place of logs, or logs with the option `video`.
    """
    require("logs")
    framing = model.manifest.framing
    config = Config(logs=logs, **{**model.manifest.log_options, **options})  # type: ignore[arg-type]
    if set(config.events) != set(model.manifest.log_options["events"]):
        raise InputError("a model's events are fixed when it is built; drop --events")
    traces, short = [], 0
    read_windows = _from_videos if model.manifest.screen else _from_logs
    for ids, windows, numbers in read_windows(model, config):
        if len(windows):
            scores = np.concatenate([model.predict(batch) for batch in windows.batches()])
            traces.append(Trace(*ids, numbers * framing.tick_seconds, scores))
        else:
            short += 1
    if short:
        seconds = framing.window_ticks * framing.tick_seconds
        if not traces:
            raise InputError(f"no session fills a window of {seconds:g} s; check --time and --rate")
        log.warning("%d session(s) never fill a window of %g s, and have no rows", short, seconds)
    return traces


def _from_logs(model: Predictor, config: Config) -> Iterator[Framed]:
    from ..train.logs.reader import read_log

    if config.video:
        raise InputError("this model reads columns and not pixels; drop --video")
    framing, groups = model.manifest.framing, dict[str, list[str]]()
    for modality, name in zip(framing.modalities, framing.features, strict=False):
        groups.setdefault(modality, []).append(name)
    modalities = list(groups.values())
    with datasets.locate(config.logs) as paths:
        source = read_log(paths, config.log_options, framing.features, False, modalities=modalities)
    for session in source.sessions:
        yield (session.player, session.name), *frame_session(framing, session.times, session.rows)


def _from_videos(model: Predictor, config: Config) -> Iterator[Framed]:
    require("video")
    from ..train.logs.reader import read_log
    from ..train.pixels import footage, videos
    from . import reading

    if config.video and config.logs:
        # No column is needed, so options that name the lab's columns need match nothing.
        roles = replace(config.log_options, events=(), keep=())
        with datasets.locate(config.logs) as paths:
            sessions = read_log(paths, roles, need_label=False, need_features=False).sessions
        ids = [(session.player, session.name) for session in sessions]
        decoded = videos.recordings(sessions, reading.video_options(config, config.video))
    else:
        files = videos.named([config.video] if config.video else config.logs)
        ids = [(file.stem, "") for file in files]
        with footage.decoding():
            decoded = [footage.decode(file, config.video_offset, _LONGEST_VIDEO) for file in files]
    length, frames = model.window_ticks, model.manifest.screen[0]
    for its, video in zip(ids, decoded, strict=True):
        ends = np.arange(length - 1, video.ticks)
        yield its, footage.Footage([video]).clips(ends, length, frames), ends + video.first


def write_csv(traces: Sequence[Trace], outputs: Sequence[str], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["player", "session", "time", *map(as_cell, outputs)])
    for trace in traces:
        player, session = as_cell(trace.player), as_cell(trace.session)
        scores = trace.scores.astype(np.float64).round(7).T.tolist()
        rows = zip(trace.seconds.tolist(), *scores, strict=True)
        writer.writerows((player, session, *row) for row in rows)
