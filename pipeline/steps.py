"""These are the steps of a build. Each returns a fuller Run, and none writes to its folder."""

from __future__ import annotations

import logging
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from ..benchmarks.measure import host
from ..benchmarks.report.results import Results
from ..edge import Network, Samples
from ..edge.bundle import NETWORK, at_precision
from ..export.bundle import make_bundle, model_sizes
from ..export.c.libraries import host_targets
from ..export.verify import verify
from ..train.defaults import VALIDATION_WINDOWS
from ..train.logs import datasets
from ..train.pruning.options import Budget, Variance
from .config import Config
from .reading import read_data
from .run import Run

if TYPE_CHECKING:
    from ..train.estimator import Fitted
    from .estimators import Problem

log = logging.getLogger(__name__)


def read(config: Config) -> Problem:
    data = read_data(config)
    from .estimators import problem_for  # torch takes seconds, so bad input is refused first

    return problem_for(config, data)


def train(config: Config, problem: Problem, imported: bool = False) -> tuple[Run, Fitted]:
    """Fit the dense network, and score it beside its baselines."""
    log.info("scoring your model" if imported else "training the dense network and its baselines")
    fitted = problem.fit()
    data = fitted.data
    results = Results(
        simulated=data.manifest.simulated,
        credits=datasets.credits(config.logs),
        players={name: list(part.names) for name, part in data.parts.items()},
        left_out=data.left_out,
        fingerprint=problem.fingerprint,
        imported=imported,
        study=fitted.study,
        alphas=fitted.alphas,
    ).with_scores(fitted.baselines() | {"dense": fitted.score(fitted.network)})
    manifest = replace(data.manifest, log_options=asdict(config.log_options))
    networks = {"dense": fitted.network}
    return Run(config.anchored(), manifest, results, networks, *_samples(fitted)), fitted


def _samples(fitted: Fitted) -> tuple[Samples, Samples, Samples]:
    """Return a run's calibration, validation and holdout samples."""
    validation = fitted.pruning.validation.at_most(VALIDATION_WINDOWS)
    return fitted.calibration, validation, fitted.data.parts["test"]


def prune(run: Run, fitted: Fitted) -> Run:
    from ..train.estimator import shrink  # exporting a saved run needs no torch

    config, dense, results = run.config, fitted.network, run.results.after_training()
    log.info("pruning %s with %s", dense.shape, config.pruner)

    def kilobytes(network: Network) -> float:
        bundle = make_bundle(network, run.manifest, fitted.calibration.windows[:])
        return max(model_sizes(bundle).values()) / 1000

    budget = Budget(config.sparsity, config.max_ccc_drop, config.max_kb, kilobytes)
    variance = Variance(config.variance_weight, config.score_form)
    shrunk, networks = shrink(fitted, config.pruner, budget, variance), {"dense": dense}
    if config.pruner != "none":
        networks["pruned"] = pruned = shrunk.network
        results = replace(
            results.with_scores({"pruned": fitted.score(pruned)}),
            pruner=config.pruner,
            chosen=shrunk.chosen.candidate,
            candidates=[attempt.candidate for attempt in shrunk.tried],
            weights_removed=1 - pruned.weights / sum(layer.weight.size for layer in dense.dense),
        )
    return Run(config, run.manifest, results, networks, *_samples(fitted))


def export(run: Run) -> Run:
    log.info("exporting each format, and running it against the reference")
    calibration, name, platforms = run.calibration.windows[:], run.config.name, run.config.platform
    bundle = make_bundle(
        run.shipped, run.manifest, calibration, run.validation, name=name, platforms=platforms
    )
    checked = run.holdout.at_most(run.manifest.input.verified_windows)
    parity = verify(bundle, run.shipped, checked.windows[:])
    int8 = Network.from_bytes(bundle.read(at_precision(NETWORK, "int8")))
    results = run.results.with_scores({"int8": run.score(int8)})
    results = replace(results, parity=parity, rows=[], dense_rows=[])
    return replace(run, results=results, bundle=bundle)


def measure(run: Run) -> Run:
    log.info("measuring each artifact in its own process")
    assert run.bundle
    holdout = run.stored("holdout")
    results = replace(run.results, rows=host.measure_in_memory(run.bundle, holdout))
    if "pruned" in run.networks:
        network, calibration = run.networks["dense"], run.calibration.windows[:]
        dense = make_bundle(
            network, run.manifest, calibration, targets=host_targets(), precisions=["float32"]
        )
        results = replace(results, dense_rows=host.measure_in_memory(dense, holdout, frames=0))
    return replace(run, results=results)


def report(run: Run) -> Run:
    from ..benchmarks.report import pages  # Matplotlib is slow to import

    assert run.bundle
    manifest = run.bundle.manifest
    page = pages.report(run.results, manifest, run.networks, run.holdout, run.config.seed)
    return replace(run, report=page)
