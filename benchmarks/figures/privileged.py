"""These parts measure what a teacher gives a student without privileged columns, on real data."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...pipeline.config import Config
from ...pipeline.reading import paired_trace_data
from ...train.privileged.data import PairedStates, same_moments, separate_privileged
from ...train.privileged.states import PrivilegedStateEstimator
from ...train.privileged.traces import PrivilegedEstimator
from ...train.states.data import prepare
from ...train.states.estimator import StateEstimator
from ...train.states.options import SearchOptions
from ...train.traces.estimator import TraceEstimator
from ..sweep.page import Mean
from .common import DATA_SET, SEEDS, Figure, held_out, show
from .states import stress_log

OPPONENTS = ("bot*", "visibleBotCount")
SKIN = ("EDA", "TEMP")
DEFAULT, UNTAUGHT, FUSION = "default student", "no teacher", "fusion"
_ALPHAS = {DEFAULT: None, "alpha 0.5": 0.5}


def compared(title: str, scores: Mapping[str, Sequence[float]], alphas: list[float]) -> Figure:
    """Print each model's mean score and paired differences, and judge the default student's."""

    def lead(name: str, rival: str) -> Mean:
        return Mean.of([a - b for a, b in zip(scores[name], scores[rival], strict=True)])

    rivals = [name for name in (UNTAUGHT, FUSION) if name in scores]
    rows = [
        [name, f"{Mean.of(found):.4f}", *(f"{lead(name, rival):+.4f}" for rival in rivals)]
        for name, found in scores.items()
    ]
    show([title, "mean, 95% interval", *(f"minus {name}" for name in rivals)], rows)
    print(f"The default's alphas: {alphas}\n")
    gain = lead(DEFAULT, UNTAUGHT)
    return Figure(f"{title}: default minus no teacher", f"{gain:+.4f}", ">= 0", gain.value >= 0)


def opponents() -> Iterator[Figure]:
    alphas, scores = list[float](), defaultdict(list)
    for seed in SEEDS:
        data = paired_trace_data(Config(logs=(DATA_SET,), privileged=OPPONENTS, seed=seed))
        plain = TraceEstimator(seed=seed)
        models = {name: PrivilegedEstimator(plain, a).fit(data) for name, a in _ALPHAS.items()}
        models |= {UNTAUGHT: plain.fit(data.student), FUSION: plain.fit(data.teacher)}
        alphas += models[DEFAULT].alphas.values()
        for name, model in models.items():
            scores[name].append(held_out(model))
    yield compared(f"{DATA_SET}, test CCC", scores, alphas)


def skin() -> Iterator[Figure]:
    """Hold out each fifth of the participants in turn. Only SMOTE balances, to save time."""
    plain = StateEstimator(SearchOptions(balance=("smote",)))
    alphas, scores = list[float](), defaultdict(list)
    for fold in range(5):
        data = PairedStates(
            *(prepare(log, test_fold=fold) for log in separate_privileged(stress_log(), SKIN))
        )
        models = {name: PrivilegedStateEstimator(plain, a).fit(data) for name, a in _ALPHAS.items()}
        fused = replace(data.teacher, test=same_moments(data.teacher.test, data.student.test))
        models |= {UNTAUGHT: plain.fit(data.student), FUSION: plain.fit(fused)}
        alphas += models[DEFAULT].alphas.values()
        for name, model in models.items():
            scores[name].append(held_out(model))
    yield compared("stress-predict, test AUC", scores, alphas)
