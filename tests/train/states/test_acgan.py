"""The AC-GAN, as users' own pipelines would meet it."""

from contextlib import suppress
from unittest import SkipTest

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.pipeline import make_pipeline
from imblearn.utils.estimator_checks import estimator_checks_generator
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.utils import estimator_checks

from affectedge.train.nn.loop import one_thread
from affectedge.train.states.acgan import ACGAN, ACGANClassifier, wasserstein


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    with one_thread():
        yield


def rows(seed=0, common=700, rare=100):
    """The rare class lies apart, and its first two columns go together. Scales differ widely."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(common + rare, 3)), np.repeat(["calm", "cross"], [common, rare])
    x[common:, 1] = 0.9 * x[common:, 0] + 0.4 * x[common:, 1]
    x[common:] += [1.5, 0, -1]
    return x * [1, 1000, 0.01] + [0, 5000, 0], y


@given(st.integers(1, 60), st.integers(1, 60), st.integers(0, 99))
@settings(max_examples=15)
def test_the_distance_is_scipys(n, m, seed):
    rng = np.random.default_rng(seed)
    batches, real = rng.normal(size=(2, n, 3)).round(1), rng.normal(size=(m, 3))
    wanted = [np.mean(list(map(stats.wasserstein_distance, b.T, real.T))) for b in batches]
    np.testing.assert_allclose(wasserstein(batches, np.sort(real, axis=0)), wanted)


def test_new_rows_are_like_the_rare_class_and_the_filter_keeps_the_closest():
    x, y = rows()
    sampler = ACGAN(random_state=0)
    more, labels = sampler.fit_resample(x, y)
    real, made = x[y == "cross"], more[len(x) :]
    np.testing.assert_array_equal(more[: len(x)], x)
    assert labels[len(x) :].tolist() == ["cross"] * 600
    assert (np.abs(made.mean(axis=0) - real.mean(axis=0)) < 0.25 * real.std(axis=0)).all()
    np.testing.assert_allclose(made.std(axis=0), real.std(axis=0), rtol=0.25)
    assert np.corrcoef(made.T)[0, 1] > 0.75
    assert not np.isin(made[:, 0], real[:, 0]).any()

    real, rng = np.sort(sampler.scaler_.transform(real), axis=0), np.random.default_rng(0)
    kept, plain = sampler.gan_.filtered(1, 2000, real, rng), sampler.gan_.generate(1, 2000, rng)
    kept, plain = (wasserstein(each.reshape(-1, 50, 3), real).mean() for each in (kept, plain))
    assert kept < 0.85 * plain


def test_it_works_in_a_pipeline_and_repeats_with_its_seed():
    x, y = rows()
    sampler = ACGAN(random_state=1, steps=100, wasserstein=False, sampling_strategy=0.5)
    model = make_pipeline(sampler, LogisticRegression(solver="newton-cholesky"))
    assert cross_val_score(model, x, y, cv=2, scoring="roc_auc").min() > 0.8
    sampler.set_params(steps=5)
    first, second = (clone(sampler).fit_resample(x, y)[0] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert len(first) == 700 + 350
    assert not np.array_equal(first, sampler.set_params(random_state=2).fit_resample(x, y)[0])


def test_the_discriminator_classifies_unseen_rows():
    model, (x, y) = ACGANClassifier(random_state=0, steps=200).fit(*rows()), rows(1)
    assert roc_auc_score(y, model.predict_proba(x)[:, 1]) > 0.9
    assert np.mean(model.predict(x) == y) > 0.8


def test_imbalanced_learns_own_checks():
    checks = list(estimator_checks_generator(ACGAN(steps=2, random_state=0)))
    assert len(checks) > 10
    for estimator, check in checks:
        with suppress(SkipTest):  # those that need pandas
            check(estimator)


@pytest.mark.slow
@estimator_checks.parametrize_with_checks([ACGANClassifier(steps=20, random_state=0)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)
