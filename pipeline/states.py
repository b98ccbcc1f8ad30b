"""The task of detecting states, such as boredom, from timed observations."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from ..benchmarks.report import state_tables, tables
from ..benchmarks.report.results import Results
from ..edge import Manifest, Network
from ..edge.samples import Samples
from ..train import defaults
from ..train.logs import datasets
from ..train.logs.sessions import Log
from ..train.privileged import lab
from ..train.states.data import Observed, prepare
from ..train.states.features import bank
from ..train.states.lessons import Lessons
from . import reading
from .config import Config
from .run import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Read:
    seen: Observed  # what a game has
    whole: Observed | None = None  # with the privileged columns, if there are any

    def fingerprint(self) -> str:
        return self.seen.fingerprint() + (self.whole.fingerprint() if self.whole else "")


def read(config: Config) -> Read:
    search, source = config.search, reading.read_source(config)

    def prepared(part: Log, modality: Sequence[str]) -> Observed:
        shared = config.seed, config.events, config.window, modality, config.states, config.folds
        return prepare(part, *shared, by_row=bool(config.observer))

    if privileged := lab.privileged_names(source.features, config.privileged):
        public, everything = lab.separate(source, privileged)
        data = prepared(public, lab.public_modalities(config.modality, source, privileged))
        with lab.unannounced():
            whole = prepared(everything, ())
    else:
        data, whole = prepared(source, config.modality), None
    statistics = len(bank(data.framing, config.joints).statistics)
    reading.check_size(config, min(statistics, 64 * search.select), len(data.states))
    counts = f"{len(data.development.names)}/{len(data.test.names)}"
    players = f"{counts} {'simulated ' * data.simulated}players to develop and test"
    reading.announce(source, data.framing.features, players, data.left_out)
    if data.agreement:
        log.info("  %s", state_tables.agreement(data.agreement))
    for name, why in data.passed_over.items():
        log.warning("left out the state %r: %s", name, why)
    return Read(data, whole)


def train(config: Config, data: Read) -> Run:
    return _train(config, data.seen, data.whole, data.fingerprint())


def _train(config: Config, data: Observed, whole: Observed | None, fingerprint: str) -> Run:
    from ..train.privileged.states import teach
    from ..train.states import device, study  # these import torch, which takes seconds

    whole_session = config.statistics == "session"
    detectors = study.study(data, config.search, config.seed, config.joints, whole_session)
    detection, alphas = study.tested(data, detectors), dict[str, float]()
    if whole:
        log.info("teaching the winners")
        settings = config.select, config.seed, config.alpha, config.joints
        detectors, alphas = teach(detectors, data, whole, *settings)
        if any(alphas.values()):
            detection["taught winner"] = study.tested(data, detectors)["winner"]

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
        fingerprint=fingerprint,
        study=detectors.study,
        detection=detection,
        alphas=alphas,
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


def lessons(run: Run, data: Read) -> tuple[Samples, Samples]:
    """In both, sensors sometimes drop out, so that pruning keeps what the network does then."""
    return Lessons.draw(data.seen, run.config.seed).seen, run.validation


def scored(run: Run, name: str, network: Network) -> Results:
    from ..train.states.scores import of_network

    assert run.results.study
    found = of_network(network, run.holdout, run.manifest.framing, run.results.study)
    return replace(run.results, detection={**run.results.detection, name: found})


def report(run: Run) -> bytes:
    from ..benchmarks.report.pages import state_report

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
