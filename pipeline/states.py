"""The task of detecting states, such as boredom, from timed observations."""

from __future__ import annotations

import logging
from dataclasses import asdict, replace

import numpy as np

from ..benchmarks import state_tables, tables
from ..benchmarks.results import Results
from ..edge import Manifest, Network
from ..edge.samples import Samples
from ..train import datasets, defaults
from ..train.states.data import Observed, prepare
from ..train.states.features import bank
from ..train.states.lessons import Lessons
from . import reading
from .config import Config
from .run import Run

log = logging.getLogger(__name__)


def read(config: Config) -> Observed:
    search, source = config.search, reading.read_source(config)
    data = prepare(
        source,
        config.seed,
        config.events,
        config.window,
        config.modality,
        config.states,
        config.folds,
        by_row=bool(config.observer),
    )
    statistics = len(bank(data.framing, config.joints).statistics)
    reading.check_size(config, min(statistics, 64 * search.select), len(data.states))
    counts = f"{len(data.development.names)}/{len(data.test.names)}"
    players = f"{counts} {'simulated ' * data.simulated}players to develop and test"
    reading.announce(source, data.framing.features, players, data.left_out)
    if data.agreement:
        log.info("  %s", state_tables.agreement(data.agreement))
    for name, why in data.passed_over.items():
        log.warning("left out the state %r: %s", name, why)
    return data


def train(config: Config, data: Observed) -> Run:
    from ..train.states import device, study  # these import torch, which takes seconds

    whole_session = config.statistics == "session"
    detectors = study.study(data, config.search, config.seed, config.joints, whole_session)

    log.info("distilling the winners into one network")
    drawn = Lessons.draw(data, config.seed)
    targets = device.taught(drawn, detectors, data.framing)
    features, reads = device.inputs_of(detectors, data)
    dense = device.distil(drawn.seen, targets, features, reads, config.hidden, config.seed)

    results = Results(
        simulated=data.simulated,
        credits=datasets.credits(config.logs),
        players={"development": list(data.development.names), "test": list(data.test.names)},
        left_out=data.left_out,
        fingerprint=data.fingerprint(),
        study=detectors.study,
        detection=study.tested(data, detectors),
    )
    options = asdict(config.log_options)
    manifest = Manifest(
        data.framing, data.states, options, data.simulated, data.scaled_by_session, task="states"
    )
    calibration = drawn.seen.at_most(defaults.CALIBRATION_WINDOWS)
    rng = np.random.default_rng([config.seed, 11])
    validation = Lessons.of(data.development.at_most(len(drawn.seen)), data.framing, rng).seen
    run = Run(
        config.anchored(), manifest, results, {"dense": dense}, calibration, validation, data.test
    )
    return replace(run, results=scored(run, "dense", dense))


def lessons(run: Run, data: Observed) -> tuple[Samples, Samples]:
    """In both, sensors sometimes drop out, so that pruning keeps what the network does then."""
    return Lessons.draw(data, run.config.seed).seen, run.validation


def scored(run: Run, name: str, network: Network) -> Results:
    from ..train.states.scores import of_network

    assert run.results.study
    found = of_network(network, run.holdout, run.manifest.framing, run.results.study)
    return replace(run.results, detection={**run.results.detection, name: found})


def report(run: Run) -> bytes:
    from ..benchmarks.report import state_report

    assert run.bundle
    return state_report(run.results, run.bundle.manifest, run.networks, run.config.seed)


def summary(run: Run) -> list[str]:
    study = run.results.study
    assert study
    return [
        *([state_tables.agreement(study.agreement)] if study.agreement else []),
        tables.as_text(state_tables.winners(study)),
        tables.as_text(state_tables.areas(run.results)),
        *(f"Left out {name!r}: {why}." for name, why in study.passed_over.items()),
    ]
