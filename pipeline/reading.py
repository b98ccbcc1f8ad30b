"""What every task does as it reads its logs."""

import logging
from collections.abc import Mapping, Sequence
from itertools import pairwise

from ..edge import InputError
from ..train import datasets, defaults
from ..train.logs import read_log
from ..train.sessions import Log
from .config import Config

log = logging.getLogger(__name__)


def read_source(config: Config) -> Log:
    with datasets.locate(config.logs) as paths:
        return read_log(paths, config.log_options, observers=config.observers)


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
    log.info("read %s rows of %d features; %s", f"{rows:,}", len(features), players)
    for why in dict.fromkeys(left_out.values()):
        names = ", ".join(repr(name) for name in left_out if left_out[name] == why)
        log.info("  left out %s: %s", names, why)
