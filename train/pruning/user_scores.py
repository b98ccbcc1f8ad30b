"""Users register their own score functions here, as pruners. Importing this needs no torch."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from ...edge import InputError, Network, Samples
from ..defaults import PRUNERS
from .masks import CUTS

ScoreFunction = Callable[[Network, Samples], Sequence[ArrayLike]]
_TAKEN = (*PRUNERS, "clock", "ridge", "boosting", "scratch")  # a sweep's table has these too


@dataclass(frozen=True)
class UserScore:
    score: ScoreFunction
    removes: str


REGISTERED: dict[str, UserScore] = {}


def register_score(name: str, score: ScoreFunction, removes: str = "connections") -> None:
    """Make `name` a pruner, which removes what `score` rates lowest.

    `score(network, samples)` is given the validation players, and returns an array for each of
    `network.dense`, shaped like its weights. `removes` is "connections" (by one threshold),
    "connections-by-layer", or "neurons" (by the sum of their incoming scores).
    """
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name) or name in _TAKEN:
        raise InputError(
            f"{name!r} can't name a score; use small letters, digits, - and _, and none of "
            + ", ".join(_TAKEN)
        )
    if removes not in CUTS:
        raise InputError(f"a score removes one of {', '.join(CUTS)}, not {removes!r}")
    REGISTERED[name] = UserScore(score, removes)


def check_pruner(name: str) -> None:
    if name not in (known := (*PRUNERS, *REGISTERED)):
        raise InputError(f"--pruner takes one of {', '.join(known)}, not {name!r}")
