"""The task of following a continuous trace, such as arousal."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from ..benchmarks.report import tables
from ..benchmarks.report.results import Accuracy, Results
from ..edge import Manifest, Network
from ..edge.samples import Samples
from ..train import defaults
from ..train.data.windows import Data, prepare
from ..train.logs import datasets
from ..train.logs.sessions import Log
from ..train.states.options import modalities
from ..train.traces import baselines
from . import reading
from .config import Config
from .run import Run

log = logging.getLogger(__name__)


def read(config: Config) -> Data:
    source = reading.read_source(config)
    data = prepare(source, config.seed, config.events, config.window, config.label_delay)
    return checked(config, source, data, config.modality)


def checked(config: Config, source: Log, data: Data, modality: Sequence[str]) -> Data:
    """With its modalities, once it has been announced and found to be within the limits."""
    framing = data.framing
    if modality:
        framing = replace(framing, modalities=modalities(framing.features, modality))
    reading.check_size(config, framing.window_ticks * len(framing.features))
    counts = "/".join(str(len(part.names)) for part in data.parts.values())
    players = f"{counts} {'simulated ' * data.simulated}players to train, validate and test"
    reading.announce(source, framing.features, players, data.left_out)
    return replace(data, framing=framing)


def accuracy_of(network: Network, validation: Samples, test: Samples) -> Accuracy:
    model = partial(network, dtype=np.float32 if network.pixels else np.float64)
    return Accuracy.of(lambda samples: samples.through(model), validation, test)


def train(config: Config, data: Data) -> Run:
    log.info("training with the %s recipe", config.recipe)
    from ..train.traces import (
        recipes,
    )  # torch takes seconds to import, so bad input is refused first

    return run_of(config, data, recipes.train(data, config.recipe, config.hidden, config.seed))


def run_of(
    config: Config, data: Data, dense: Network, beside: Sequence[str] = baselines.USUAL
) -> Run:
    """A run of a dense network, scored beside these baselines."""
    accuracy = {
        name: Accuracy.of(baselines.BASELINES[name](data), data.validation, data.test)
        for name in beside
    }
    accuracy["dense"] = accuracy_of(dense, data.validation, data.test)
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


def lessons(run: Run, data: Data) -> tuple[Samples, Samples]:
    return data.train, data.validation


def scored(run: Run, name: str, network: Network) -> Results:
    found = accuracy_of(network, run.validation, run.holdout)
    return replace(run.results, accuracy={**run.results.accuracy, name: found})


def report(run: Run) -> bytes:
    from ..benchmarks.report.pages import report as page

    assert run.bundle
    return page(run.results, run.bundle.manifest, run.networks, run.holdout, run.config.seed)


def summary(run: Run) -> list[str]:
    return [tables.as_text(tables.accuracy(run.results, run.networks))]
