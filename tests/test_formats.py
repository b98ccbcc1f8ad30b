"""What each format's version stored still opens whole, and gives the answers that it gave."""

import contextlib
import json
import shutil
import sqlite3
from dataclasses import asdict

import numpy as np
import pytest
from stored import ARCHIVES, BUNDLES, streamed

from affectedge.benchmarks.sweep import store
from affectedge.edge import InputError, Predictor
from affectedge.edge.bundle import FORMAT
from affectedge.pipeline import Sweep
from affectedge.pipeline.run import Run
from helpers import assert_refused, read_rows


@pytest.fixture(params=range(1, FORMAT + 1))
def saved(request, tmp_path):
    shutil.unpack_archive(ARCHIVES / f"{request.param}.zip", tmp_path)
    return tmp_path


@pytest.mark.filterwarnings("error:falling back")
@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle_gives_the_answers_that_it_gave(saved, name):
    expected = json.loads((saved / "answers.json").read_text())[name]
    assert np.ptp(expected) > 1e-3
    for backend in (None, "numpy", "onnx", "tflite"):
        found = streamed(Predictor.load(saved / name, backend, "float32"))
        np.testing.assert_allclose(found, expected, atol=1e-4)
        assert Predictor.load(saved / name, backend, "int8").precision == "int8"


def holds(found, stored):
    """All that was stored is still there. A later version may know more."""
    if isinstance(stored, dict):
        return all(holds(found[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == stored


@pytest.mark.parametrize("name", ["trace", "states"])
def test_a_run_opens_whole(saved, name):
    run, stored = Run.open(saved / name), json.loads((saved / name / "results.json").read_text())
    found = {
        **asdict(run.results),
        "config": asdict(run.config),
        "manifest": run.manifest.to_json(),
    }
    envelope = ("tool", "format", "checksum", "files")
    assert holds(found, {n: v for n, v in stored.items() if n not in envelope})
    windows = run.holdout.windows[:]
    shipped = Predictor.load(saved / name, "numpy").predict(windows)
    np.testing.assert_allclose(run.shipped(windows), shipped, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["trace", "states"])
def test_a_run_exports_again(affectedge, saved, name):
    assert affectedge("export", saved / name, "--no-bench").returncode == 0
    expected = json.loads((saved / "answers.json").read_text())[f"{name}/bundle"]
    found = streamed(Predictor.load(saved / name, precision="float32"))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_sweep_opens_whole(saved):
    found = Sweep.open(saved / "sweep")
    for name in ("results", "baselines", "players"):
        rows = read_rows(saved / f"sweep/{name}.csv")
        assert [float(row["ccc"]) for row in rows] == [row["ccc"] for row in found.tables[name]]
    with contextlib.closing(sqlite3.connect(saved / "sweep" / store.STORE)) as database:
        keys = [key for (key,) in database.execute("SELECT key FROM results")]
    with store.opened(saved / "sweep") as opened:
        stored = [opened.get(key).figures.get("ccc") for key in keys]
    assert found.rows[0]["ccc"] in stored


@pytest.mark.parametrize(
    ("file", "command"),
    [("trace/bundle/manifest.json", "inspect"), ("trace/results.json", "export")],
)
def test_a_newer_format_asks_for_an_upgrade(affectedge, saved, file, command):
    for path in (saved / file, saved / "sweep/sweep.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": FORMAT + 1}))
    assert_refused(affectedge(command, saved / "trace"), "upgrade")
    with pytest.raises(InputError, match="upgrade"):
        Sweep.open(saved / "sweep")
