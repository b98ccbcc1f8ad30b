"""Every option of a run, once: the command line, the TOML file and Python all fill this in."""

from __future__ import annotations

import difflib
import math
import os
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from ..edge import InputError
from ..train import datasets, defaults
from ..train.columns import TIME_UNITS, LogOptions

Parse = Callable[[Any], Any]  # raises ValueError, saying what it wants


def _number(low: float, high: float, kind: type = float) -> Parse:
    def parse(value: Any) -> Any:
        try:
            number = kind(str(value))
        except ValueError:
            number = math.nan
        if not low <= number <= high:
            whole = "whole " if kind is int else ""
            raise ValueError(f"a {whole}number from {low:.10g} to {high:.10g}")
        return number

    return parse


def _choice(*names: str) -> Parse:
    def parse(value: Any) -> str:
        if str(value).lower() not in names:
            raise ValueError(f"one of {', '.join(names)}")
        return str(value).lower()

    return parse


def _lower(value: Any) -> str:
    """A pruner may be a user's own, so it is checked when it is about to be used."""
    return str(value).lower()


def _list(item: Parse, split: bool = True) -> Parse:
    def parse(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str) and split:
            value = [part.strip() for part in value.split(",") if part.strip()]
        return tuple(map(item, value if isinstance(value, list | tuple) else [value]))

    return parse


def _option(step: str, parse: Parse, metavar: str, about: str, default: Any = None) -> Any:
    return field(
        default=default, metadata={"step": step, "parse": parse, "metavar": metavar, "about": about}
    )


_UNITS = _number(1, defaults.MAX_UNITS, int)


@dataclass(frozen=True)
class Config:
    logs: tuple[str, ...] = _option("logs", _list(str, split=False), "LOG", "what to read", ())

    player: str | None = _option("log", str, "COLUMN", "who is playing")
    session: str | None = _option("log", str, "COLUMN", "which of that player's sessions")
    time: str | None = _option("log", str, "COLUMN", "the time of each row")
    time_unit: str | None = _option(
        "log", _choice(*TIME_UNITS), "UNIT", f"of a numeric time: {', '.join(TIME_UNITS)}"
    )
    rate: float | None = _option(
        "log", _number(1e-3, 1e5), "HZ", "rows a second, where there is no time column"
    )
    label: str | None = _option("log", str, "COLUMN", "the trace to predict")
    ignore: tuple[str, ...] = _option("log", _list(str), "GLOB,...", "columns to leave out", ())
    keep: tuple[str, ...] = _option(
        "log", _list(str), "GLOB,...", "columns to use though they look like ids or labels", ()
    )
    events: tuple[str, ...] = _option(
        "log", _list(str), "GLOB,...", "columns to sum over a tick, not average", ()
    )
    game: str | None = _option("log", str, "NAME", "read only this game's rows")

    seed: int = _option("train", _number(0, 2**32 - 1, int), "N", "of the split and training", 0)
    recipe: str = _option(
        "train", _choice("default", "paper"), "NAME", "default or paper", "default"
    )
    hidden: tuple[int, ...] = _option(
        "train", _list(_UNITS), "N,...", "units in each hidden layer", defaults.HIDDEN
    )
    window: float = _option(
        "train", _number(0.25, 600), "SECONDS", "what a prediction sees", defaults.WINDOW_SECONDS
    )
    label_delay: float = _option(
        "train", _number(0, 600), "SECONDS", "how late the trace is", defaults.LABEL_DELAY_SECONDS
    )

    pruner: str = _option("prune", _lower, "NAME", ", ".join(defaults.PRUNERS), defaults.PRUNER)
    sparsity: float | None = _option(
        "prune", _number(0, 0.9999), "SHARE", "of weights to remove; else chosen for you"
    )
    variance_weight: float = _option(
        "prune",
        _number(-1e3, 1e3),
        "LAMBDA",
        "how much cp-vr, bp-vr and np-vr heed differences between players",
        defaults.VARIANCE_WEIGHT,
    )
    score_form: str = _option(
        "prune", _choice(*defaults.SCORE_FORMS), "NAME", "squares or absolute", "squares"
    )
    max_ccc_drop: float | None = _option(
        "prune", _number(-2, 2), "CCC", "the most that pruning may cost on validation players"
    )
    max_kb: float | None = _option(
        "prune", _number(0, 1e9), "KB", "the most that any one model file may take"
    )

    name: str = _option("export", str, "PREFIX", "of the C functions and files", "affect")
    platform: tuple[str, ...] = _option(
        "export", _list(str), "NAME,...", "more systems to compile libraries for", ()
    )

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            try:
                parsed = option.default if value is None else option.metadata["parse"](value)
            except ValueError as wanted:
                raise InputError(f"{flag(option.name)} takes {wanted}, not {value!r}") from None
            object.__setattr__(self, option.name, parsed)
        if not 1 <= len(self.hidden) <= defaults.MAX_LAYERS:
            raise InputError(
                f"--hidden takes from 1 to {defaults.MAX_LAYERS} widths, such as 64,32"
            )
        if self.pruner == "none" and self.sparsity:
            raise InputError("--pruner none removes nothing; drop --sparsity, or name a pruner")

    def of_step(self, step: str) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata["step"] == step}

    @property
    def log_options(self) -> LogOptions:
        return datasets.with_defaults(self.logs, LogOptions(**self.of_step("log")))

    def anchored(self, folder: Path = Path()) -> Config:
        """The same, with each path made absolute from `folder`."""
        logs = (log if datasets.is_named(log) else (folder / log).absolute() for log in self.logs)
        return replace(self, logs=tuple(map(str, logs)))

    def to_toml(self) -> bytes:
        import tomli_w

        given = {flag(name)[2:]: value for name, value in asdict(self).items() if value is not None}
        return tomli_w.dumps(given).encode()


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_options(path: str | os.PathLike[str], steps: Iterable[str]) -> dict[str, Any]:
    """The options of these steps that a TOML file sets. Its paths are relative to the file."""
    try:
        content = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML ({error}); correct it") from error
    given = {name.lower().replace("-", "_"): value for name, value in content.items()}
    known = [option.name for option in fields(Config)]
    for name in given.keys() - known:
        close = difflib.get_close_matches(name, known, n=1)
        fix = f"write {flag(close[0])[2:]!r}" if close else "remove it"
        raise InputError(f"{path} sets {name!r}, which is not an option; {fix}")
    config = Config(**given).anchored(Path(path).parent)
    return {n: value for step in steps for n, value in config.of_step(step).items() if n in given}
