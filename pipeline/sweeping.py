"""The `sweep` command: from its options and logs to a plan, which is then run."""

from __future__ import annotations

import functools
import hashlib
import os
import runpy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..benchmarks.report import tables
from ..edge import InputError
from ..edge.errors import require
from ..train.logs import datasets
from .config import Config
from .grid import PAPER_GAMES, PRIVILEGED, Options

if TYPE_CHECKING:
    from ..benchmarks.sweep.running import Plan, Sweep
    from ..benchmarks.sweep.sparsity.plan import Source
    from ..benchmarks.sweep.sparsity.work import Split
    from ..train.logs.sessions import Log


def sweep(
    logs: Sequence[str | os.PathLike[str]] | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Sweep:
    """Run a study, or the rest of one that was stopped. `options` are those of the command.

    A model that fails doesn't raise: it is in `Sweep.failed`.
    """
    require("train")
    from ..benchmarks.sweep import running, store
    from .experiment import Experiment

    kind = Experiment if _is_privileged(options.get("protocol")) else Options
    chosen, where = kind.of(logs=logs, **options), running.Where(jobs, scheduler)
    store.check_folder(Path(out))
    plan = chosen.plan() if isinstance(chosen, Experiment) else _study(chosen)
    return running.run(plan, out, where, chosen.to_toml(), datasets.credits(chosen.config.logs))


def _is_privileged(protocol: str | None) -> bool:
    return str(protocol).lower() == PRIVILEGED


def summary(found: Sweep, protocol: str | None, out: str) -> str:
    from ..benchmarks.sweep.privileged import report as privileged_report
    from ..benchmarks.sweep.sparsity import panel, report

    parts = [tables.SIMULATED] if found.simulated else []
    if _is_privileged(protocol):
        parts += privileged_report.summary(found)
    else:
        parts += [
            f"{p.title}: test CCC\n{tables.as_text(report.summary(p))}\n{report.baselines(p)}"
            for p in panel.panels(found)
        ]
    return "\n\n".join([*parts, f"The report is {Path(out) / 'report.html'}."])


def _study(options: Options) -> Plan:
    from ..benchmarks.sweep.sparsity.plan import Grid, Study
    from ..train.pruning.user_scores import check_pruner
    from . import reading

    for file in options.scores:
        _load_scores(file)
    for pruner in options.axes["pruner"]:
        check_pruner(pruner)
    sources = [_source(*found) for found in read_each(options)]
    for source in sources:
        framing = source.example.framing
        for hidden in options.axes["hidden"]:
            reading.check_size(Config(hidden=hidden), framing.window_ticks * len(framing.features))
    axes = {name: values for name, values in options.axes.items() if name != "game"}
    seeds = range(options.config.seed, options.config.seed + options.seeds)
    return Study(sources, Grid(**axes, seeds=seeds, bench=options.bench))


def _load_scores(file: str) -> None:
    try:
        runpy.run_path(file)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"--scores {file} could not be run ({error!r}); correct it") from error


def read_each(options: Options) -> Iterator[tuple[str, Config, Log]]:
    """Each named data set, and each game, is studied by itself. Other files make one data set."""
    from ..train.logs.again import game_key
    from ..train.logs.sessions import SeveralGames
    from . import reading

    logs = dict.fromkeys(options.config.logs)
    alone = [(log,) for log in logs if options.each or datasets.is_named(log)]
    others = tuple(log for log in logs if (log,) not in alone)
    groups = [*alone, others] if others or not alone else alone
    names = [_name(group) for group in groups]
    for name, group in zip(names, groups, strict=True):
        name = name if names.count(name) == 1 else group[0]
        config, games = replace(options.config, logs=group), options.axes["game"]
        if not games:
            try:
                yield name, config, reading.read_source(config)
            except SeveralGames as several:
                games = tuple(several.games)
                present = {*map(game_key, games)}
                if options.protocol == "paper" and present >= {*map(game_key, PAPER_GAMES)}:
                    games = PAPER_GAMES
        for game in games:
            one = replace(config, game=game)
            yield f"{name} {game}" if groups[1:] else game, one, reading.read_source(one)


def _name(logs: Sequence[str]) -> str:
    """Of the file, or of the folder that holds them all."""
    path = Path(os.path.commonpath([Path(log).resolve() for log in logs] or [Path()]))
    return path.name.partition(".")[0] or "logs"


def _source(name: str, config: Config, log: Log) -> Source:
    from ..benchmarks.sweep.sparsity.plan import Source
    from ..train.data.windows import prepare

    settings: dict[str, Any] = {n: getattr(config, n) for n in ("events", "window", "label_delay")}
    split: Split = functools.partial(prepare, log, **settings)
    return Source(name, split, identity(log, settings), split(config.seed))


def identity(log: Log, settings: object) -> str:
    """The same only for the same rows, read and framed in the same way."""
    digest = hashlib.sha256(repr((replace(log, sessions=(), left_out={}), settings)).encode())
    for session in log.sessions:
        digest.update(repr((session.player, session.name, session.rows.shape)).encode())
        for array in (session.times, session.rows, session.labels):
            digest.update(array.tobytes())
    return digest.hexdigest()
