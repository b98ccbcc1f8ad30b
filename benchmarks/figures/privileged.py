"""What a teacher gives a student that lacks the privileged columns, on real players."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ...edge import Network
from ...train import defaults
from ...train.logs import datasets
from ...train.logs.columns import LogOptions
from ...train.logs.reader import read_log
from ...train.privileged import lab, states, traces
from ...train.states import device, options, study
from ...train.states.data import Observed, prepare
from ...train.states.lessons import Lessons
from ...train.traces import recipes
from ..sweep.page import Mean
from .common import DATA_SET, SEEDS, Figure, show

OPPONENTS = ("bot*", "visibleBotCount")
SKIN = ("EDA", "TEMP")
DEFAULT, UNTAUGHT, FUSION = "default student", "no teacher", "fusion"
_FORCED = 0.5


def compared(title: str, scores: Mapping[str, Sequence[float]], alphas: list[float]) -> Figure:
    """Prints each model's mean score, and its paired differences. Judges the default's."""

    def lead(name: str, rival: str) -> Mean:
        return Mean.of([a - b for a, b in zip(scores[name], scores[rival], strict=True)])

    rivals = [name for name in (UNTAUGHT, FUSION) if name in scores]
    show(
        [title, "mean, 95% interval", *(f"minus {name}" for name in rivals)],
        (
            [name, f"{Mean.of(found):.4f}", *(f"{lead(name, rival):+.4f}" for rival in rivals)]
            for name, found in scores.items()
        ),
    )
    print(f"The default's alphas: {alphas}\n")
    gain = lead(DEFAULT, UNTAUGHT)
    return Figure(f"{title}: default minus no teacher", f"{gain:+.4f}", ">= 0", gain.value >= 0)


def opponents() -> Iterator[Figure]:
    with datasets.locate([DATA_SET]) as paths:
        source = read_log(paths, datasets.with_defaults([DATA_SET], LogOptions()))
    whole, alphas, scores = lab.Lab.of(source, OPPONENTS), [], dict[str, list[float]]()
    for seed in SEEDS:
        views = whole.split(seed, defaults.WINDOW_SECONDS, defaults.LABEL_DELAY_SECONDS)
        taught = traces.teach(views, "default", defaults.HIDDEN, seed)
        alphas.append(taught.alpha)
        students = {DEFAULT: taught.student, UNTAUGHT: taught.students[0]}
        students |= {f"alpha {a:g}": network for a, network in taught.students.items() if a}
        fusion = recipes.train(views.teacher, "default", defaults.HIDDEN, seed)
        for name, network in (students | {FUSION: fusion}).items():
            test = (views.teacher if name == FUSION else views.student).test
            scores.setdefault(name, []).append(test.accuracy(test.through(network)))
    yield compared(f"{DATA_SET}, test CCC", scores, alphas)


def _distilled(detectors: study.Detectors, data: Observed) -> Network:
    drawn = Lessons.draw(data, 0)
    targets = device.taught(drawn, detectors, data.framing)
    return device.distil(
        drawn.seen, targets, *device.inputs_of(detectors, data), defaults.HIDDEN, 0
    )


def skin() -> Iterator[Figure]:
    """Each fifth of the participants is held out in turn. Only SMOTE balances, to save time."""
    folder = Path(os.environ["AFFECTEDGE_DATA"]) / "stress-predict"
    with datasets.locate([str(folder)]) as paths:
        source = read_log(paths, LogOptions(), observers=[options.LABELS])
    search, alphas, scores = options.Search(balance=("smote",)), [], dict[str, list[float]]()
    for fold in range(5):
        data, whole = (prepare(log, test_fold=fold) for log in lab.separate(source, SKIN))
        untaught = study.study(data, search)
        areas = {}
        for name, alpha in ((DEFAULT, None), (UNTAUGHT, 0.0), (f"alpha {_FORCED:g}", _FORCED)):
            detectors, used = untaught, 0.0
            if alpha != 0 and alpha not in areas:
                detectors, chosen = states.teach(untaught, data, whole, search.select, 0, alpha)
                (used,) = chosen.values()
            used = used if alpha is None else alpha
            alphas += [used] * (alpha is None)
            if used not in areas:
                areas[used] = data.test.accuracy(data.test.through(_distilled(detectors, data)))
            scores.setdefault(name, []).append(areas[used])
        fusion, test = (
            _distilled(study.study(whole, search), whole),
            lab.same_moments(whole.test, data.test),
        )
        scores.setdefault(FUSION, []).append(test.accuracy(test.through(fusion)))
    yield compared("stress-predict, test AUC", scores, alphas)
