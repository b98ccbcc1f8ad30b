from itertools import product

import numpy as np
import pytest
import torch
from torch.nn.utils import prune as torch_prune

from affectedge.edge import CheckFailed
from affectedge.edge.compact import compact
from affectedge.edge.metrics import ccc
from affectedge.edge.network import Dense, in_blocks
from affectedge.train.estimator import shrink
from affectedge.train.pruning.options import Budget, Variance
from affectedge.train.pruning.pruners import Pruning
from affectedge.train.pruning.repair import Teacher
from affectedge.train.pruning.units import orthogonal_least_squares
from affectedge.train.traces.estimator import TraceEstimator
from helpers import pruner_for, trained


@pytest.fixture(scope="module")
def dense(data):
    return trained(data, "paper", [40, 20], seed=0)


def as_torch(network):
    modules = []
    for layer in network.dense:
        modules.append(torch.nn.Linear(*layer.weight.shape[::-1], dtype=torch.float64))
        state = {"weight": torch.tensor(layer.weight), "bias": torch.tensor(layer.bias)}
        modules[-1].load_state_dict(state)
    return modules


@pytest.mark.parametrize("sparsity", [0.1, 0.5, 0.8, 0.99])
@pytest.mark.parametrize("pruner", ["cp-g", "cp-l"])
def test_magnitude_pruners_match_torch(dense, data, pruner, sparsity):
    modules = as_torch(dense)
    if pruner == "cp-g":
        weights = [(module, "weight") for module in modules]
        torch_prune.global_unstructured(weights, torch_prune.L1Unstructured, amount=sparsity)
    else:
        for module in modules:
            torch_prune.l1_unstructured(module, "weight", sparsity)
    pruned = pruner_for(pruner, dense, data)(sparsity)
    for layer, module in zip(pruned.dense, modules, strict=True):
        np.testing.assert_array_equal(layer.weight, module.weight.detach())
        np.testing.assert_array_equal(layer.bias, module.bias.detach())


@pytest.mark.parametrize(("form", "power"), [("squares", 2), ("absolute", 1)])
@pytest.mark.parametrize("recipe", ["paper", "default"])
def test_the_cp_vr_score_matches_autograd_sample_by_sample(data, recipe, form, power):
    network = trained(data, recipe, [6, 4], seed=0)
    samples = data.train.take(np.arange(0, len(data.train) - 100, 17))  # players of unequal size
    modules, a2, d2 = as_torch(network), [], []
    for x, label in zip(
        torch.tensor(samples.predict_with(network.front)), samples.labels, strict=True
    ):
        inputs, sums = [], []
        for module in modules:
            inputs.append(x.detach().abs().numpy() ** power)
            sums.append(module(x))
            x = sums[-1].relu()
        output = sums[-1].clamp(0, 1) if recipe == "default" else sums[-1]
        a2.append(inputs)
        gradients = torch.autograd.grad((output - float(label)) ** 2, sums)
        d2.append([d.abs().numpy() ** power for d in gradients])

    def saliency(index, rows):
        a, d = (np.mean([found[row][index] for row in rows], axis=0) for found in (a2, d2))
        return abs(network.dense[index].weight.astype(float)) ** power * np.outer(d, a) / power

    moments = Pruning(network, samples, samples, 0).moments
    groups = [np.flatnonzero(samples.players == p) for p in np.unique(samples.players)]
    for index, variance_weight in product(range(3), [0, 1, -0.5]):
        score = moments.scores(Variance(variance_weight, form))[index]
        spread = np.std([saliency(index, rows) for rows in groups], axis=0)
        expected = saliency(index, range(len(samples))) + variance_weight * spread
        np.testing.assert_allclose(score, expected, rtol=1e-4, atol=1e-6 * np.abs(expected).max())


def test_cp_vr_removes_the_lowest_scores_globally(dense, data):
    scores = np.concatenate(
        [
            s.ravel()
            for s in Pruning(dense, data.validation, data.validation, 0).moments.scores(Variance(1))
        ]
    )
    pruned = pruner_for("cp-vr", dense, data, Variance(1))(0.8)
    kept = np.concatenate([layer.weight.ravel() != 0 for layer in pruned.dense])
    assert (~kept).sum() == round(0.8 * len(kept))
    assert scores[~kept].max() <= scores[kept].min()


def test_np_in_keeps_the_largest_incoming_norms(dense, data):
    pruned = pruner_for("np-in", dense, data)(0.5)
    for before, after in zip(dense.dense[:-1], pruned.dense, strict=False):
        largest = np.argsort(-np.linalg.norm(before.weight, axis=1))[: len(after.bias)]
        np.testing.assert_array_equal(after.bias, before.bias[np.sort(largest)])
    assert 0.45 < pruned.weights / dense.weights <= 0.5


@pytest.mark.parametrize("sparsity", [0.5, 0.9, 0.99])
def test_np_vr_reaches_its_sparsity_and_follows_better_than_np_in(dense, data, sparsity):
    taught = data.validation.predict_with(dense)
    ours, theirs = (pruner_for(name, dense, data)(sparsity) for name in ("np-vr", "np-in"))
    assert ours.weights <= (1 - sparsity) * dense.weights
    agreement = ccc(data.validation.predict_with(ours), taught)
    assert agreement > max(0.7, ccc(data.validation.predict_with(theirs), taught))


@pytest.mark.parametrize("sparsity", [0.5, 0.9])
def test_bp_vr_leaves_whole_blocks_and_repairs(data, sparsity):
    dense = trained(data, "default", [96, 64], seed=0)
    pruned = compact(pruner_for("bp-vr", dense, data)(sparsity))
    assert 0.5 * (1 - sparsity) < pruned.weights / dense.weights <= 1 - sparsity
    for layer in pruned.dense[:-1]:
        assert set(np.unique(in_blocks(layer.weight != 0).sum(axis=(2, 3)))) <= {0, 64}
    assert ccc(data.validation.predict_with(pruned), data.validation.predict_with(dense)) > 0.97


@pytest.mark.parametrize("ticks", [1, 3])
def test_the_refit_is_forward_selection_by_weighted_least_squares(ticks):
    rng = np.random.default_rng(ticks)
    x = (rng.normal(size=(400, 24)) @ rng.normal(size=(24, 24)) + 3).astype(np.float32)
    layer, weights = (
        Dense(rng.normal(size=(5, 24)), rng.normal(size=5)),
        rng.dirichlet(np.ones(400)),
    )
    root, units, chosen = np.sqrt(weights)[:, None], np.arange(24).reshape(ticks, -1).T, []

    def fitted(picked):
        design = np.column_stack([x[:, units[picked].ravel()], np.ones(400)])
        return design @ np.linalg.lstsq(design * root, layer(x) * root, rcond=None)[0]

    for _ in range(4):
        others = [unit for unit in range(len(units)) if unit not in chosen]
        chosen.append(
            min(others, key=lambda u: (((fitted([*chosen, u]) - layer(x)) * root) ** 2).sum())
        )
    keep, refitted = orthogonal_least_squares(layer, x, weights.astype(np.float32), 4, ticks)
    assert keep.tolist() == units[chosen].ravel().tolist()
    np.testing.assert_allclose(refitted(x[:, keep]), fitted(chosen), atol=0.1)


def test_players_weigh_the_same_until_one_is_served_badly(dense):
    teacher = Teacher(dense, [], np.array([0, 0, 0, 1, 2]))
    assert np.bincount(teacher.players, teacher.player_weights()) == pytest.approx([1 / 3] * 3)
    weights = teacher.player_weights(np.array([1, 1, 1, 1, 4.0]))
    assert np.bincount(teacher.players, weights) == pytest.approx([0.25, 0.25, 0.5])


class TestChoice:
    @pytest.fixture
    def pick(self, dense, data):
        fitted = TraceEstimator().restore(data, dense)

        def pick(sparsity=None, **limits):
            chosen, tried = shrink(fitted, "cp-g", Budget(sparsity, **limits))
            return chosen.network, chosen.candidate, [attempt.candidate for attempt in tried]

        return pick

    def test_is_the_smallest_that_is_accurate_and_faithful(self, pick, dense, data):
        network, chosen, tried = pick()
        found, taught = data.validation.predict_with(network), data.validation.predict_with(dense)
        assert ccc(taught, data.validation.labels) - ccc(found, data.validation.labels) <= 0.005
        assert ccc(found, taught) >= 0.99
        smaller = [candidate for candidate in tried if candidate.weights < chosen.weights]
        assert smaller
        assert all(c.ccc_drop > 0.005 or c.agreement < 0.99 for c in smaller)

    def test_budgets_steer_it(self, pick):
        usual = pick()[1]
        assert pick(max_ccc_drop=0.5)[1].weights < usual.weights
        limit = 0.004 * usual.weights / 2
        assert 0.004 * pick(max_kb=limit)[1].weights <= limit

    def test_budgets_that_cannot_be_met_name_the_closest(self, pick):
        with pytest.raises(CheckFailed, match=r"--max-kb 0.001: the closest is \d+-\d+-\d+-1"):
            pick(0.5, max_kb=0.001)
        with pytest.raises(CheckFailed, match=r"--max-ccc-drop 0 within --max-kb 0\.2"):
            pick(max_kb=0.2, max_ccc_drop=0)
        with pytest.raises(CheckFailed, match=r"at sparsity 0\.99,"):
            pick(0.99, max_ccc_drop=0.001)
