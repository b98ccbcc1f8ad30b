"""The AGAIN exports. These are skipped unless AFFECTEDGE_DATA already holds them."""

import json

import pytest

from affectedge.edge import Predictor


@pytest.mark.parametrize(
    ("name", "players", "features", "tick", "rows"),
    [
        ("again-solid", [64, 22, 22], 32, 0.25, 42_244 - 108 * 11),
        ("again-heist", [74, 24, 24], 32, 3, 5_008),
    ],
)
def test_the_default_build(affectedge, real_data, tmp_path, name, players, features, tick, rows):
    done = affectedge("build", name, "--out", tmp_path, "--no-bench")
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    assert [len(part) for part in results["players"].values()] == players
    assert not results["simulated"]
    assert results["weights_removed"] > 0.95
    assert results["accuracy"]["pruned"]["validation_ccc"] > 0.15
    assert "Melhart" in (tmp_path / "report.html").read_text(encoding="utf-8")

    model = Predictor.load(tmp_path / "bundle")
    assert (model.backend, len(model.features), model.tick_seconds) == ("native", features, tick)
    assert not {"[output]arousal_delta", "Time_Index", "Cluster"} & set(model.features)
    by_path = affectedge("predict", tmp_path / "bundle", real_data / name)
    assert len(by_path.stdout.splitlines()) == 1 + rows
