"""Every task keeps to the one estimator shape: `fit`, `restore` and `shrink`."""

import shutil

import pytest
from stored import ARCHIVES

from affectedge.edge import Network
from affectedge.pipeline import Config, steps
from affectedge.train.estimator import shrink
from affectedge.train.pruning.options import Budget

TRACE = {"ignore": "state"}
STATES = {"task": "states", "ignore": "arousal", "classifier": "logistic", "balance": "none"}
STATES |= {"selection": "chi2", "select": 2, "folds": 2}
TEACHER = {"privileged": "EDA", "alpha": 0.5}


@pytest.mark.parametrize(
    ("options", "metric", "baselines"),
    [
        (TRACE, "CCC", {"clock", "ridge"}),
        (TRACE | TEACHER, "CCC", {"clock", "ridge", "teacher"}),
        (STATES, "AUC", {"clock", "logistic", "winner"}),
        (STATES | TEACHER, "AUC", {"clock", "logistic", "winner", "taught winner"}),
    ],
    ids=["trace", "taught trace", "states", "taught states"],
)
def test_a_restored_model_shrinks_and_scores_as_the_fitted_one(
    tmp_path, options, metric, baselines
):
    shutil.unpack_archive(ARCHIVES / "1-with-logs.zip", tmp_path)
    problem = steps.read(Config(logs=tmp_path / "log.csv", hidden=8, window=1, **options))
    fitted = problem.fit()
    assert fitted.data.manifest.metric.name == fitted.pruning.metric.name == metric
    assert fitted.baselines().keys() == baselines
    restored = problem.restore(Network.from_bytes(fitted.network.to_bytes()), fitted.study)
    first, again = (
        shrink(each, "np-vr", Budget(sparsity=0.5)).network for each in (fitted, restored)
    )
    assert first.weights < fitted.network.weights
    assert first.to_bytes() == again.to_bytes()
    assert fitted.score(first) == restored.score(again)
