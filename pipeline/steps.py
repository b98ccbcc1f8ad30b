"""The steps of a build. Each returns a fuller Run, and none writes to its folder."""

import logging
import tempfile
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path

from ..benchmarks import host
from ..benchmarks.results import Accuracy, Results
from ..benchmarks.rows import PACED_FRAMES, Request, Row
from ..edge import Bundle, CheckFailed, InputError, Manifest, Network
from ..edge.bundle import NETWORK, at_precision, write_files
from ..edge.samples import Samples
from ..export.bundle import make_bundle, model_sizes
from ..export.compact import compact
from ..export.libraries import host_targets
from ..export.verify import verify
from ..train import baselines, datasets, defaults
from ..train.choose import Budget, choose
from ..train.data import Data, prepare
from ..train.logs import read_log
from ..train.scores import Variance
from ..train.user_scores import check_pruner
from .config import Config
from .run import HOLDOUT, Run

log = logging.getLogger(__name__)


def read(config: Config) -> Data:
    check_pruner(config.pruner)
    with datasets.locate(config.logs) as paths:
        source = read_log(paths, config.log_options)
    data = prepare(source, config.seed, config.events, config.window, config.label_delay)
    framing = data.framing
    widths = [framing.window_ticks * len(framing.features), *config.hidden, 1]
    if (weights := sum(a * b for a, b in pairwise(widths))) > defaults.MAX_WEIGHTS:
        raise InputError(
            f"the network would have {weights:,} weights and the limit is "
            f"{defaults.MAX_WEIGHTS:,}; choose a smaller --hidden or --window"
        )
    log.info(
        "read %s rows of %d features; %s %splayers to train, validate and test",
        f"{sum(len(session.times) for session in source.sessions):,}",
        len(framing.features),
        "/".join(str(len(part.names)) for part in data.parts.values()),
        "simulated " if data.simulated else "",
    )
    for why in dict.fromkeys(data.left_out.values()):
        names = ", ".join(repr(name) for name in data.left_out if data.left_out[name] == why)
        log.info("  left out %s: %s", names, why)
    return data


def _accuracy(network: Network, validation: Samples, test: Samples) -> Accuracy:
    return Accuracy.of(lambda samples: samples.through(network), validation, test)


def train(config: Config, data: Data) -> Run:
    log.info("training with the %s recipe", config.recipe)
    from ..train import recipes  # torch takes seconds to import, so bad input is refused first

    dense = recipes.train(data, config.recipe, config.hidden, config.seed)
    accuracy = {
        "clock": Accuracy.of(baselines.clock(data), data.validation, data.test),
        "ridge": Accuracy.of(baselines.ridge(data), data.validation, data.test),
        "dense": _accuracy(dense, data.validation, data.test),
    }
    results = Results(
        simulated=data.simulated,
        credits=datasets.credits(config.logs),
        players={name: list(part.names) for name, part in data.parts.items()},
        left_out=data.left_out,
        fingerprint=data.fingerprint(),
        accuracy=accuracy,
    )
    manifest = Manifest(
        data.framing,
        (data.output,),
        asdict(config.log_options),
        data.simulated,
        data.scaled_by_session,
    )
    calibration, validation = (
        data.train.at_most(defaults.CALIBRATION_WINDOWS),
        data.validation.at_most(32_768),
    )
    return Run(
        config.anchored(), manifest, results, {"dense": dense}, calibration, validation, data.test
    )


def prune(run: Run, data: Data) -> Run:
    from ..train import pruners

    config, dense = run.config, run.networks["dense"]
    log.info("pruning %s with %s", dense.shape, config.pruner)
    variance = Variance(config.variance_weight, config.score_form)
    cut = pruners.prepare(config.pruner, dense, data, config.seed, variance)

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
        data.validation,
        Budget(config.max_ccc_drop, config.max_kb, kilobytes),
        0 if config.pruner == "none" else config.sparsity,
    )
    results = run.results.after_training()
    if config.pruner == "none":
        return replace(run, results=results, networks={"dense": dense})
    results = replace(
        results,
        accuracy={**results.accuracy, "pruned": _accuracy(pruned, data.validation, data.test)},
        pruner=config.pruner,
        chosen=chosen,
        candidates=candidates,
        weights_removed=1 - pruned.weights / sum(layer.weight.size for layer in dense.dense),
    )
    return replace(run, results=results, networks={"dense": dense, "pruned": pruned})


def export(run: Run) -> Run:
    log.info("exporting ONNX, TFLite and C, and running each against the reference")
    bundle = make_bundle(
        run.shipped,
        run.manifest,
        run.calibration.windows[:],
        run.validation,
        name=run.config.name,
        platforms=run.config.platform,
    )
    parity = verify(bundle, run.shipped, run.holdout.at_most(256).windows[:])
    int8 = Network.from_bytes(bundle.read(at_precision(NETWORK, "int8")))
    accuracy = {**run.results.accuracy, "int8": _accuracy(int8, run.validation, run.holdout)}
    results = replace(run.results, accuracy=accuracy, parity=parity, rows=[], dense_rows=[])
    return replace(run, results=results, bundle=bundle)


def measure(run: Run) -> Run:
    log.info("measuring each artifact in its own process")

    def rows(bundle: Bundle, frames: int) -> list[Row]:
        with tempfile.TemporaryDirectory() as scratch:
            write_files(Path(scratch), {**bundle.contents(), HOLDOUT: run.holdout.to_bytes()})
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
    from ..benchmarks.report import report as page

    assert run.bundle
    return replace(
        run,
        report=page(run.results, run.bundle.manifest, run.networks, run.holdout, run.config.seed),
    )
