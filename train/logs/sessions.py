"""Reading gives these records: each player's sessions, with rows in order of time."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...edge import Floats, InputError


class SeveralGames(InputError):
    """A file holds more games than one, and none was chosen."""

    def __init__(self, file: str, games: Iterable[str]) -> None:
        self.games = list(games)
        super().__init__(f"{file} holds the games {self.games}; choose one with --game")


@dataclass(frozen=True, eq=False)
class Observations:
    """Observations are states that were noted at moments. They are neither held nor scaled."""

    times: Floats  # [n], sorted, in the session's clock
    values: NDArray[np.str_]  # [n, observers], "" where that observer noted none


@dataclass(frozen=True, eq=False)
class Session:
    player: str
    name: str
    times: Floats  # [rows], sorted, in seconds
    rows: Floats  # [rows, features], float32, NaN where missing
    labels: Floats  # [rows], as logged
    observations: Observations | None = None
    fastest: Floats | None = None  # of several streams, the times of the one with the finest step


@dataclass(frozen=True)
class Log:
    sessions: tuple[Session, ...]  # by player, then by name
    features: tuple[str, ...]
    roles: dict[str, str]  # the column that each role was found in
    left_out: dict[str, str]  # every other column, and why it is no feature
    scaled_by_session: bool = False  # AGAIN's clean file: a live game can't supply such values
    events: tuple[str, ...] = ()  # the features whose columns are marked [event]
    streams: tuple[tuple[str, ...], ...] = ()  # the features that come from the same files
    keep: tuple[str, ...] = ()  # patterns of the features to use, whatever they look like


def listed(sessions: Iterable[tuple[str, str]], most: int = 20) -> str:
    """Format players and sessions as a list for a message."""
    names = [repr(f"{player}/{name}" if name else player) for player, name in sessions]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
