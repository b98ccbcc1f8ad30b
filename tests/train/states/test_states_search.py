"""Selection, balancing, fusion and scoring, and that nothing leaks between folds."""

from itertools import product

import numpy as np
import pytest
from scipy import special
from sklearn import metrics
from sklearn.feature_selection import SelectKBest, chi2

from affectedge.edge.metrics import auc
from affectedge.train.data import splits
from affectedge.train.defaults import BALANCES, CLASSIFIERS
from affectedge.train.findings import DetectorRecipe
from affectedge.train.states import classifiers, scores, selection
from affectedge.train.states.classifiers import Calibration, TrainingSet, vote
from affectedge.train.states.options import SearchOptions
from affectedge.train.states.search import DetectorSearch, views
from affectedge.train.states.study import workers

CHANNELS = [("game", "values")] * 6 + [("body", "spatial")] * 6 + [("body", "temporal")] * 6


def table(seed=0, rows=300, signal=1.0):
    """Each channel's first column says something. Each player has a level of their own."""
    rng, players = np.random.default_rng(seed), np.arange(rows) // 15
    y = rng.random(rows) < 0.2
    x = rng.normal(size=(rows, 18)) + 0.3 * rng.normal(size=(rows, 18))[players]
    x[:, ::6] += signal * y[:, None]
    return np.tanh(x / 2).astype(np.float32), y, players


def detector_search(x, y, players, count=3, **search):
    dealt = splits.stratified_folds(y, players, count, np.random.default_rng(0))
    return DetectorSearch(
        lambda _: x, CHANNELS, y, players, dealt, SearchOptions(select=3, **search), 0
    ), dealt


@pytest.fixture
def pool():
    with workers() as threads:
        yield threads


def test_forward_selection_finds_what_is_not_linear_and_skips_what_is_repeated():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (600, 90))
    x[:, 80] = x[:, 3]
    y = (x[:, 3] + 3 * x[:, 3] * x[:, 70] + 2 * np.abs(x[:, 41])) > 1.3
    chosen = selection.forward(x, y, 3, lambda: splits.fold_pairs(np.arange(600) % 4))
    assert set(np.where(chosen == 80, 3, chosen)) == {3, 41, 70}


def test_chi_squared_is_scikit_learns():
    x, y, _ = table()
    wanted = SelectKBest(chi2, k=5).fit((x + 1) / 2, y).get_support(indices=True)
    assert sorted(selection.chi_squared(x, y, 5, list)) == wanted.tolist()


def test_the_fusions_select_as_the_paper_says():
    found = views(CHANNELS, SearchOptions(grid="full"))
    game, spatial, temporal = (tuple(range(start, start + 6)) for start in (0, 6, 12))
    assert found["Early Fusion 1"] == (((game + spatial + temporal, 12),),)
    assert found["Early Fusion 2"] == (((spatial, 4), (temporal, 4), (game, 4)),)
    assert found["Late Fusion"] == (*found["body alone"], *found["game alone"])
    assert found["body, Early Fusion 2"] == (((spatial, 6), (temporal, 6)),)
    assert len(found) == 7
    confidences = np.array([[0.9, 0.2], [0.5, 0.1]])
    np.testing.assert_allclose(special.expit(vote(special.logit(confidences))), [0.7, 0.15])


@pytest.fixture
def _brief_gans(monkeypatch):
    train = classifiers.Gan.train
    monkeypatch.setattr(classifiers.Gan, "train", lambda x, y, rng: train(x, y, rng, steps=20))


@pytest.mark.usefixtures("_brief_gans")
@pytest.mark.parametrize("rare", [1, 3, 60, 290])
def test_each_balancing_evens_the_classes_and_keeps_the_real_rows(rare):
    x, y = table()[0], np.arange(300) < rare
    training = TrainingSet(x, y, 0)
    for how in BALANCES:
        more, labels = training.balanced(how)
        np.testing.assert_array_equal(more[:300], x)
        assert labels.mean() == (y.mean() if how == "none" else 0.5)
        copies = np.isin(more[300:, 0], x[y == (rare < 150), 0])
        assert (copies == (how == "clone" or (how, rare) == ("smote", 1))).all()


@pytest.mark.usefixtures("_brief_gans")
def test_every_classifier_learns(pool):
    (x, y, _), (unseen, answers, _) = table(signal=1.5), table(1, signal=1.5)
    training = TrainingSet(x[:, ::6], y, 0)
    for name in CLASSIFIERS:
        found = training.fit(name, "smote")(unseen[:, ::6])
        assert auc(found, answers) > 0.9, name
        assert np.mean((found > 0) == answers) > 0.8, name


@pytest.mark.usefixtures("_brief_gans")
def test_no_synthetic_row_reaches_a_test_fold_and_no_test_row_is_learnt(pool, monkeypatch):
    x, y, players = table()
    calls, real_fit = [], classifiers._FITS["logistic"]

    def spy(rows, labels, seed):
        model = real_fit(rows, labels, seed)
        return lambda scored: calls.append((rows, scored)) or model(scored)

    monkeypatch.setitem(classifiers._FITS, "logistic", spy)
    found, dealt = detector_search(x, y, players)
    recipes = list(product(["Early Fusion 1"], ["forward", "chi2"], BALANCES, ["logistic"]))
    found.add(recipes, pool)
    owner = {value: players[row] for (row, _), value in np.ndenumerate(x.astype(float))}
    assert len(calls) >= 3 * len(BALANCES)
    assert any(not np.isin(rows, x).all() for rows, _ in calls)
    for rows, scored in calls:
        assert np.isin(scored, x).all()
        whose = [{owner.get(value) for value in part[:, 0].tolist()} for part in (rows, scored)]
        assert len(scored) == 15 * len(whose[1])
        assert len(whose[0] - {None} - whose[1]) == 20 - len(whose[1])

    # A fold's own labels change nothing that is said of it, whatever is selected or made up.
    flipped = y ^ (dealt == 0)
    second = DetectorSearch(
        lambda _: x, CHANNELS, flipped, players, dealt, SearchOptions(select=3), 0
    )
    second.add(recipes, pool)
    for recipe, before in found.log_odds.items():
        assert ((second.log_odds[recipe] == before) == (dealt == 0)).all()


def test_shuffled_labels_give_chance(pool):
    recipe = "Early Fusion 1", "forward", "smote", "svm"
    areas = []
    for seed in range(9):
        x, y, players = table(seed)
        found, _ = detector_search(
            x, np.random.default_rng(seed).permutation(y) if seed else y, players
        )
        found.add([recipe], pool)
        areas.append(found.trials[DetectorRecipe(*recipe)].scores["auc"])
    assert areas[0] > 0.8
    assert np.mean(areas[1:]) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("by", ["auc", "kappa"])
def test_fusion_wins_where_modalities_add_up_and_the_full_grid_is_full(pool, by):
    few = {"classifier": ("bayes", "logistic"), "balance": ("smote", "none"), "choose_by": by}
    found, _ = detector_search(*table(rows=450), **few, grid="full")
    winner = found.run(pool)
    assert len(found.trials) == 7 * 2 * 2 * 2
    assert winner.scores[by] == max(trial.scores[by] for trial in found.trials.values())
    assert "body" not in winner.recipe.view
    assert "game" not in winner.recipe.view


def test_calibration_returns_to_the_true_rate():
    rng = np.random.default_rng(0)
    y = rng.random(40_000) < 0.04
    balanced = 1.5 * (rng.normal(size=len(y)) + 1.5 * y - 0.75)  # the odds at equal rates
    found = special.expit(Calibration.fit(balanced, y)(balanced))
    assert found.mean() == pytest.approx(y.mean())
    assert np.abs(found - special.expit(balanced + special.logit(0.04))).mean() < 0.004


def test_scores_are_scikit_learns_and_intervals_resample_players():
    rng, players = np.random.default_rng(0), np.repeat([3, 8, 9, 20, 21, 40], 50)
    y = rng.random(300) < 0.3
    p = special.expit(y * players / 15 + rng.normal(size=300)).round(1)
    found = scores.held_out(p, y, players, 0.6)
    called = {
        "kappa": metrics.cohen_kappa_score,
        "accuracy": metrics.accuracy_score,
        "f1": metrics.f1_score,
        "precision": metrics.precision_score,
        "recall": metrics.recall_score,
    }
    wanted = {name: score(y, p > 0.6) for name, score in called.items()}
    assert found.values == pytest.approx({"auc": metrics.roc_auc_score(y, p), **wanted})
    assert np.mean(found.roc) == pytest.approx(found.values["auc"], abs=0.01)

    draws = np.arange(300).reshape(6, 50)[rng.integers(6, size=(1000, 6))].reshape(1000, -1)
    ends = np.quantile([auc(p[rows], y[rows]) for rows in draws], [0.025, 0.975])
    np.testing.assert_allclose(found.intervals["auc"], ends, atol=0.015)
    assert not scores.held_out(p, y, 0 * players, 0.6).intervals

    best = max(metrics.cohen_kappa_score(y, p > cut) for cut in np.unique(p))
    assert metrics.cohen_kappa_score(y, p > scores.best_threshold(p, y)) == pytest.approx(best)
