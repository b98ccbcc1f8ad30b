"""What every task does as it reads its logs."""

import logging
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from ..edge import InputError
from ..train import defaults
from ..train.logs import datasets
from ..train.logs.reader import read_log
from ..train.logs.sessions import Log
from ..train.pixels.videos import VideoOptions
from ..train.privileged.lab import Lab
from .config import Config

log = logging.getLogger(__name__)


def read_source(config: Config) -> Log:
    with datasets.locate(config.logs) as paths:
        options, pixels = config.log_options, bool(config.video)
        return read_log(paths, options, need_features=not pixels, observers=config.observers)


def videos(config: Config) -> VideoOptions | None:
    if not config.video:
        return None
    return VideoOptions(Path(config.video), config.video_offset, config.video_slack, config.game)


def lab(config: Config, source: Log) -> Lab:
    return Lab.of(
        source, config.privileged, config.events, videos(config), config.frames_per_window
    )


def check_size(config: Config, inputs: int, outputs: int = 1) -> None:
    widths = [inputs, *config.hidden, outputs]
    if (weights := sum(a * b for a, b in pairwise(widths))) > defaults.MAX_WEIGHTS:
        raise InputError(
            f"the network would have {weights:,} weights and the limit is "
            f"{defaults.MAX_WEIGHTS:,}; choose a smaller --hidden or --window"
        )


def announce(
    source: Log, features: Sequence[str], players: str, left_out: Mapping[str, str]
) -> None:
    rows = sum(len(session.times) for session in source.sessions)
    what = f"of {len(features)} features" if features else "and their videos"
    log.info("read %s rows %s; %s", f"{rows:,}", what, players)
    for why in dict.fromkeys(left_out.values()):
        names = ", ".join(repr(name) for name in left_out if left_out[name] == why)
        log.info("  left out %s: %s", names, why)
