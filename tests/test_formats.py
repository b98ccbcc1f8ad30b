"""What each format's version stored still opens whole, and gives the answers that it gave."""

import contextlib
import json
import os
import shutil
import sqlite3
import zipfile
from dataclasses import asdict

import numpy as np
import pytest
from stored import ARCHIVES, BUNDLES, streamed

from affectedge.benchmarks.sweep import store, tasks
from affectedge.edge import InputError, Predictor, bundle
from affectedge.pipeline import Sweep
from affectedge.pipeline import run as runs
from affectedge.pipeline.run import Run
from helpers import ROOT, assert_refused, python, read_rows, write_rows

NUMBERS = sorted(int(path.stem) for path in ARCHIVES.glob("*.zip") if path.stem.isdecimal())


@pytest.fixture(params=NUMBERS)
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
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    assert_refused(affectedge(command, saved / "trace"), "upgrade")
    with pytest.raises(InputError, match="upgrade"):
        Sweep.open(saved / "sweep")


@pytest.fixture
def with_logs(tmp_path, monkeypatch):
    """Runs of format 1 beside the log that they were trained on, and one of a user's model."""
    shutil.unpack_archive(ARCHIVES / "1-with-logs.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["trace", "taught", "states"])
def test_an_old_run_is_pruned_until_its_logs_change(affectedge, with_logs, name):
    arguments = ("prune", name, "--pruner", "cp-g", "--sparsity", 0.5, "--out", "pruned")
    done = affectedge(*arguments)
    assert done.returncode == 0, done.stderr
    assert Run.open("pruned").results.weights_removed >= 0.5
    rows = read_rows(with_logs / "log.csv")
    rows[100]["speed"] = "7.5"
    write_rows(with_logs / "log.csv", rows)
    assert_refused(affectedge(*arguments), "the logs have changed")


def test_an_old_run_of_a_users_model_is_known_as_one(affectedge, with_logs):
    assert [Run.open(name).results.imported for name in ("imported", "trace")] == [True, False]
    assert_refused(affectedge("prune", "imported"), "a model of your own")


def test_a_field_from_a_later_version_asks_for_an_upgrade(saved):
    path = saved / "trace/bundle/manifest.json"
    path.write_text(json.dumps(bundle.FORMAT.seal(json.loads(path.read_text()) | {"later": 1})))
    with pytest.raises(InputError, match=r"'later'.*upgrade"):
        Predictor.load(path.parent)


def edited_package(folder, edits):
    """Copy the source with these edits, and return the environment in which Python takes it."""
    for name in ("edge", "export", "train", "benchmarks", "pipeline"):
        shutil.copytree(ROOT / name, folder / "affectedge" / name)
    shutil.copy(ROOT / "__init__.py", folder / "affectedge")
    for name, (old, new) in edits.items():
        text = (ROOT / name).read_text()
        assert text.count(old) == 1
        (folder / "affectedge" / name).write_text(text.replace(old, new))
    return os.environ | {"PYTHONPATH": str(folder)}


def test_new_fields_with_defaults_leave_old_files_whole(with_logs):
    shutil.unpack_archive(ARCHIVES / "1.zip", "first")
    fields = {
        "edge/framing.py": "    highs: tuple[float, ...] = ()\n",
        "edge/network.py": '    activation: Activation = "linear"\n',
        "benchmarks/report/results.py": "    weights_removed: float = 0.0\n",
        "train/findings.py": "    chosen_by: str\n",
    }
    edits = {name: (line, f"{line}    later: int = 7\n") for name, line in fields.items()}
    edits["edge/bundle.py"] = (
        "    @property\n    def input(",
        "    newer: int = 7\n\n    @property\n    def input(",
    )
    script = """
from affectedge.edge import Predictor
from affectedge.pipeline import prune
manifest = Predictor.load("first/trace/bundle", "numpy").manifest
run = prune("states", pruner="cp-g", sparsity=0.5)
print(manifest.framing.later, manifest.newer, run.shipped.dense[0].later, run.results.study.later)
"""
    done = python("-c", script, env=edited_package(with_logs / "later", edits))
    assert done.stdout == "7 7 7 7\n", done.stderr


def test_an_edited_recipe_changes_the_keys_of_a_sweep(tmp_path):
    def key(name, edits):
        script = "from affectedge.benchmarks.sweep.tasks import key; print(key('a cause'))"
        return python("-c", script, env=edited_package(tmp_path / name, edits)).stdout.strip()

    assert key("moved", {}) == tasks.key("a cause")
    edited = key("edited", {"train/traces/recipes.py": ("min_variance=0.01", "min_variance=0.02")})
    assert edited not in ("", tasks.key("a cause"))


def test_the_latest_archive_has_each_formats_current_version():
    records = {
        "trace/bundle/manifest.json": bundle.FORMAT,
        "trace/results.json": runs.FORMAT,
        "sweep/sweep.json": store.FORMAT,
    }
    with zipfile.ZipFile(ARCHIVES / f"{NUMBERS[-1]}.zip") as archive:
        for name, kind in records.items():
            assert json.loads(archive.read(name))["format"] == kind.version
