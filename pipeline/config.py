"""Config defines each option of a run once, for the command line, TOML files and Python alike."""

import difflib
import math
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from ..edge import InputError
from ..edge.bundle import NAME
from ..edge.inputs import NO_C
from ..edge.screen import FRAMES
from ..train import defaults
from ..train.defaults import MAX_LAYERS
from ..train.logs import datasets
from ..train.logs.columns import TIME_UNITS, LogOptions
from ..train.states import options as detecting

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
    """Leave a pruner's name unchecked until it is used, because it may be a user's own."""
    return str(value).lower()


def _list(item: Parse, split: bool = True) -> Parse:
    def parse(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str) and split:
            value = [part.strip() for part in value.split(",") if part.strip()]
        return tuple(map(item, value if isinstance(value, list | tuple) else [value]))

    return parse


def _modalities(value: Any) -> tuple[str, ...]:
    """Parse 'a=x,y,b=z', or a list or a table of the same, into ('a=x,y', 'b=z')."""
    if isinstance(value, dict):
        value = [f"{name}={','.join(_list(str)(globs))}" for name, globs in value.items()]
    groups: list[str] = []
    for part in _list(str)(",".join(_list(str, split=False)(value))):
        name, starts, pattern = (text.strip() for text in part.partition("="))
        if not (name and pattern if starts else groups):
            raise ValueError("NAME=GLOB,..., such as skin=EDA,TEMP")
        groups.append(f"{name}={pattern}" if starts else f"{groups.pop()},{part}")
    return tuple(groups)


def _globs(step: str, about: str) -> Any:
    return _option(step, _list(str), "GLOB,...", about, ())


def _one_of(step: str, *names: str, about: str = "") -> Any:
    """Define an option that takes one of these names, by default the first."""
    return _option(step, _choice(*names), "NAME", about or " or ".join(names), names[0])


def _some_of(names: Iterable[str], about: str) -> Any:
    return _option("states", _list(_choice(*names)), "NAME,...", about, tuple(names))


def _option(step: str, parse: Parse, metavar: str, about: str, default: Any = None) -> Any:
    metadata = {"step": step, "parse": parse, "metavar": metavar, "about": about}
    return field(default=default, metadata=metadata)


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
    label: str | None = _option(
        "log", str, "COLUMN", "the trace; or the states, as COLUMN or COLUMN,COLUMN"
    )
    ignore: tuple[str, ...] = _globs("log", "columns to leave out")
    keep: tuple[str, ...] = _globs("log", "columns to use though they look like ids or labels")
    events: tuple[str, ...] = _globs("log", "columns to sum over a tick, not average")
    game: str | None = _option("log", str, "NAME", "read only this game's rows")

    task: str = _one_of("train", "trace", "states")
    modality: tuple[str, ...] = _option(
        "train", _modalities, "NAME=GLOB,...", "columns that come and go together; repeat it", ()
    )
    seed: int = _option("train", _number(0, 2**32 - 1, int), "N", "of the split and training", 0)
    recipe: str = _one_of("train", "default", "paper")
    hidden: tuple[int, ...] = _option(
        "train", _list(_UNITS), "N,...", "units in each hidden layer [256; after convolutions, 96]"
    )
    window: float = _option(
        "train", _number(0.25, 600), "SECONDS", "what a prediction sees [3; for states, 20]"
    )
    label_delay: float = _option(
        "train", _number(0, 600), "SECONDS", "how late the trace is", defaults.LABEL_DELAY_SECONDS
    )

    privileged: tuple[str, ...] = _globs("train", "columns that only a teacher sees")
    alpha: float | None = _option(
        "train", _number(0, 1), "SHARE", "the teacher's part in the loss; else chosen for you"
    )
    video: str | None = _option(
        "video", str, "DIR", "the sessions' recordings, for a model of pixels"
    )
    frames_per_window: int = _option(
        "train", _number(1, 16, int), "N", "of video that a prediction sees", FRAMES
    )
    video_offset: float = _option(
        "video", _number(-3600, 3600), "SECONDS", "how long before its log each video starts", 0.0
    )
    video_slack: float | None = _option(
        "video", _number(0, 3600), "SECONDS", "how far a video's length may be from its log's"
    )

    states: tuple[str, ...] = _option("states", _list(str), "NAME,...", "detect only these", ())
    observer: str | None = _option("states", str, "COLUMN", "who made each row's observation")
    joints: tuple[str, ...] = _globs("states", "with _x, _y and _z columns; else the upper body's")
    classifier: tuple[str, ...] = _some_of(defaults.CLASSIFIERS, "to compare")
    fusion: tuple[str, ...] = _some_of(defaults.FUSIONS, "to compare with each modality alone")
    selection: tuple[str, ...] = _some_of(defaults.SELECTIONS, "the first is the one to beat")
    balance: tuple[str, ...] = _some_of(defaults.BALANCES, "the first is the one to beat")
    grid: str = _one_of("states", "quick", "full", about="quick, or full: every combination")
    select: int = _option("states", _number(1, 64, int), "N", "features for a classifier", 12)
    folds: int = _option("states", _number(2, 20, int), "N", "of cross-validation", 5)
    choose_by: str = _one_of("states", "auc", "kappa")
    statistics: str = _one_of(
        "states",
        "window",
        "session",
        about="session also reports what whole-session statistics would add",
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
        "prune", _choice(*defaults.SCORE_FORMS), "NAME", "squares or absolute", defaults.SCORE_FORM
    )
    max_ccc_drop: float | None = _option(
        "prune", _number(-2, 2), "CCC", "the most that pruning may cost on validation players"
    )
    max_kb: float | None = _option(
        "prune", _number(0, 1e9), "KB", "the most that any one model file may take"
    )

    name: str = _option("export", str, "PREFIX", "of the C functions and files", NAME)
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
        if self.window is None:
            usual = detecting.WINDOW_SECONDS if self.task == "states" else defaults.WINDOW_SECONDS
            object.__setattr__(self, "window", usual)
        if self.hidden is None:
            hidden = defaults.PIXEL_HIDDEN if self.video else defaults.HIDDEN
            object.__setattr__(self, "hidden", hidden)
        if not 1 <= len(self.hidden) <= MAX_LAYERS:
            raise InputError(f"--hidden takes from 1 to {MAX_LAYERS} widths, such as 64,32")
        if self.pruner == "none" and self.sparsity:
            raise InputError("--pruner none removes nothing; drop --sparsity, or name a pruner")

    def check_task(self) -> None:
        """Refuse an option that the task would ignore."""
        ignored = ("recipe", "label_delay") if self.task == "states" else self.of_step("states")
        for name in ignored:
            if getattr(self, name) != getattr(Config, name):
                other = "trace" if self.task == "states" else "states"
                raise InputError(f"{flag(name)} is for --task {other}; drop it, or change --task")
        self.search.check()
        self.check_teaching()

    def check_teaching(self) -> None:
        for name in () if self.video else ("frames_per_window", "video_offset", "video_slack"):
            if getattr(self, name) != getattr(Config, name):
                raise InputError(f"{flag(name)} is for a model of pixels; drop it, or give --video")
        if self.alpha is not None and not (self.privileged or self.video):
            raise InputError("--alpha weighs a teacher; drop it, or give --privileged or --video")
        if self.video and self.task == "states":
            raise InputError("--video learns a trace, and not states; drop one of the two")
        if self.video and self.modality:
            raise InputError("a model of pixels reads no column, so --modality does nothing")
        if self.video and self.platform:
            raise InputError(f"{NO_C}; drop --platform")

    @property
    def search(self) -> detecting.SearchOptions:
        given = {f.name: getattr(self, f.name) for f in fields(detecting.SearchOptions)}
        return detecting.SearchOptions(**given)

    @property
    def observers(self) -> list[tuple[str, ...]]:
        """Return the possible names of each column of observations. A trace has none."""
        named: list[tuple[str, ...]] = [(name,) for name in _list(str)(self.label or "")]
        named = named or [detecting.LABELS]
        named += [(self.observer,)] if self.observer else []
        if self.task == "states" and len(named) > 2:
            raise InputError("--label takes two observers' columns, or one with --observer")
        return named if self.task == "states" else []

    def of_step(self, step: str) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata["step"] == step}

    @property
    def log_options(self) -> LogOptions:
        return datasets.with_defaults(self.logs, LogOptions(**self.of_step("log")))

    def anchored(self, folder: Path = Path()) -> Self:
        """Return a copy whose paths are absolute, taking relative ones from `folder`."""
        logs = (log if datasets.is_named(log) else (folder / log).absolute() for log in self.logs)
        video = self.video and str((folder / self.video).absolute())
        return replace(self, logs=tuple(map(str, logs)), video=video)

    def to_toml(self) -> bytes:
        return as_toml(asdict(self))


def as_toml(options: Mapping[str, Any]) -> bytes:
    import tomli_w

    given = {flag(name)[2:]: value for name, value in options.items() if value is not None}
    return tomli_w.dumps(given).encode()


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a file's settings, and spell their names as Python does."""
    try:
        content = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML ({error}); correct it") from error
    return {name.lower().replace("-", "_"): value for name, value in content.items()}


def read_options(path: str | os.PathLike[str], steps: Iterable[str]) -> dict[str, Any]:
    """Return the options of these steps that a TOML file sets. Paths are relative to the file."""
    given = read_toml(path)
    known = [option.name for option in fields(Config)]
    for name in given.keys() - known:
        close = difflib.get_close_matches(name, known, n=1)
        fix = f"write {flag(close[0])[2:]!r}" if close else "remove it"
        raise InputError(f"{path} sets {name!r}, which is not an option; {fix}")
    config = Config(**given).anchored(Path(path).parent)
    return {n: value for step in steps for n, value in config.of_step(step).items() if n in given}
