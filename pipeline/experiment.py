"""`sweep --protocol privileged`: its options, and the plan that they make."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..benchmarks.sweep.privileged.plan import Privileged, Source
from ..edge import InputError
from ..train.privileged import protocol
from . import grid, reading, sweeping
from .config import Config, as_toml, flag

_USUAL: dict[str, Any] = {
    "game": (),
    "window": protocol.WINDOWS,
    "alpha": protocol.ALPHAS,
    "seeds": protocol.REPEATS,
    "max_epochs": protocol.MAX_EPOCHS,
    "label_delay": 0,
    "each": False,
}
_AXES = ("game", "window", "alpha")
_SHARED = [n for n in ("logs", *grid.SHARED, *grid.TEACHING) if n not in (*_AXES, "max_epochs")]


@dataclass(frozen=True)
class Experiment:
    config: Config
    axes: dict[str, tuple[Any, ...]]
    seeds: int  # each is a repeat of the five folds
    max_epochs: int
    each: bool

    @classmethod
    def of(cls, **options: Any) -> Experiment:
        """The paper supplies whatever isn't given."""
        given = _USUAL | {name: value for name, value in options.items() if value is not None}
        for name in given.keys() - {*_USUAL, *_SHARED, "protocol"}:
            raise InputError(f"{flag(name)} is not an option of --protocol privileged; drop it")
        config = Config(**{name: given[name] for name in _SHARED if name in given})
        config.check_teaching()
        if not (config.privileged or config.video):
            raise InputError(
                "--protocol privileged needs to know what a game lacks; give --video DIR, or name "
                "columns with --privileged"
            )
        axes = {name: grid.values_of(name, given[name]) for name in _AXES}
        seeds, epochs = (grid.count_of(name, given[name]) for name in ("seeds", "max_epochs"))
        models = seeds * protocol.FOLDS * len(axes["window"]) * (4 + len(axes["alpha"]))
        grid.check_count(models)
        return cls(config, axes, seeds, epochs, bool(given["each"]))

    def to_toml(self) -> bytes:
        config = self.config.anchored()
        own = {name: getattr(self, name) for name in ("seeds", "max_epochs", "each")}
        shared = {name: getattr(config, name) for name in _SHARED}
        return as_toml({"protocol": grid.PRIVILEGED, **shared, **self.axes, **own})

    def plan(self) -> Privileged:
        options = grid.Options(self.config, self.axes, None, self.seeds, False, self.each, ())
        sources, delay = [], self.config.label_delay
        for name, config, log in sweeping.read_each(options):
            lab = reading.lab(config, log)
            if not lab.privileged:
                raise InputError(f"{name} has no column for a teacher to read; log game values")
            for window in self.axes["window"]:  # so that bad input is refused before any work
                protocol.fold(lab, window, config.seed, 0, delay)
            films = [(film.file.name, film.first) for film in (lab.films or {}).values()]
            settings = lab.privileged, config.events, films, lab.frames
            sources.append(Source(name, lab, sweeping.identity(lab.source, settings)))
        repeats = range(self.config.seed, self.config.seed + self.seeds)
        windows, alphas = self.axes["window"], self.axes["alpha"]
        return Privileged(sources, windows, alphas, repeats, delay, self.max_epochs)
