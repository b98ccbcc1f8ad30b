"""Users' torch modules, scikit-learn MLPs and ONNX files, against their own runtimes."""

import copy
import pickle

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from torch import nn
from torch.nn.utils import prune as torch_prune

from affectedge.edge import InputError, Network, Predictor
from affectedge.edge.metrics import ccc
from affectedge.pipeline import bench, export, prune
from affectedge.train.imported import to_network
from helpers import assert_refused

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = (RNG.normal(size=(600, 6)) * [1, 1, 50, 0.1, 1, 1] + [0, 5, 300, 0, 0, 0]).astype(np.float32)
Y = 400 + 100 * np.abs(X[:, 0]) + X[:, 2]
GROUPS = np.tile([f"p{index}" for index in range(10)], 60)


class Custom(nn.Module):
    def __init__(self, last=lambda x, skipped: x):
        super().__init__()
        self.register_buffer("mean", torch.tensor([1.0, -2.0, 3.0]))
        self.first, self.second, self.last = nn.Linear(6, 8), nn.Linear(8, 2), last

    def forward(self, x):
        x = ((x - self.mean) / 50).view(x.size(0), -1)
        x = nn.functional.dropout(nn.functional.relu(self.first(x)), 0.5, self.training)
        return self.last(1 - 2 * self.second(x), x)


def with_batch_norm():
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.BatchNorm1d(6), nn.Linear(6, 32, bias=False), nn.BatchNorm1d(32), nn.ReLU()),
        *(nn.Dropout(0.3), nn.BatchNorm1d(32, affine=False), nn.Linear(32, 16), nn.ReLU()),
        nn.Linear(16, 1),
    )
    nn.init.normal_(model[2].weight)
    nn.init.normal_(model[2].bias)
    for _ in range(30):
        model(torch.from_numpy(X))
    return model


def answers(model, x):
    return copy.deepcopy(model).eval()(torch.from_numpy(x)).detach().numpy()


def regressor():
    """Its outputs are in the hundreds."""
    mlp = MLPRegressor(hidden_layer_sizes=[48], learning_rate_init=0.5, max_iter=40, random_state=0)
    return make_pipeline(StandardScaler(), mlp).fit(X.astype(float), Y)


def test_batch_norm_and_dropout_are_folded_and_the_module_is_left_as_it_was():
    model = with_batch_norm()
    model[4].eval()
    before = copy.deepcopy(model)
    run = prune(model, X, GROUPS, pruner="np-in", sparsity=0.5)
    assert run.networks["dense"].shape == "6-32-16-1"
    np.testing.assert_allclose(run.networks["dense"](X), answers(model, X), atol=2e-5)
    assert run.results.accuracy["dense"].ccc == pytest.approx(1)
    assert [m.training for m in model.modules()] == [m.training for m in before.modules()]
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)


def test_a_custom_forward_over_ticks_with_two_outputs():
    model, x = Custom(lambda x, _: x.sigmoid()), X.reshape(-1, 2, 3)
    run = prune(model, x, GROUPS, pruner="cp-vr", sparsity=0.3, features="abc")
    assert (run.manifest.framing.window_ticks, run.manifest.framing.features) == (2, (*"abc",))
    assert len(run.manifest.outputs) == 2
    np.testing.assert_allclose(run.networks["dense"](x), answers(model, x), atol=1e-5)
    assert run.results.accuracy["dense"].ccc == pytest.approx(1)


def test_magnitudes_are_the_users_own():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 1))
    run = prune(model, X, GROUPS, pruner="cp-g", sparsity=0.5)
    weights = [(model[0], "weight"), (model[2], "weight")]
    torch_prune.global_unstructured(weights, torch_prune.L1Unstructured, amount=0.5)
    expected = model(torch.from_numpy(X)).detach().numpy()
    np.testing.assert_allclose(run.shipped(X), expected, atol=1e-4)
    np.testing.assert_allclose(to_network(model, X)(X), expected, atol=1e-4)


def test_a_scikit_learn_model_goes_through_export_and_bench(tmp_path):
    model = regressor()
    before = pickle.dumps(model)
    run = prune(model, (X, Y), GROUPS)
    assert pickle.dumps(model) == before
    assert run.results.weights_removed > 0.5
    assert run.results.accuracy["pruned"].ccc > run.results.accuracy["ridge"].ccc
    exported = export(run, tmp_path / "run", bench=False)
    assert ccc(Predictor.load(tmp_path / "run").predict(X[:, None]), model.predict(X)) > 0.99
    (row,) = bench(exported, backend="native", precision="float32", frames=0).rows
    assert row.ccc == pytest.approx(run.results.accuracy["pruned"].ccc, abs=1e-4)
    with pytest.raises(InputError, match="prune that model again"):
        prune(tmp_path / "run")


def test_a_classifier_gives_its_probability():
    mlp = MLPClassifier([8], max_iter=5, random_state=0)
    model = make_pipeline(MinMaxScaler(clip=True), mlp).fit(X, np.median(Y) < Y)
    beyond = X * 3
    expected = model.predict_proba(beyond)[:, 1:]
    np.testing.assert_allclose(to_network(model, X)(beyond), expected, atol=1e-5)


def onnx_file(path, activation="Relu"):
    rng = np.random.default_rng(1)
    shapes = {"w1": (12, 6), "b1": 12, "gain": 12, "shift": 12, "mean": 12, "w2": (1, 12), "b2": 1}
    arrays = {name: rng.normal(0, 0.1, shape) for name, shape in shapes.items()}
    arrays["variance"] = rng.uniform(1, 9, 12)
    nodes = [
        helper.make_node("Gemm", ["x", "w1", "b1"], ["a"], transB=1, alpha=0.5, beta=2.0),
        helper.make_node("BatchNormalization", ["a", "gain", "shift", "mean", "variance"], ["b"]),
        helper.make_node(activation, ["b"], ["c"], name="middle"),
        helper.make_node("Dropout", ["c"], ["d"]),
        helper.make_node("Transpose", ["w2"], ["turned"]),
        helper.make_node("MatMul", ["d", "turned"], ["e"]),
        helper.make_node("Add", ["b2", "e"], ["y"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, width])]
        for name, width in (("x", 6), ("y", 1))
    ]
    weights = [numpy_helper.from_array(a.astype(np.float32), name) for name, a in arrays.items()]
    graph = helper.make_graph(nodes, "mine", *ends, weights)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 15)]), path
    )
    return path


def test_the_command_line_takes_an_onnx_file_and_arrays(affectedge, tmp_path):
    from onnx.reference import ReferenceEvaluator

    model, arrays, out = onnx_file(tmp_path / "m.onnx"), tmp_path / "data.npz", tmp_path / "run"
    np.savez(arrays, X=X, groups=GROUPS)
    done = affectedge("prune", model, arrays, "--out", out, "--sparsity", 0.5, "--seed", 3)
    assert done.returncode == 0, done.stderr
    dense, pruned = (
        Network.from_bytes((out / f"{n}.npz").read_bytes()) for n in ("dense", "pruned")
    )
    (expected,) = ReferenceEvaluator(str(model)).run(None, {"x": X})
    np.testing.assert_allclose(dense(X), expected, atol=1e-5)
    assert pruned.weights <= dense.weights / 2
    assert ccc(pruned(X), expected) > 0.99

    assert_refused(affectedge("prune", model, arrays), "--out")
    assert_refused(affectedge("prune", model, "--out", out), "data")
    assert_refused(affectedge("prune", arrays, arrays, "--out", out), "ONNX")
    tanh = onnx_file(tmp_path / "tanh.onnx", "Tanh")
    assert_refused(affectedge("prune", tanh, arrays, "--out", out), "Tanh 'middle'")


def test_our_own_onnx_file_is_pruned_on_logs(affectedge, run, playtest, data, tmp_path):
    model, out = run / "bundle/model.onnx", tmp_path / "run"
    done = affectedge(
        "prune", model, playtest, "--events", "firing", "--pruner", "none", "--out", out
    )
    assert done.returncode == 0, done.stderr
    windows, found = data.test.windows[:50], Network.from_bytes((out / "dense.npz").read_bytes())
    np.testing.assert_allclose(found(windows), Predictor.load(run).predict(windows), atol=1e-4)


def hooked():
    model = with_batch_norm()
    model[3].register_forward_hook(lambda module, given, found: found * 2)
    return model


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda: nn.Sequential(nn.Linear(6, 4), nn.GELU(), nn.Linear(4, 1)), "GELU '1'"),
        (lambda: nn.Sequential(nn.Linear(6, 4), nn.Sigmoid(), nn.Linear(4, 1)), "Sigmoid '1'"),
        (lambda: nn.Sequential(nn.Linear(6, 4), nn.ReLU6(), nn.Linear(4, 1)), "ReLU6 '1'"),
        (lambda: nn.Sequential(nn.LayerNorm(6), nn.Linear(6, 1)), "LayerNorm '0'"),
        (lambda: nn.Sequential(nn.Linear(5, 4), nn.ReLU(), nn.Linear(4, 1)), "shape"),
        (lambda: nn.Linear(6, 1), "no hidden layer"),
        (hooked, "hook"),
        (lambda: MLPRegressor(activation="tanh", max_iter=1).fit(X, Y), "tanh"),
        (lambda: MLPClassifier(max_iter=1).fit(X, GROUPS), "softmax"),
        (lambda: make_pipeline(PCA(), MLPRegressor(max_iter=1)).fit(X, Y), "PCA"),
        (MLPRegressor, "not fitted"),
        (dict, "torch module"),
    ],
)
def test_what_is_not_supported_is_named(model, words):
    with pytest.raises(InputError, match=words):
        prune(model(), X, GROUPS)


@pytest.mark.parametrize(
    ("last", "words"),
    [(lambda x, _: torch.tanh(x), "function tanh"), (lambda x, skip: x * x, "joins two paths")],
)
def test_a_function_that_is_not_supported_is_named(last, words):
    with pytest.raises(InputError, match=words):
        to_network(Custom(last), X.reshape(-1, 2, 3))


@pytest.mark.parametrize(
    ("data", "groups", "words"),
    [
        (X, GROUPS[1:], "each of the 600 rows"),
        (X, None, "each of the 600 rows"),
        (X, np.arange(600) % 2, "2 group"),
        ((X, Y[1:]), GROUPS, "labels"),
        (np.where(X > 400, np.nan, X), GROUPS, "not finite"),
        (X[0], GROUPS, "shape"),
    ],
)
def test_bad_arrays_are_refused(data, groups, words):
    with pytest.raises(InputError, match=words):
        prune(nn.Sequential(nn.Linear(6, 4), nn.ReLU(), nn.Linear(4, 1)), data, groups)


@pytest.mark.parametrize("pruner", ["np-vr", "bp-vr", "cp-vr"])
def test_the_test_players_rows_change_no_pruned_answer(pruner):
    model, options = regressor(), {"pruner": pruner, "sparsity": 0.6}
    run = prune(model, (X, Y), GROUPS, **options)
    tested = np.isin(GROUPS, run.results.players["test"])
    wild = np.where(tested[:, None], X * 9, X)
    other = prune(model, (wild, np.where(tested, -Y, Y)), GROUPS, **options)
    np.testing.assert_allclose(other.shipped(X[~tested]), run.shipped(X[~tested]), rtol=1e-4)
    ends = other.shipped.front(wild)
    assert 0 < ends.min() < ends.max() < 1  # no row that was given is clipped


@pytest.mark.parametrize("pruner", ["cp-vr", "np-vr"])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_pruning_works_where_the_caller_has_turned_gradients_off(mode, pruner):
    model = regressor()
    usual = prune(model, (X, Y), GROUPS, pruner=pruner, sparsity=0.5)
    with mode():
        found = prune(model, (X, Y), GROUPS, pruner=pruner, sparsity=0.5)
        assert not torch.is_grad_enabled()
    assert found.shipped.to_bytes() == usual.shipped.to_bytes()


def test_labels_of_0_and_1_are_scored_by_ccc_in_bench_as_in_the_run():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 2), nn.Sigmoid())
    run = prune(model, (X[:, 4:], X[:, 4:] > 0), GROUPS, pruner="none")
    (row,) = bench(run, backend="numpy", precision="float32", frames=0).rows
    assert (row.auc, row.ccc) == (None, pytest.approx(run.results.accuracy["dense"].ccc, abs=1e-5))
