"""The options of `sweep` are mostly those of `build`, but some of them take several values."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ..edge import InputError
from ..train import defaults
from ..train.privileged import protocol as experiment
from .config import Config, as_toml, flag, read_toml

MAX_MODELS = 100_000  # of one data set
PAPER_GAMES = ("Solid", "Shootout", "Endless")
PRIVILEGED = "privileged"

Axes = dict[str, tuple[Any, ...]]


@dataclass(frozen=True)
class Preset:
    """A Preset lists the options that one kind of sweep takes, with their defaults."""

    axes: Axes  # these take several values, and every combination is run
    settings: dict[str, Any]  # these take one; None stands for the default of `build`
    models: Callable[[Axes], int] = lambda axes: math.prod(len(v) or 1 for v in axes.values())


SHARED = [name for name in Config().of_step("log") if name != "game"] + ["seed", "label_delay"]
TEACHING = ("privileged", "frames_per_window", *Config().of_step("video"))
_EVERY_SWEEP = {**dict.fromkeys(["logs", *SHARED]), "each": False}
SPARSITY = Preset(
    axes={
        "game": (),
        "recipe": ("default",),
        "hidden": (defaults.HIDDEN,),
        "pruner": defaults.PRUNERS[1:],
        "sparsity": (0.0, 0.5, 0.8, 0.9, 0.95, 0.99),
        "variance_weight": (defaults.VARIANCE_WEIGHT,),
        "score_form": (defaults.SCORE_FORM,),
    },
    settings=_EVERY_SWEEP | {"window": None, "seeds": 5, "bench": False, "scores": ()},
)
PROTOCOLS = {
    "paper": Preset(
        axes=SPARSITY.axes
        | {
            "recipe": ("paper",),
            "hidden": (defaults.HIDDEN, defaults.DEEP),
            "pruner": ("cp-g", "cp-l", "np-in", "cp-vr"),
            "sparsity": tuple(tenths / 10 for tenths in range(9)),
            "variance_weight": (1,),
            "score_form": ("squares",),
        },
        settings=SPARSITY.settings | {"seeds": 15},
    ),
    PRIVILEGED: Preset(
        axes={"game": (), "window": experiment.WINDOWS, "alpha": experiment.ALPHAS},
        settings=_EVERY_SWEEP
        | dict.fromkeys(TEACHING)
        | {"label_delay": 0, "seeds": experiment.REPEATS, "max_epochs": experiment.MAX_EPOCHS},
        models=lambda axes: experiment.FOLDS * len(axes["window"]) * (4 + len(axes["alpha"])),
    ),
}
NAMES = {name for p in (SPARSITY, *PROTOCOLS.values()) for name in (*p.axes, *p.settings)}


@dataclass(frozen=True)
class SweepOptions:
    protocol: str | None
    config: Config  # what all the models share
    axes: Axes
    seeds: int  # in the privileged protocol, each seed is a repeat of the five folds
    each: bool  # each LOG is a data set of its own
    bench: bool
    scores: tuple[str, ...]  # Python files that register scores
    max_epochs: int

    @classmethod
    def of(cls, protocol: str | None = None, **options: Any) -> Self:
        """Check the options. The protocol supplies those that aren't given."""
        if (protocol := str(protocol or "").lower()) and protocol not in PROTOCOLS:
            raise InputError(f"--protocol takes one of {', '.join(PROTOCOLS)}, not {protocol!r}")
        preset = PROTOCOLS.get(protocol, SPARSITY)
        usual: dict[str, Any] = preset.axes | preset.settings
        given = usual | {name: value for name, value in options.items() if value is not None}
        for name in given.keys() - usual:
            if protocol == PRIVILEGED:
                problem = f"is not an option of --protocol {protocol}; drop it"
            elif name in NAMES:
                problem = f"is for --protocol {PRIVILEGED}; add that, or drop it"
            else:
                problem = "is not an option of sweep; see `affectedge sweep --help`"
            raise InputError(f"{flag(name)} {problem}")
        axes = {name: values_of(name, given[name]) for name in preset.axes}
        seeds = count_of("seeds", given["seeds"])
        if (models := seeds * preset.models(axes)) > MAX_MODELS:
            raise InputError(
                f"the grid has {models:,} models and the limit is {MAX_MODELS:,}; split it up"
            )
        config = Config(**{name: given[name] for name in preset.settings.keys() & vars(Config())})
        config.check_teaching()
        scores = tuple(str(Path(file).absolute()) for file in _listed(given.get("scores", ())))
        epochs = count_of("max_epochs", given.get("max_epochs", experiment.MAX_EPOCHS))
        each, bench = bool(given["each"]), bool(given.get("bench"))
        return cls(protocol or None, config, axes, seeds, each, bench, scores, epochs)

    @property
    def seed_range(self) -> range:
        return range(self.config.seed, self.config.seed + self.seeds)

    def to_toml(self) -> bytes:
        known = vars(self.config.anchored()) | vars(self)
        names = "protocol", *PROTOCOLS.get(self.protocol or "", SPARSITY).settings
        return as_toml({name: known[name] for name in names} | self.axes)


def count_of(name: str, given: Any) -> int:
    if not str(given).isdecimal() or not int(given):
        raise InputError(f"{flag(name)} takes a whole number from 1 up, not {given!r}")
    return int(given)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def values_of(name: str, given: Any) -> tuple[Any, ...]:
    """Parse an axis's values as `build` would. In `hidden`, commas part layers, not networks."""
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
    """Read a sweep's options from a TOML file. Paths are relative to the file."""
    given, folder = read_toml(path), Path(path).parent
    paths = Config(logs=given.get("logs", ()), video=given.get("video")).anchored(folder)
    scores = [folder / file for file in _listed(given.get("scores", []))]
    return given | {"logs": paths.logs, "video": paths.video, "scores": scores or None}
