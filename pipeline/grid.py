"""The options of `sweep`. Most are those of `build`, and some of those take several values."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ..edge import InputError
from ..train import defaults
from .config import Config, as_toml, flag, read_toml

SEEDS = 5
MAX_MODELS = 100_000  # of one data set
PAPER_GAMES = ("Solid", "Shootout", "Endless")

# The options that take several values, and what they are when no protocol is named.
AXES: dict[str, tuple[Any, ...]] = {
    "game": (),
    "recipe": ("default",),
    "hidden": (defaults.HIDDEN,),
    "pruner": defaults.PRUNERS[1:],
    "sparsity": (0.0, 0.5, 0.8, 0.9, 0.95, 0.99),
    "variance_weight": (defaults.VARIANCE_WEIGHT,),
    "score_form": (defaults.SCORE_FORM,),
}
PROTOCOLS: dict[str, dict[str, Any]] = {
    "paper": {
        "recipe": "paper",
        "hidden": [defaults.HIDDEN, defaults.DEEP],
        "pruner": "cp-g,cp-l,np-in,cp-vr",
        "sparsity": [tenths / 10 for tenths in range(9)],
        "variance_weight": 1,
        "score_form": "squares",
        "seeds": 15,
    },
}
PRIVILEGED = "privileged"  # another kind of study, whose options `experiment` reads
PROTOCOL_NAMES = (*PROTOCOLS, PRIVILEGED)
TEACHING = ("privileged", "alpha", "frames_per_window", *Config().of_step("video"), "max_epochs")
_OWN = {"protocol": None, "seeds": SEEDS, "bench": False, "each": False, "scores": ()}
SHARED = [f.name for f in fields(Config) if f.metadata["step"] == "log" and f.name not in AXES]
SHARED += ["seed", "window", "label_delay"]
NAMES = ("logs", *AXES, *SHARED, *_OWN)


@dataclass(frozen=True)
class Options:
    config: Config  # what all the models share
    axes: dict[str, tuple[Any, ...]]
    protocol: str | None
    seeds: int
    bench: bool
    each: bool  # each LOG is a data set of its own
    scores: tuple[str, ...]  # Python files that register scores

    @classmethod
    def of(cls, **given: Any) -> Options:
        """A protocol supplies whatever isn't given."""
        given = {name: value for name, value in given.items() if value is not None}
        for name in given.keys() & TEACHING:
            raise InputError(f"{flag(name)} is for --protocol {PRIVILEGED}; add that, or drop it")
        for name in given.keys() - NAMES:
            raise InputError(
                f"{flag(name)} is not an option of sweep; see `affectedge sweep --help`"
            )
        if (protocol := str(given.get("protocol", "")).lower()) and protocol not in PROTOCOLS:
            raise InputError(
                f"--protocol takes one of {', '.join(PROTOCOL_NAMES)}, not {protocol!r}"
            )
        given = _OWN | AXES | PROTOCOLS.get(protocol, {}) | given
        axes = {name: values_of(name, given[name]) for name in AXES}
        seeds = count_of("seeds", given["seeds"])
        check_count(seeds * math.prod(len(values) or 1 for values in axes.values()))
        config = Config(**{name: given[name] for name in ("logs", *SHARED) if name in given})
        scores = tuple(map(str, _listed(given["scores"])))
        flags = bool(given["bench"]), bool(given["each"])
        return cls(config, axes, protocol or None, seeds, *flags, scores)

    def to_toml(self) -> bytes:
        config = self.config.anchored()
        given = {name: getattr(config, name) for name in ("logs", *SHARED)} | self.axes
        given |= {name: getattr(self, name) for name in _OWN}
        given["scores"] = [str(Path(file).absolute()) for file in self.scores]
        return as_toml(given)


def check_count(models: int) -> None:
    if models > MAX_MODELS:
        raise InputError(
            f"the grid has {models:,} models and the limit is {MAX_MODELS:,}; split it up"
        )


def count_of(name: str, given: Any) -> int:
    if not str(given).isdecimal() or not int(given):
        raise InputError(f"{flag(name)} takes a whole number from 1 up, not {given!r}")
    return int(given)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def values_of(name: str, given: Any) -> tuple[Any, ...]:
    """Each is checked as `build` would. In `hidden`, commas part layers and not networks."""
    values = _listed(given.tolist() if hasattr(given, "tolist") else given)
    if name == "hidden":
        values = [values] if all(isinstance(value, int) for value in values) else values
    else:
        values = [part.strip() for value in values for part in str(value).split(",")]
    parsed = [getattr(Config(**{name: value}), name) for value in values if value != ""]
    if not parsed and name != "game":
        raise InputError(f"{flag(name)} needs at least one value")
    return tuple(dict.fromkeys(parsed))


def read_options(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A sweep's options from a TOML file. Its paths are relative to the file."""
    given, folder = read_toml(path), Path(path).parent
    paths = Config(logs=given.get("logs", ()), video=given.get("video")).anchored(folder)
    scores = [folder / file for file in _listed(given.get("scores", []))]
    return given | {"logs": paths.logs, "video": paths.video, "scores": scores or None}
