"""The layers that summarise a window, against SciPy and in every runtime."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from affectedge.edge import Network, backends
from affectedge.edge.compact import compact
from affectedge.edge.metrics import auc
from affectedge.edge.network import Dense, Scale, Select, activate
from affectedge.edge.summary import STATISTICS, Squash, Summarise
from affectedge.export.verify import verify
from helpers import DEVICE_PYTHON, bundle_of, python, random_network, save, unless

REFERENCE = {
    "mean": np.mean,
    "sum": np.sum,
    "min": np.min,
    "max": np.max,
    "median": np.median,
    "variance": np.var,
    "std": np.std,
    "slope": lambda x: stats.linregress(np.arange(len(x)), x).slope if len(x) > 1 else 0,
    "change": lambda x: x[-1] - x[0],
    "below": lambda x: np.mean(x < -(2**-9)),
    "above": lambda x: np.mean(x > 2**-9),
    "within": lambda x: np.mean(np.abs(x) <= 2**-9),
}


def summarising_network(seed=0, ticks=13, count=60, hidden=(9,)):
    """Every statistic of every kind of signal, for a distant joint that sways by millimetres."""
    rng = np.random.default_rng(seed)
    medians = np.float32([0.4, -0.7, 3.1, 1013])
    windows = (medians + rng.normal(0, 0.003, (40, ticks, 4))).astype(np.float32)
    windows[::7, :, 3] = medians[3]
    column = rng.integers(4, size=count)
    vector, lags = rng.random(count) < 0.4, rng.choice([0, 0, 1, 4], count) % ticks
    summary = Summarise(
        4,
        np.where(vector[:, None], [0, 1, 2], np.c_[column, np.full((count, 2), -1)]),
        lags,
        rng.integers(1, ticks - lags + 1),
        np.arange(count) % len(STATISTICS),
        np.where(lags, 0, np.where(vector, np.linalg.norm(medians[:3]), medians[column])),
        np.full(count, 2**-9),
    )
    values = summary(windows.reshape(40, -1))
    squash = Squash(
        values.mean(axis=0), np.where(values.std(axis=0) > 0, 4 * values.std(axis=0), 1)
    )
    small, manifest, _ = random_network(seed, 1, count, hidden, outputs=3, sparsity=0.5)
    *body, last = small.dense
    scale = Scale(np.full(count, -1), np.full(count, 0.5))
    layers = (summary, squash, scale, *body, replace(last, activation="sigmoid"))
    framing = replace(
        manifest.framing,
        features=tuple("xyzp"),
        medians=tuple(medians.tolist()),
        window_ticks=ticks,
    )
    return Network(ticks, 4, layers), replace(manifest, framing=framing), windows


@given(st.integers(0, 999), st.integers(1, 15))
@settings(max_examples=8)
def test_each_statistic_matches_its_definition(seed, ticks):
    network, _, windows = summarising_network(seed, ticks)
    layer, window = network.summary, windows[1].astype(np.float64)
    for row, found in enumerate(layer(window.reshape(1, -1))[0]):
        x, lag = window[:, [c for c in layer.columns[row] if c >= 0]], layer.lags[row]
        x = x[lag:] - x[:-lag] if lag else x
        x = x[:, 0] if x.shape[1] == 1 else np.linalg.norm(x, axis=1)
        wanted = REFERENCE[STATISTICS[layer.statistics[row]]]
        assert found == pytest.approx(
            wanted(x[-layer.ticks[row] :] - layer.origins[row]), abs=1e-12
        )


def test_compaction_drops_the_statistics_that_nothing_reads():
    network, _, windows = summarising_network()
    weight = np.array([[1.0, 0, -2]])
    layers = (*network.front.layers, Select([40, 2, 7]), Dense(weight, [0], "sigmoid"))
    network = replace(network, layers=layers)
    small = Network.from_bytes(compact(network).to_bytes())
    assert small.widths()[1:] == [2, 2, 2, 1]
    np.testing.assert_allclose(small(windows), network(windows), atol=1e-12)


def test_a_summary_may_not_reach_before_its_window():
    network, *_ = summarising_network()
    with pytest.raises(ValueError, match="reads outside"):
        replace(network, window_ticks=3)


@pytest.mark.parametrize("shape", [{"count": 150}, {"ticks": 1, "count": 1, "hidden": ()}])
def test_every_artifact_summarises_as_the_reference_does(shape):
    network, _, windows = case = summarising_network(**shape)
    extremes = np.stack([np.full_like(windows[0], value) for value in (3e38, -3e38, 0, 1e-40)])
    bundle = bundle_of(case)
    errors = verify(bundle, network, np.vstack([windows, extremes]))
    assert len(errors) >= 12
    assert max(error for name, error in errors.items() if ".int8." not in name) < 2e-5

    extremes[:, ::2] *= -1
    for backend in backends.NAMES:
        assert np.isfinite(backends.load(bundle, backend)(extremes)).all()

    filled, holed = windows[:2].copy(), windows[:2].copy()
    filled[:, -1, 2], holed[:, -1, 2] = bundle.manifest.framing.medians[2], [np.nan, np.inf]
    np.testing.assert_allclose(backends.load(bundle, "native")(holed), network(filled), atol=1e-5)


@unless(DEVICE_PYTHON.exists(), "tflite-runtime, which `make test` installs")
def test_the_older_tflite_runtime_summarises_too(tmp_path):
    save(bundle_of(summarising_network(count=150), targets=[]), tmp_path)
    script = """
from affectedge.edge import Predictor
print(*(Predictor.load(".", "tflite", precision).precision for precision in ("float32", "int8")))
"""
    done = python("-c", script, executable=DEVICE_PYTHON, cwd=tmp_path)
    assert done.stdout.split() == ["float32", "int8"], done.stderr


def test_the_sigmoid_and_the_auc_match_the_libraries():
    x = np.array([-1e30, -50, -1, 0, 3, 800])
    np.testing.assert_allclose(activate(x, "sigmoid"), special.expit(x))
    rng = np.random.default_rng(0)
    labels = (rng.random((200, 3)) < [0.05, 0.5, 0]).astype(float)
    tied = np.round(labels + rng.normal(size=labels.shape))
    assert auc(tied, labels) == pytest.approx(roc_auc_score(labels[:, :2], tied[:, :2]))
