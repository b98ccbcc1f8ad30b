"""These parts measure the state detectors, on stress-predict and the simulated play-test."""

import functools
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy import special, stats
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ...edge import Floats, InputError, Ints
from ...edge.metrics import auc
from ...train.data import splits
from ...train.defaults import BALANCES, CLASSIFIERS, FUSIONS
from ...train.estimator import shrink
from ...train.logs import datasets
from ...train.logs.columns import LogOptions
from ...train.logs.reader import Log, read_log
from ...train.nn.loop import one_thread
from ...train.states import selection, study
from ...train.states.baselines import BASELINES
from ...train.states.data import StateData, prepare
from ...train.states.dropout import without_modality
from ...train.states.estimator import StateEstimator
from ...train.states.features import feature_bank
from ...train.states.options import GANS, SearchOptions
from ...train.states.search import DetectorSearch
from ..sweep.page import Mean
from .common import Figure, at_least, show
from .startup import metered

MODALITIES = ("heart=HR,respr", "skin=EDA,TEMP")
_WARM_UP_SECONDS = 120  # the breathing rate is constant for about 90 s, and so tells the time
_RARE = 0.04


def _folder() -> Path:
    folder = Path(os.environ.get("AFFECTEDGE_DATA", "")) / "stress-predict"
    if not folder.is_dir():
        raise InputError(f"{folder} is missing; docs/results.md says what it holds")
    return folder


@functools.cache
def _log(source: str, *observers: str) -> Log:
    with datasets.locate([source]) as paths:
        return read_log(paths, LogOptions(), observers=observers)


def stress_log() -> Log:
    return _log(str(_folder()), "Label")


def stress(test_fold: int = 0) -> StateData:
    return prepare(stress_log(), modality=MODALITIES, test_fold=test_fold)


def simulated() -> StateData:
    return prepare(_log("simulated-states", "first", "second"))


def _outer_fold(data: StateData) -> dict[str, Floats]:
    """Do all that a default build does, and return each model's outputs for the test players."""
    estimator, test = StateEstimator(), data.test
    detectors = estimator.find_detectors(data)
    network = shrink(estimator.distil(data, detectors)).network
    print(*(state.winner.recipe for state in detectors.study.states.values()), network.shape)
    present = data.development.labels[:, 0] > 0
    outputs = {
        "winner": special.expit(detectors(test.windows)),
        "heart alone": detectors(test.windows, ("skin",)),
        "skin alone": detectors(test.windows, ("heart",)),
        **{kind: fit(data.development, present)(test) for kind, fit in BASELINES.items()},
        "exported": test.predict_with(network),
    }
    for name in ("heart", "skin"):
        outputs[f"exported, without {name}"] = without_modality(
            test, data.framing, name
        ).predict_with(network)
    return outputs


def fusion() -> Iterator[Figure]:
    """Hold out each fifth of the participants in turn, from the choice of winner too."""
    areas, later, rates = defaultdict(list), defaultdict(list), []
    for data in map(stress, range(5)):
        found, labels = _outer_fold(data), data.test.labels
        warm = data.test.seconds > _WARM_UP_SECONDS
        rates.append((found["exported"].mean(), labels.mean()))
        for name, scores in found.items():
            areas[name].append(auc(scores, labels))
            later[name].append(auc(scores[warm], labels[warm]))

    def lead(of: dict[str, list[float]], name: str) -> Floats:
        return np.asarray(np.subtract(of["winner"], of[name]))

    rows = [
        [name, " ".join(f"{area:.3f}" for area in areas[name])]
        + [f"{Mean.of(v):.3f}" for of in (areas, later) for v in (of[name], lead(of, name))]
        for name in areas
    ]
    show(["model", "by fold", "AUC", "winner's lead", "after the warm-up", "winner's lead"], rows)
    print("mean probability {:.3f}, true rate {:.3f}\n".format(*np.mean(rates, axis=0)))
    for name, target in (("heart alone", 0), ("skin alone", 0), ("logistic", 0.03)):
        gain = lead(areas, name).mean()
        yield Figure(f"fused AUC over {name}", f"{gain:+.3f}", f"> {target:+}", gain > target)
    gap = -lead(areas, "exported").mean()
    yield Figure("exported AUC less the winner's", f"{gap:+.3f}", "within 0.01", abs(gap) <= 0.01)


def _thinned(data: StateData, seed: int) -> StateData:
    present = data.development.labels[:, 0] > 0
    count = round((~present).sum() * _RARE / (1 - _RARE))
    some = np.random.default_rng(seed).choice(np.flatnonzero(present), count, replace=False)
    kept = np.union1d(some, np.flatnonzero(~present))
    return replace(data, development=data.development.take(kept), folds=data.folds[kept])


def _by_balance(data: StateData) -> Iterator[Floats]:
    """Yield each state's AUCs with Early Fusion 2, as [balance, classifier, fold]."""
    samples, view = data.development, FUSIONS["early2"]
    features = feature_bank(data.framing).fitted(samples.windows)
    channels = [statistic.channel for statistic in features.statistics]
    tables, parts = study.scaled_tables(data, features), splits.fold_pairs(data.folds)
    for labels in samples.labels.T:
        present, players = labels > 0, samples.players
        search = DetectorSearch(tables, channels, present, players, data.folds, SearchOptions(), 0)
        with study.workers() as pool:
            search.add(product([view], ["forward"], BALANCES, CLASSIFIERS), pool)
        found = np.full((len(BALANCES), len(CLASSIFIERS), len(parts)), np.nan)
        for recipe, scores in search.log_odds.items():
            place = list(BALANCES).index(recipe.balance), list(CLASSIFIERS).index(recipe.classifier)
            found[place] = [auc(scores[rows], labels[rows]) for _, rows in parts]
        yield found


def balancing() -> Iterator[Figure]:
    """Compare balancing methods. This sets a default, so only development players score them."""
    data = stress()
    cases = {
        "stress-predict": [data],
        "thinned to 4%": [_thinned(data, seed) for seed in range(3)],
        "simulated": [simulated()],
    }
    better = []
    for title, repeats in cases.items():
        areas = np.mean([found for each in repeats for found in _by_balance(each)], axis=0)
        shared = dict(zip(BALANCES, areas[:, :-1].mean(axis=1), strict=True))  # -> [fold]
        rows = []
        for name, own in zip(BALANCES, areas.mean(axis=2), strict=True):
            cells = (f"{area:.3f}".replace("nan", "-") for area in (*own, shared[name].mean()))
            rows.append([BALANCES[name], *cells, f"{Mean.of(shared[name] - shared['smote']):+.3f}"])
        show([title, *CLASSIFIERS, "mean of five", "less SMOTE's"], rows)
        for gan in GANS if title != "simulated" else ():
            test = stats.ttest_rel(shared[gan], shared["smote"])
            if test.confidence_interval().low > 0:
                better.append(gan)
    default, found = SearchOptions().balance[0], ", ".join(better) or "neither"
    met = default in (better or ["smote"])
    yield Figure("AC-GANs that clearly beat SMOTE on real data", found, f"default: {default}", met)


def _problems(columns: int, draws: int) -> Iterator[tuple[Floats, Floats, Ints, Floats, Floats]]:
    """Yield paper-sized problems: rows, labels and players to fit; rows and labels to test."""
    for data in (stress(), simulated()):
        samples = data.development
        tables = study.scaled_tables(data, feature_bank(data.framing).fitted(samples.windows))
        for number, (seen, unseen) in enumerate(splits.fold_pairs(data.folds) * draws):
            draw, fold = divmod(number, 5)
            rng = np.random.default_rng(number)
            labels = samples.labels[:, (fold + draw) % len(data.states)]
            x = rng.permutation(tables(fold), axis=1)[:, :columns]
            rows = np.sort(rng.permutation(seen)[:600])
            yield x[rows], labels[rows], samples.players[rows], x[unseen], labels[unseen]


def against_peer(count: int, columns: int, draws: int) -> tuple[float, Floats]:
    """Return the speed-up and each problem's gain in AUC. The peer's own SVM judges both."""
    svm = make_pipeline(StandardScaler(), SVC(gamma=0.5 / count, class_weight="balanced"))
    seconds, areas = defaultdict(list), defaultdict(list)
    for x, labels, players, unseen, answers in _problems(columns, draws):
        dealt = splits.stratified_folds(labels, players, 4, np.random.default_rng(0))
        inner = functools.partial(splits.fold_pairs, dealt)
        peer = SequentialFeatureSelector(
            svm[-1], n_features_to_select=count, scoring="roc_auc", cv=inner()
        )
        for name in ("ours", "scikit-learn"):
            with one_thread():
                start = time.process_time()
                if name == "ours":
                    chosen = selection.forward(x, labels > 0, count, inner)
                else:
                    chosen = peer.fit(svm[0].fit_transform(x), labels).get_support(indices=True)
                seconds[name].append(time.process_time() - start)
            scores = svm.fit(x[:, chosen], labels).decision_function(unseen[:, chosen])
            areas[name].append(auc(scores, answers))
    gains = {name: np.subtract(own, areas["scikit-learn"]) for name, own in areas.items()}
    rows = [
        [n, f"{np.mean(seconds[n]):.3f}", f"{np.mean(areas[n]):.3f}", f"{Mean.of(gains[n]):+.3f}"]
        for n in areas
    ]
    show([f"{count} of {columns}", "CPU seconds", "AUC on unseen players", "less the peer's"], rows)
    return sum(seconds["scikit-learn"]) / sum(seconds["ours"]), gains["ours"]


def forward_selection() -> Iterator[Figure]:
    """Compare on ten large problems and thirty small ones, which the peer has time for."""
    cases = against_peer(12, 96, 1), against_peer(6, 32, 3)
    yield at_least("forward selection", min(ratio for ratio, _ in cases), 2)
    gain = np.concatenate([gains for _, gains in cases]).mean()
    yield Figure("its AUC less the peer's", f"{gain:+.3f}", ">= -0.01", gain >= -0.01)


def whole_build() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        build = ("build", str(_folder()), "--task", "states", "--out", f"{scratch}/run")
        seconds, memory = metered("-m", "affectedge", *build, "--modality", ",".join(MODALITIES))
    measured = f"{seconds:.0f} s, {memory:.2f} GB"
    yield Figure("default build of states", measured, "< 180 s", seconds < 180)
