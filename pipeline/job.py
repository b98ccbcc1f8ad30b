"""These are the commands that write a run. Each checks for its extra before importing it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..edge import InputError
from ..edge.errors import require
from .config import Config, flag
from .folder import claim
from .run import Run

Folder = str | os.PathLike[str]
OWN_MODEL = ("seed", "window", "label_delay")  # the training options that pruning one takes


def _check_export_options(config: Config) -> None:
    """Refuse a bad name or platform now, and not after the slow steps."""
    from ..export.c import libraries

    libraries.check_name(config.name)
    libraries.targets_of(config.platform)


def build(config: Config, out: Folder, bench: bool = True) -> Run:
    """Train, prune, export, measure and report. `out` appears whole, or is left as it was."""
    require("train")
    from . import steps

    _check_export_options(config)
    with claim(out) as output:
        run, fitted = steps.train(config, steps.read(config))
        run = steps.prune(run, fitted)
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
        run, _ = steps.train(config, steps.read(config))
        output.commit(run.contents())
    return run


def prune(
    model: Any, data: Any = None, groups: Any = None, *, out: Folder | None = None, **options: Any
) -> Run:
    """Prune a run's dense network, or a model of your own, which is left as it was.

    `model` is a run's folder, a torch module, a scikit-learn MLP or the path of an ONNX file.
    All but the first need `data`: an array `x` or a pair `(x, y)`, with the player of each row in
    `groups`; or the path of an .npz that holds those; or logs. The run is saved if `out` is given.
    """
    require("train")
    if isinstance(model, str | os.PathLike) and not Path(model).is_file():
        return _prune_run(model, out, **options, **({} if data is None else {"logs": data}))
    from . import own_models

    known = [name for step in ("log", "prune", "export") for name in Config().of_step(step)]
    for name in options.keys() - {*known, *OWN_MODEL, "features", "tick_seconds"}:
        raise InputError(f"{flag(name)} is not an option for pruning a model; drop it")
    if out is None:
        return own_models.prune(model, data, groups, **options)
    with claim(out) as output:
        run = own_models.prune(model, data, groups, **options)
        output.commit(run.contents())
    return run


def _prune_run(folder: Folder, out: Folder | None, **options: Any) -> Run:
    """Prune a saved run, with the options that it saved if none is given."""
    from . import steps

    unset: dict[str, Any] = dict.fromkeys(Config().of_step("prune")) if options else {}
    with claim(out or folder) as output:
        run = Run.open(folder)
        for name in options.keys() - unset:
            raise InputError(f"{flag(name)} is not a pruning option; train again to change it")
        if run.results.imported:
            raise InputError(f"{folder} holds a model of your own; prune that model again")
        run = replace(run, config=replace(run.config, **unset | options))
        problem = steps.read(run.config)
        if problem.fingerprint != run.results.fingerprint:
            raise InputError(f"the logs have changed since {folder} was trained; train it again")
        run = steps.prune(run, problem.restore(run.networks["dense"], run.results.study))
        output.commit(run.contents())
    return run


def export(run: Folder | Run, out: Folder | None = None, bench: bool = True, **options: Any) -> Run:
    """Write and verify a run's bundle, measure it, and write the report. It needs no logs.

    `options` are `name` and `platform`. One that is not given stays as the run saved it.
    """
    require("train")
    from . import steps

    for name in options.keys() - Config().of_step("export"):
        raise InputError(f"{flag(name)} is not an export option; prune or train again to change it")
    if not (folder := out or run) or isinstance(folder, Run):
        raise InputError("name the folder to export to: export(run, folder)")
    with claim(folder) as output:
        run = run if isinstance(run, Run) else Run.open(run)
        run = steps.export(replace(run, config=replace(run.config, **options)))
        run = steps.report(steps.measure(run) if bench else run)
        output.commit(run.contents())
    return run
