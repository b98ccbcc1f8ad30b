"""The commands that write a run. Each checks for its tools before importing them."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from ..edge.errors import InputError, require
from .config import Config, flag
from .folder import claim
from .run import Run

Folder = str | os.PathLike[str]


def _check_export_options(config: Config) -> None:
    """Before the slow steps, and not after them."""
    from ..export import libraries

    libraries.check_name(config.name)
    libraries.targets_of(config.platform)


def build(config: Config, out: Folder, bench: bool = True) -> Run:
    """The whole job. `out` appears whole, or is left as it was."""
    require("train")
    from . import steps

    _check_export_options(config)
    with claim(out) as output:
        data = steps.read(config)
        run = steps.train(config, data)
        run = steps.prune(run, data)
        run = steps.export(run)
        run = steps.measure(run) if bench else run
        run = steps.report(run)
        output.commit(run.contents())
    return run


def train(config: Config, out: Folder) -> Run:
    """Train the dense network and the baselines."""
    require("train")
    from . import steps

    _check_export_options(config)
    with claim(out) as output:
        run = steps.train(config, steps.read(config))
        output.commit(run.contents())
    return run


def prune(folder: Folder, out: Folder | None = None, **options: Any) -> Run:
    """Prune a run's dense network. Given no pruning options, it uses those that the run saved."""
    require("train")
    from . import steps

    unset: dict[str, Any] = dict.fromkeys(Config().of_step("prune")) if options else {}
    for name in options.keys() - unset:
        raise InputError(f"{flag(name)} is not a pruning option; train again to change it")
    with claim(out or folder) as output:
        run = Run.open(folder)
        run = replace(run, config=replace(run.config, **unset | options))
        data = steps.read(run.config)
        if data.fingerprint() != run.results.fingerprint:
            raise InputError(f"the logs have changed since {folder} was trained; train it again")
        run = steps.prune(run, data)
        output.commit(run.contents())
    return run


def export(folder: Folder, out: Folder | None = None, bench: bool = True, **options: Any) -> Run:
    """Write and verify a run's bundle, measure it, and write the report. It needs no logs.

    `options` are `name` and `platform`. One that is not given stays as the run saved it.
    """
    require("train")
    from . import steps

    for name in options.keys() - Config().of_step("export"):
        raise InputError(f"{flag(name)} is not an export option; prune or train again to change it")
    with claim(out or folder) as output:
        run = Run.open(folder)
        run = steps.export(replace(run, config=replace(run.config, **options)))
        run = steps.report(steps.measure(run) if bench else run)
        output.commit(run.contents())
    return run
