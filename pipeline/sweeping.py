"""The `sweep` command makes a plan from its options and logs, and then runs it."""

from __future__ import annotations

import functools
import hashlib
import os
import runpy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..edge import InputError
from ..edge.errors import require
from ..train.logs import datasets
from .config import Config
from .sweep_options import PAPER_GAMES, PRIVILEGED, SweepOptions

if TYPE_CHECKING:
    from ..benchmarks.sweep.running import Plan, Sweep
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

    chosen, where = SweepOptions.of(logs=logs, **options), running.Placement(jobs, scheduler)
    store.check_folder(Path(out))
    plan = _privileged_plan(chosen) if chosen.protocol == PRIVILEGED else _sparsity_plan(chosen)
    return running.run(plan, out, where, chosen.to_toml(), datasets.credits(chosen.config.logs))


def _sparsity_plan(options: SweepOptions) -> Plan:
    from ..benchmarks.sweep.sparsity.plan import Grid, SparsityPlan, SweepData
    from ..train.data.windows import prepare
    from ..train.pruning.user_scores import check_pruner
    from . import reading

    for file in options.scores:
        _load_scores(file)
    for pruner in options.axes["pruner"]:
        check_pruner(pruner)
    sources = []
    for name, config, log in read_each(options):
        window_options = "events", "window", "label_delay"
        settings: dict[str, Any] = {option: getattr(config, option) for option in window_options}
        split: Split = functools.partial(prepare, log, **settings)
        sources.append(SweepData(name, split, _fingerprint(log, settings), split(config.seed)))
        framing = sources[-1].example.framing
        for hidden in options.axes["hidden"]:
            reading.check_size(hidden, framing.window_ticks * len(framing.features))
    axes = {name: values for name, values in options.axes.items() if name != "game"}
    return SparsityPlan(sources, Grid(**axes, seeds=options.seed_range, bench=options.bench))


def _privileged_plan(options: SweepOptions) -> Plan:
    from ..benchmarks.sweep.privileged.plan import PairedSweepData, PrivilegedPlan
    from ..train.privileged import protocol
    from . import reading

    if not (options.config.privileged or options.config.video):
        raise InputError(
            "--protocol privileged needs to know what a game lacks; give --video DIR, or name "
            "columns with --privileged"
        )
    sources, delay = [], options.config.label_delay
    windows, alphas = options.axes["window"], options.axes["alpha"]
    for name, config, log in read_each(options):
        paired = reading.paired_data(config, log)
        if not paired.privileged:
            raise InputError(f"{name} has no column for a teacher to read; log game values")
        for window in windows:  # each is framed now, so that bad input is refused before any work
            example = protocol.fold(paired, window, config.seed, 0, delay).student
        fingerprint = _fingerprint(paired.source, paired.settings())
        sources.append(PairedSweepData(name, paired, fingerprint, example))
    return PrivilegedPlan(sources, windows, alphas, options.seed_range, delay, options.max_epochs)


def _load_scores(file: str) -> None:
    try:
        runpy.run_path(file)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"--scores {file} could not be run ({error!r}); correct it") from error


def read_each(options: SweepOptions) -> Iterator[tuple[str, Config, Log]]:
    """Read each named data set, and each game, by itself. Other files make one data set."""
    from ..train.logs.again import game_key
    from ..train.logs.sessions import SeveralGames
    from . import reading

    logs = dict.fromkeys(options.config.logs)
    alone = [(log,) for log in logs if options.each or datasets.is_named(log)]
    others = tuple(log for log in logs if (log,) not in alone)
    groups = [*alone, others] if others or not alone else alone
    names = [_data_set_name(group) for group in groups]
    for name, group in zip(names, groups, strict=True):
        name = name if names.count(name) == 1 else group[0]
        config, games = replace(options.config, logs=group), options.axes["game"]
        if not games:
            try:
                yield name, config, reading.read_logs(config)
            except SeveralGames as several:
                games = tuple(several.games)
                present = {*map(game_key, games)}
                if options.protocol == "paper" and present >= {*map(game_key, PAPER_GAMES)}:
                    games = PAPER_GAMES
        for game in games:
            one = replace(config, game=game)
            yield f"{name} {game}" if groups[1:] else game, one, reading.read_logs(one)


def _data_set_name(logs: Sequence[str]) -> str:
    """Name a data set after its file, or after the folder that holds all its files."""
    path = Path(os.path.commonpath([Path(log).resolve() for log in logs] or [Path()]))
    return path.name.partition(".")[0] or "logs"


def _fingerprint(log: Log, settings: object) -> str:
    """Return a hash that is the same only for the same rows, read and framed in the same way."""
    digest = hashlib.sha256(repr((replace(log, sessions=(), left_out={}), settings)).encode())
    for session in log.sessions:
        digest.update(repr((session.player, session.name, session.rows.shape)).encode())
        for array in (session.times, session.rows, session.labels):
            digest.update(array.tobytes())
    return digest.hexdigest()
