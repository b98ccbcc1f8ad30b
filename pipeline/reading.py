"""This module reads the logs that a Config names, and turns them into each estimator's data."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from ..benchmarks.report import state_tables
from ..edge import InputError
from ..edge.errors import require
from ..train import defaults
from ..train.data import windows
from ..train.data.dataset import Dataset, TraceData
from ..train.data.modalities import modalities
from ..train.logs import datasets
from ..train.logs.reader import read_log
from ..train.logs.sessions import Log
from ..train.pixels.videos import VideoOptions
from ..train.privileged import data as privileged
from ..train.pruning.user_scores import check_pruner
from ..train.states import data as states
from ..train.states.features import feature_bank
from .config import Config

log = logging.getLogger(__name__)

AnyData = TraceData | privileged.PairedSplit | states.StateData | privileged.PairedStates


def read_data(config: Config) -> AnyData:
    """Check the options, and then read the data of the task that they ask for."""
    check_pruner(config.pruner)
    config.check_task()
    if config.task == "states":
        return paired_state_data(config) if config.privileged else state_data(config)
    return paired_trace_data(config) if config.privileged or config.video else trace_data(config)


def read_logs(config: Config) -> Log:
    with datasets.locate(config.logs) as paths:
        options, observers = config.log_options, config.observers
        return read_log(paths, options, need_features=not config.video, observers=observers)


def video_options(config: Config, folder: str) -> VideoOptions:
    return VideoOptions(Path(folder), config.video_offset, config.video_slack, config.game)


def paired_data(config: Config, source: Log) -> privileged.PairedData:
    logged = privileged.PairedData.of(source, config.privileged, config.events)
    if not config.video:
        return logged
    require("video")
    from ..train.pixels.data import VideoData

    return VideoData.with_videos(
        logged, video_options(config, config.video), config.frames_per_window
    )


def trace_data(config: Config) -> TraceData:
    source = read_logs(config)
    data = windows.prepare(source, config.seed, config.events, config.window, config.label_delay)
    return _checked_trace(config, source, data, config.modality)


def paired_trace_data(config: Config) -> privileged.PairedSplit:
    paired = paired_data(config, source := read_logs(config))
    split = paired.split(config.seed, config.window, config.label_delay)
    modality = privileged.public_modalities(config.modality, source, paired.privileged)
    return replace(split, student=_checked_trace(config, source, split.student, modality))


def _checked_trace(
    config: Config, source: Log, data: TraceData, modality: Sequence[str]
) -> TraceData:
    """Assign modalities, check the size limits, and log what was read."""
    framing = data.framing
    if modality:
        framing = replace(framing, modalities=modalities(framing.features, modality))
    check_size(config.hidden, framing.window_ticks * len(framing.features))
    _log_summary(source, data, "train, validate and test")
    return replace(data, framing=framing)


def state_data(config: Config) -> states.StateData:
    source = read_logs(config)
    return _checked_states(config, source, _prepare_states(config, source, config.modality))


def paired_state_data(config: Config) -> privileged.PairedStates:
    source = read_logs(config)
    names = privileged.privileged_names(source.features, config.privileged)
    public, everything = privileged.separate_privileged(source, names)
    modality = privileged.public_modalities(config.modality, source, names)
    student = _prepare_states(config, public, modality)
    with privileged.without_warnings():
        teacher = _prepare_states(config, everything, ())
    return privileged.PairedStates(_checked_states(config, source, student), teacher)


def _prepare_states(config: Config, source: Log, modality: Sequence[str]) -> states.StateData:
    settings = config.seed, config.events, config.window, modality, config.states, config.folds
    return states.prepare(source, *settings, by_row=bool(config.observer))


def _checked_states(config: Config, source: Log, data: states.StateData) -> states.StateData:
    """Check the size limits, and log what was read."""
    statistics = len(feature_bank(data.framing, config.joints).statistics)
    check_size(config.hidden, min(statistics, 64 * config.select), len(data.states))
    _log_summary(source, data, "develop and test")
    if data.agreement:
        log.info("  %s", state_tables.agreement(data.agreement))
    for name, why in data.passed_over.items():
        log.warning("left out the state %r: %s", name, why)
    return data


def check_size(hidden: Sequence[int], inputs: int, outputs: int = 1) -> None:
    weights = sum(a * b for a, b in pairwise([inputs, *hidden, outputs]))
    if weights > defaults.MAX_WEIGHTS:
        raise InputError(
            f"the network would have {weights:,} weights and the limit is "
            f"{defaults.MAX_WEIGHTS:,}; choose a smaller --hidden or --window"
        )


def _log_summary(source: Log, data: Dataset, purposes: str) -> None:
    rows, manifest = sum(len(session.times) for session in source.sessions), data.manifest
    features = len(manifest.framing.features)
    what = f"of {features} features" if features else "and their videos"
    counts = "/".join(str(len(part.names)) for part in data.parts.values())
    who = "simulated players" if manifest.simulated else "players"
    log.info("read %s rows %s; %s %s to %s", f"{rows:,}", what, counts, who, purposes)
    for why in dict.fromkeys(data.left_out.values()):
        names = ", ".join(repr(name) for name, reason in data.left_out.items() if reason == why)
        log.info("  left out %s: %s", names, why)
