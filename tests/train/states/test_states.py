"""`build --task states`, from four files at different rates to a game's stream."""

import csv
import io
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from affectedge.edge import Bundle, Predictor, backends
from affectedge.edge.framing import frame_session
from affectedge.edge.metrics import auc
from affectedge.pipeline import Config, build, reading
from affectedge.pipeline.run import Run
from affectedge.train.simulation import sensors
from affectedge.train.states import study
from affectedge.train.states.dropout import silenced, without_modality
from affectedge.train.states.features import feature_bank
from helpers import assert_refused, read_rows, snapshot, write_rows
from sentis import assert_sentis_accepts

MODALITIES = "posture=head_*,wrist=pulse,skin,game=enemies,firing"
OPTIONS = {
    "task": "states",
    "label": "first,second",
    "modality": MODALITIES,
    "ignore": "shoulder_*,speed,health,damage_rate",
    "states": "bored,engaged,anxious",
    "classifier": "logistic",
    "balance": "smote",
    "selection": "chi2",
    "window": 5,
    "select": 4,
    "folds": 3,
    "hidden": 32,
}
FLAGS = [text for name, value in OPTIONS.items() for text in (f"--{name}", value)]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return sensors.write_playtest(tmp_path_factory.mktemp("observed"), 15, 14)


@pytest.fixture(scope="module")
def source(logs):
    return reading.read_logs(Config(logs=logs, **OPTIONS))


@pytest.fixture(scope="module")
def built(logs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("states") / "run"
    build(Config(logs=logs, **OPTIONS), folder, bench=False)
    return folder


def test_the_simulated_states_have_the_papers_shares(logs):
    noted = [row["first"] for row in read_rows(logs[-1])]
    for state, count in sensors.COUNTS.items():
        assert noted.count(state) / len(noted) == pytest.approx(count / 755, abs=0.015)


def test_the_network_keeps_the_winners_accuracy_and_the_true_rates(built):
    run = Run.open(built)
    found, rates = run.results.detection, run.validation.predict_with(run.shipped).mean(axis=0)
    assert run.manifest.outputs == ("bored", "engaged")
    assert list(run.results.study.passed_over) == ["anxious"]
    assert 0.6 < run.results.study.agreement.kappa < 0.9
    assert found["winner"]["bored"].values["auc"] > 0.7
    for (name, state), rate in zip(run.results.study.states.items(), rates, strict=True):
        assert rate == pytest.approx(state.rate, abs=0.04)
        for model in ("dense", "pruned", "int8"):  # on 35 observations, one swap is worth 0.01
            assert found[model][name].values["auc"] > found["winner"][name].values["auc"] - 0.03
    assert {name.rpartition(".")[2] for name in run.results.parity} >= {"onnx", "tflite", "so"}
    assert_sentis_accepts(Bundle.open(built).read("model.onnx"))


def test_the_report_has_each_table_and_plot_and_the_bundle_no_player(built):
    page = (built / "report.html").read_text(encoding="utf-8")
    for words in ("clock baseline", "Early Fusion 2", "SMOTE", "without wrist", "observed rate"):
        assert words in page
    assert "no detector of anxious" in page
    assert "ROC (simulated)" in page
    assert b"simulated-0" not in b"".join(snapshot(built / "bundle").values())


def stream(model, session, lost=(), after=-1):
    """The outputs at each tick, from rows that hold only the values of that moment."""
    found = {}
    for time, row in zip(session.times.tolist(), session.rows.tolist(), strict=True):
        given = zip(model.features, row, model.manifest.framing.modalities, strict=True)
        frame = {n: v for n, v, m in given if v == v and not (m in lost and time >= after)}
        if latest := model.push(frame, time):
            found[time // 0.25 * 0.25 - 0.25] = list(latest.values())
    return found


@pytest.mark.parametrize("backend", backends.NAMES)
def test_push_gives_what_was_measured(built, source, backend):
    run, model = Run.open(built), Predictor.load(built, backend, "float32")
    test = run.holdout.take(np.flatnonzero(run.holdout.players == 0))
    (session,) = [s for s in source.sessions if s.player == test.names[0]]
    pushed = stream(model, replace(session, times=session.times[:2000], rows=session.rows[:2000]))
    early = test.take(np.flatnonzero(test.seconds < max(pushed)))
    found = [pushed[second] for second in early.seconds.tolist()]
    np.testing.assert_allclose(found, early.predict_with(run.shipped), atol=1e-4)


@pytest.mark.parametrize("lost", ["wrist", "game"])
def test_a_sensor_that_drops_out_is_framed_as_in_training(built, source, lost):
    model, session = Predictor.load(built, precision="float32"), source.sessions[0]
    framing, rows = model.manifest.framing, session.times < 60
    session = replace(session, times=session.times[rows], rows=session.rows[rows])
    pushed = stream(model, session, [lost], after=30)
    windows, numbers = frame_session(framing, session.times, session.rows)
    for since in (1, 7, 19, 40, 100):  # in between, the value to hold lies before the window
        tick = 30 * 4 + since - 1
        window = silenced(windows[numbers == tick], framing, [lost], np.array([since]))
        np.testing.assert_allclose(pushed[tick / 4], model.predict(window)[0], atol=1e-5)


def test_predict_carries_on_without_a_modalitys_file(affectedge, built, logs):
    done = affectedge("predict", built, logs[0], logs[2], "--precision", "float32")
    assert done.returncode == 0, done.stderr
    rows = {(r["player"], float(r["time"])): r for r in csv.DictReader(io.StringIO(done.stdout))}
    run = Run.open(built)
    test = without_modality(run.holdout, run.manifest.framing, "posture")
    keys = zip(np.array(test.names)[test.players], test.seconds, strict=True)
    found = np.array([float(rows[key]["bored"]) for key in keys])
    np.testing.assert_allclose(found, test.predict_with(run.shipped)[:, 0], atol=1e-4)
    reported = run.results.detection["pruned"]["bored"].without["posture"]
    assert reported == pytest.approx(auc(found, test.labels[:, 0]))
    assert reported > 0.65


def test_scaling_and_leaning_are_fitted_inside_the_fold(logs):
    data = reading.state_data(Config(logs=logs, **OPTIONS))
    windows, features = data.development.windows, feature_bank(data.framing)
    ticks, held = windows.ticks.copy(), data.folds == 0
    for end in windows.ends[held]:
        ticks[end - 19 : end + 1] += 50
    moved = replace(data.development, windows=replace(windows, ticks=ticks))
    before, after = (
        study.scaled_tables(each, features) for each in (data, replace(data, development=moved))
    )
    np.testing.assert_array_equal(before(0)[~held], after(0)[~held])
    assert not np.array_equal(before(1)[~held], after(1)[~held])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--label", "frist"], ["'frist'", "--label"]),
        (["--label", "a,b,c"], ["--label takes two"]),
        (["--balance", "gan"], ["--balance", "acgan-w"]),
        (["--classifier", "discriminator"], ["--balance acgan"]),
        (["--joints", "hand"], ["'hand'", "head"]),
        (["--recipe", "paper"], ["--recipe is for --task trace"]),
        (["--task", "trace"], ["is for --task states"]),
    ],
)
def test_bad_options_get_one_line(affectedge, logs, tmp_path, options, words):
    assert_refused(affectedge("build", *logs, "--out", tmp_path / "run", *FLAGS, *options), *words)
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_the_steps_repeat_build_whatever_the_test_players_did(affectedge, built, logs, tmp_path):
    held_out = json.loads((built / "results.json").read_text())["players"]["test"]
    for path in logs:
        shutil.copy(path, tmp_path)
    rows = [
        row | {"pulse": "200"} if row["player"] in held_out else row for row in read_rows(logs[2])
    ]
    write_rows(tmp_path / logs[2].name, rows)
    out, copies = tmp_path / "run", [tmp_path / path.name for path in logs]
    extra = "--statistics", "session"  # which must not reach the bundle either
    for step in (("train", *copies, "--out", out, *FLAGS, *extra), ("prune", out), ("export", out)):
        done = affectedge(*step)
        assert done.returncode == 0, done.stderr
    assert snapshot(out / "bundle") == snapshot(built / "bundle")
    assert (out / "holdout.npz").read_bytes() != (built / "holdout.npz").read_bytes()
    assert "With whole-session statistics" in (out / "report.html").read_text(encoding="utf-8")

    results = Run.open(out).results
    mean = np.mean([scores.values["auc"] for scores in results.detection["pruned"].values()])
    for row in results.float32_rows:
        assert (row.ccc, row.auc) == (None, pytest.approx(mean, abs=0.01))
    gate = "bench", out, "--backend", "native", "--frames", 0, "--min-auc"
    assert [affectedge(*gate, bound).returncode for bound in (0.5, 0.999)] == [0, 1]


@pytest.mark.slow
def test_a_states_name_stays_text(affectedge, logs, tmp_path):
    hostile = '=<img src=x onerror="$\\y$">*/'
    rows = [row | {"first": row["first"].replace("bored", hostile)} for row in read_rows(logs[-1])]
    noted = write_rows(tmp_path / "noted.csv", rows)
    changed = "--label", "first", "--pruner", "none", "--no-bench"
    flags = [*FLAGS[: FLAGS.index("--states")], *FLAGS[FLAGS.index("--states") + 2 :], *changed]
    done = affectedge("build", *logs[:-1], noted, "--out", tmp_path / "run", *flags)
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "<img" not in page
    assert "&lt;img" in page
    assert hostile in Predictor.load(tmp_path / "run").manifest.outputs


@pytest.mark.slow
def test_fusion_beats_plain_logistic_regression_on_stress_predict(tmp_path):
    folder = Path(os.environ.get("AFFECTEDGE_DATA", os.devnull)) / "stress-predict"
    if not folder.is_dir():
        pytest.skip("AFFECTEDGE_DATA doesn't hold stress-predict")
    few = {"classifier": "forest", "balance": "smote", "selection": "forward", "fusion": "late"}
    config = Config(logs=folder, task="states", **few)
    found = study.compare_detectors(reading.state_data(config), config.search).study.states["label"]
    assert found.winner.recipe.view == "Late Fusion"
    assert found.winner.scores["auc"] > found.baselines["logistic"] + 0.02 > 0.64
    assert found.baselines["clock"] > 0.9
