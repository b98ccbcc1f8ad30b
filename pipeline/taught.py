"""The task of following a trace with less than the lab has: `--privileged`, and `--video`."""

import logging
import math
from dataclasses import replace

from ..benchmarks.report.results import Accuracy
from ..edge.arrays import evenly
from ..edge.samples import Samples
from ..edge.screen import SIZE
from ..train.privileged.lab import Views, public_modalities
from ..train.traces import baselines
from . import reading, traces
from .config import Config
from .run import Run
from .traces import report, scored, summary

__all__ = ["lessons", "read", "report", "scored", "summary", "train"]

log = logging.getLogger(__name__)

_CALIBRATION, _VALIDATION, _TEST = 128, 1024, 8192  # windows of pixels; each takes milliseconds


def read(config: Config) -> Views:
    source = reading.read_source(config)
    lab = reading.lab(config, source)
    views = lab.split(config.seed, config.window, config.label_delay)
    if config.video:
        counts = map(len, views.student.parts.values())
        views = views.take(list(map(evenly, counts, (math.inf, _VALIDATION, _TEST))))
    modality = public_modalities(config.modality, source, lab.privileged)
    return replace(views, student=traces.checked(config, source, views.student, modality))


def train(config: Config, data: Views) -> Run:
    log.info("training a student with the %s recipe", config.recipe)
    from ..train.pixels import recipe  # these import torch, which takes seconds
    from ..train.privileged.traces import teach

    student, teacher = data.student, data.teacher
    taught = teach(data, config.recipe, config.hidden, config.seed, config.alpha)
    beside = ["clock"] if config.video else baselines.USUAL
    run = traces.run_of(config, student, taught.student, beside)

    accuracy = dict(run.results.accuracy)
    if config.video:
        accuracy["ridge"] = Accuracy.of(recipe.ridge(student), student.validation, student.test)
    if taught.alpha and (untaught := taught.students.get(0)):
        accuracy["untaught"] = traces.accuracy_of(untaught, student.validation, student.test)
    if taught.teacher:
        accuracy["teacher"] = Accuracy.of(taught.teacher, teacher.validation, teacher.test)
    alphas = {student.output: taught.alpha}
    results = replace(run.results, accuracy=accuracy, alphas=alphas, fingerprint=data.fingerprint())
    if not config.video:
        return replace(run, results=results)
    manifest = replace(run.manifest, screen=(config.frames_per_window, *SIZE))
    calibration = student.train.at_most(_CALIBRATION)
    return replace(run, results=results, manifest=manifest, calibration=calibration)


def lessons(run: Run, data: Views) -> tuple[Samples, Samples]:
    return data.student.train, data.student.validation
