"""The steps of a build. Each returns a fuller Run, and none writes to its folder."""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..benchmarks.measure import host
from ..benchmarks.measure.rows import PACED_FRAMES, Request, Row
from ..edge import Bundle, CheckFailed, Network
from ..edge.bundle import NETWORK, at_precision, write_files
from ..edge.compact import compact
from ..export.bundle import make_bundle, model_sizes
from ..export.c.libraries import host_targets
from ..export.verify import verify
from ..train.pruning.scores import Variance
from ..train.pruning.search import Budget, choose
from ..train.pruning.user_scores import check_pruner
from .config import Config
from .run import HOLDOUT, Run
from .tasks import task

log = logging.getLogger(__name__)


def read(config: Config) -> Any:
    """The data of the run's task."""
    check_pruner(config.pruner)
    config.check_task()
    return task(config).read(config)


def train(config: Config, data: Any) -> Run:
    return task(config).train(config, data)


def prune(run: Run, data: Any, cut: Callable[[float], Network] | None = None) -> Run:
    """`cut` prunes to a given sparsity. By default the run's pruner does."""
    from ..train.pruning import pruners

    config, dense = run.config, run.networks["dense"]
    log.info("pruning %s with %s", dense.shape, config.pruner)
    variance = Variance(config.variance_weight, config.score_form)
    repairing, validation = task(config).lessons(run, data)
    if run.manifest.screen:  # a saved run has only some of these windows
        run = replace(run, validation=validation, holdout=data.student.test)
    cut = cut or pruners.Pruning(dense, repairing, validation, config.seed).prepare(
        config.pruner, variance
    )

    def kilobytes(network: Network) -> float:
        return (
            max(
                model_sizes(make_bundle(network, run.manifest, run.calibration.windows[:])).values()
            )
            / 1000
        )

    pruned, chosen, candidates = choose(
        dense,
        lambda sparsity: compact(cut(sparsity)),
        validation,
        Budget(config.max_ccc_drop, config.max_kb, kilobytes),
        0 if config.pruner == "none" else config.sparsity,
    )
    results = run.results.after_training()
    if config.pruner == "none":
        return replace(run, results=results, networks={"dense": dense})
    results = replace(
        task(config).scored(replace(run, results=results), "pruned", pruned),
        pruner=config.pruner,
        chosen=chosen,
        candidates=candidates,
        weights_removed=1 - pruned.weights / sum(layer.weight.size for layer in dense.dense),
    )
    return replace(run, results=results, networks={"dense": dense, "pruned": pruned})


def export(run: Run) -> Run:
    formats, checked = (
        ("ONNX and TFLite", 32) if run.manifest.screen else ("ONNX, TFLite and C", 256)
    )
    log.info("exporting %s, and running each against the reference", formats)
    bundle = make_bundle(
        run.shipped,
        run.manifest,
        run.calibration.windows[:],
        run.validation,
        name=run.config.name,
        platforms=run.config.platform,
    )
    parity = verify(bundle, run.shipped, run.holdout.at_most(checked).windows[:])
    int8 = Network.from_bytes(bundle.read(at_precision(NETWORK, "int8")))
    results = task(run.config).scored(run, "int8", int8)
    results = replace(results, parity=parity, rows=[], dense_rows=[])
    return replace(run, results=results, bundle=bundle)


def measure(run: Run) -> Run:
    log.info("measuring each artifact in its own process")

    def rows(bundle: Bundle, frames: int) -> list[Row]:
        with tempfile.TemporaryDirectory() as scratch:
            write_files(Path(scratch), {**bundle.contents(), HOLDOUT: run.stored("holdout")})
            found = host.measure(Request(Path(scratch), Path(scratch) / HOLDOUT, frames))
        for row in found:
            if row.error:
                raise CheckFailed(f"{row.name}: {row.error}")
        return found

    assert run.bundle
    shipped = rows(run.bundle, PACED_FRAMES)
    results = replace(run.results, rows=shipped)
    if "pruned" in run.networks:
        dense = make_bundle(
            run.networks["dense"],
            run.manifest,
            run.calibration.windows[:],
            targets=host_targets(),
            precisions=["float32"],
        )
        results = replace(results, dense_rows=rows(dense, frames=0))
    return replace(run, results=results)


def report(run: Run) -> Run:
    return replace(run, report=task(run.config).report(run))
