from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from affectedge.edge.metrics import ccc
from affectedge.train.data.scaling import input_scaling
from affectedge.train.nn.loop import ccc_loss
from affectedge.train.traces import baselines, recipes
from affectedge.train.traces.ensemble import standardised
from helpers import trained


@pytest.mark.parametrize("recipe", recipes.RECIPES)
def test_a_recipe_learns_and_repeats_itself(data, recipe):
    first = trained(data, recipe, [32, 8], seed=1)
    assert ccc(data.test.predict_with(first), data.test.labels) > 0.5
    torch.manual_seed(99)
    assert trained(data, recipe, [32, 8], seed=1).to_bytes() == first.to_bytes()
    assert trained(data, recipe, [32, 8], seed=2).to_bytes() != first.to_bytes()


def test_the_papers_deep_network_has_its_shape(data):
    few = type(data)(**{**vars(data), "train": data.train.take(np.arange(40))})
    network = trained(few, "paper", [768, 512, 384, 192], seed=0)
    assert network.shape.endswith("-768-512-384-192-1")
    assert [layer.activation for layer in network.dense] == ["relu"] * 4 + ["linear"]


def test_the_default_output_stays_within_0_and_1(data):
    network = trained(data, "default", [16], seed=0)
    scores = network(np.random.default_rng(0).normal(0, 1e3, (500, 12, 8)))
    assert scores.min() >= 0
    assert scores.max() <= 1


def test_scaling_uses_training_ranges_and_the_variance_filter(data):
    ticks = data.train.windows.ticks.astype(np.float64)
    low, span = ticks.min(axis=0), np.ptp(ticks, axis=0)
    variance = ((ticks - low) / span).var(axis=0)
    kept = [i for i in np.argsort(data.framing.features) if variance[i] > 0.05]
    assert 0 < len(kept) < 8
    windows = data.test.windows[:] * 1.5
    expected = np.clip((windows - low) / span, 0, 1)[:, :, kept].reshape(len(windows), -1)
    np.testing.assert_allclose(input_scaling(data, 0.05)(windows), expected, atol=1e-6)


def test_the_loss_is_one_minus_ccc():
    x, y = np.random.default_rng(0).random((2, 50))
    assert ccc_loss(torch.tensor(x), torch.tensor(y)).item() == pytest.approx(1 - ccc(x, y))


def test_ridge_is_scikit_learns_with_its_variance_matched(data):
    x, y = data.train.predict_with(input_scaling(data)), data.train.labels
    found = []
    for penalty in len(x) * np.logspace(-5, 1, 13):
        model = Ridge(penalty).fit(x, y)
        raw = model.predict(data.validation.predict_with(input_scaling(data)))
        found.append((raw - y.mean()) * y.std() / model.predict(x).std() + y.mean())
    best = max(found, key=lambda scores: ccc(scores, data.validation.labels))
    np.testing.assert_allclose(baselines.ridge(data)(data.validation), best, atol=1e-4)


def test_the_clock_is_a_line_in_time_with_the_labels_variance(data):
    found, labels = baselines.clock(data)(data.train), data.train.labels
    assert abs(np.corrcoef(found, data.train.seconds)[0, 1]) == pytest.approx(1)
    assert (found.mean(), found.std()) == pytest.approx((labels.mean(), labels.std()), rel=1e-5)
    assert ccc(found, labels) > 0


def test_each_sessions_labels_are_given_one_mean_and_variance(data):
    found = standardised(data.train)
    assert found.labels.mean() == pytest.approx(data.train.labels.mean(), rel=1e-4)
    for session in np.unique(found.sessions):
        before, after = (s.labels[s.sessions == session] for s in (data.train, found))
        assert np.corrcoef(before, after)[0, 1] == pytest.approx(1, abs=1e-5)
        wanted = data.train.labels.mean(), data.train.labels.std()
        assert (after.mean(), after.std()) == pytest.approx(wanted, rel=1e-3)


def relabelled(data, rule):
    inputs = input_scaling(data)

    def part(samples):
        x = samples.predict_with(inputs).reshape(len(samples), 12, -1)
        return replace(samples, labels=rule(x).astype(np.float32))

    return replace(data, **{name: part(samples) for name, samples in data.parts.items()})


def test_the_default_learns_what_window_means_cannot_show(data):
    rising = relabelled(data, lambda x: 0.5 + (x[:, -1] - x[:, 0]).mean(axis=1))
    network = trained(rising, "default", [32], seed=0)
    assert ccc(rising.test.predict_with(network), rising.test.labels) > 0.9


def test_boosting_finds_a_bend_that_ridge_cannot(data):
    feature = np.argmax(data.train.predict_with(input_scaling(data))[:, -8:].std(axis=0) < 0.3)
    middle = np.median(data.train.predict_with(input_scaling(data))[:, -8 + feature])
    bent = relabelled(data, lambda x: np.abs(x[:, -1, feature] - middle))
    ridge, boosting = (
        ccc(fit(bent)(bent.test), bent.test.labels) for fit in (baselines.ridge, baselines.boosting)
    )
    assert boosting > max(0.9, ridge + 0.05)
