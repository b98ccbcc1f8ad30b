"""Privileged columns: the losses, the choice of a teacher, and whole builds."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from affectedge.edge import Predictor
from affectedge.edge.metrics import ccc
from affectedge.pipeline import Config, steps
from affectedge.train.data.windows import prepare
from affectedge.train.logs.columns import LogOptions
from affectedge.train.logs.reader import read_log
from affectedge.train.privileged.choice import best_alpha
from affectedge.train.privileged.data import PairedData
from affectedge.train.privileged.networks import class_loss, trace_loss
from affectedge.train.privileged.traces import PrivilegedEstimator
from affectedge.train.traces.estimator import TraceEstimator
from helpers import QUICK, assert_refused, read_rows, write_rows

SENSORS = ("EDA", "HR_mean")


def study(players=10, ticks=120, distractors=12):
    """Arousal follows `threat` and a mood that only the sensors show."""
    rng, rows = np.random.default_rng(0), []
    for player in range(players):
        smooth = rng.normal(size=(2 + distractors, ticks + 11)).cumsum(axis=1)
        threat, mood, *others = (smooth[:, 11:] - smooth[:, :-11]) / 11**0.5
        columns = {"threat": threat, **{f"x{index}": x for index, x in enumerate(others)}}
        columns |= {name: mood + rng.normal(0, 0.4, ticks) for name in SENSORS}
        columns["arousal"] = threat + 1.5 * mood
        rows += [
            {"player": f"p{player}", "time": tick / 4} | {n: x[tick] for n, x in columns.items()}
            for tick in range(ticks)
        ]
    return rows


def without_modality(rows, names):
    return [{name: value for name, value in row.items() if name not in names} for row in rows]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("lab") / "log.csv", study())


def test_the_losses_are_the_papers():
    rng, which = np.random.default_rng(0), np.array([3, 0, 2])
    own, taught, high = rng.normal(size=(3, 2)), rng.normal(size=(4, 2)), np.float32([1, 0, 0, 1])
    q, p = (np.exp(z) / np.exp(z).sum(axis=1, keepdims=True) for z in (own, taught[which]))
    hard, soft = -np.log(q[range(3), [1, 1, 0]]).mean(), (q * np.log(q / p)).sum(axis=1).mean()
    own, taught = torch.tensor(own), torch.tensor(taught)
    found = class_loss([high[:, None]], [taught], 0.8)(0, which, own, own)
    assert found.item() == pytest.approx(0.2 * hard + 0.8 * soft)

    a, b = own.numpy(), taught.numpy()[which]
    cosine = (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    found = trace_loss([high], [taught], 0.25)(0, which, own, own[:, :1])
    expected = 0.75 * np.mean((a[:, 0] - high[which]) ** 2) + 0.25 * np.mean(1 - cosine)
    assert found.item() == pytest.approx(expected)


def test_a_teacher_is_taken_only_if_it_helps_across_players():
    players = np.arange(6)

    def chosen(gains):
        scores = {0.0: np.zeros(len(gains)), 0.5: np.array(gains) / 2, 1.0: np.array(gains)}
        return best_alpha(scores, lambda found, rows: found.mean(), players[: len(gains)])

    assert chosen([1, 2, 1, 3, -1, 1]) == 1
    assert chosen([20, -1, -1, -1, -1, -1]) == chosen([0] * 6) == chosen([-1] * 6) == 0
    assert chosen([5]) == 0


def test_a_slow_game_beside_a_quick_sensor_keeps_its_own_ticks(tmp_path):
    rows = study(5, distractors=1)
    game = write_rows(tmp_path / "game.csv", without_modality(rows[::4], SENSORS))
    sensors = write_rows(
        tmp_path / "wrist.csv", without_modality(rows, ("threat", "x0", "arousal"))
    )
    views = PairedData.of(read_log([game, sensors], LogOptions()), ["eda", "HR*"]).split(0, 3, 1)
    alone = prepare(read_log([game], LogOptions()), 0)
    assert views.student.framing == alone.framing
    np.testing.assert_array_equal(views.student.test.windows[:], alone.test.windows[:])
    np.testing.assert_array_equal(views.teacher.test.windows[:][:, :, :2], alone.test.windows[:])
    assert views.privileged_only.framing.features == SENSORS


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_test_players_never_reach_the_teacher_or_the_student(log, recipe):
    views = PairedData.of(read_log([log], LogOptions()), SENSORS).split(0, 1, 0)
    views = views.take([np.arange(0, len(part), 5) for part in views.student.parts.values()])

    def spoilt(data):
        windows = replace(data.test.windows, ticks=data.test.windows.ticks * np.nan)
        return replace(data, test=replace(data.test, windows=windows, labels=data.test.labels * 0))

    blind = replace(views, student=spoilt(views.student), teacher=spoilt(views.teacher))
    taught, again, untaught = (
        PrivilegedEstimator(TraceEstimator(recipe, (8,)), alpha).fit(v).network
        for v, alpha in ((views, 0.5), (blind, 0.5), (views, 0))
    )
    assert taught.to_bytes() == again.to_bytes() != untaught.to_bytes()
    validation = views.student.validation
    assert ccc(validation.predict_with(taught), validation.labels) > 0.05


@pytest.mark.slow
def test_no_teacher_is_the_build_that_ignores_those_columns(log):
    def dense(**options):
        config = Config(logs=log, hidden=8, **options)
        return steps.read(config).fit().network.to_bytes()

    assert dense(privileged="EDA,HR*", alpha=0) == dense(ignore="EDA,HR*")


@pytest.mark.slow
def test_the_bundle_never_asks_for_a_privileged_value(affectedge, log, tmp_path):
    options = ("--privileged", "EDA,HR*", "--modality", "wrist=EDA,HR*", "--events", "HR*")
    built = affectedge("build", log, *options, "--out", tmp_path / "run", *QUICK)
    assert built.returncode == 0, built.stderr
    assert "reads no privileged column" in built.stdout
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert results["left_out"] == dict.fromkeys(SENSORS, "privileged")
    assert results["accuracy"]["teacher"]["ccc"] > results["accuracy"]["dense"]["ccc"] + 0.1
    assert "EDA" not in (tmp_path / "run/bundle/c/affect.h").read_text()

    wild = without_modality(read_rows(log), (*SENSORS, "arousal"))
    replayed = affectedge("predict", tmp_path / "run", write_rows(tmp_path / "wild.csv", wild))
    assert replayed.stdout == affectedge("predict", tmp_path / "run", log).stdout
    model = Predictor.load(tmp_path / "run")
    pushed = [
        model.push({n: float(r[n]) for n in model.features}, float(r["time"])) for r in wild[:13]
    ]
    first = next(csv.DictReader(io.StringIO(replayed.stdout)))
    assert pushed[-1] == pytest.approx(float(first["arousal"]), abs=1e-5)
    assert affectedge("prune", tmp_path / "run", "--sparsity", "0.5").returncode == 0


@pytest.mark.slow
def test_a_sensor_teaches_detectors_that_have_few_observations(affectedge, tmp_path):
    """Tension depends on six columns, which the sensor sums up for every window."""
    rows, tense = study(15, ticks=400), 0.0
    for index, row in enumerate(rows):
        row["state"] = "" if index % 40 != 39 else "tense" if tense > 0 else "calm"
        tense = row["EDA"] = row["threat"] + sum(row[f"x{column}"] for column in range(5))
    log = write_rows(tmp_path / "log.csv", without_modality(rows, ["arousal", "HR_mean"]))
    options = ("--task", "states", "--states", "tense", "--window", "1", "--privileged", "EDA")
    search = ("--classifier", "logistic", "--selection", "chi2", "--balance", "none")
    built = affectedge("train", log, *options, *search, "--hidden", 16, "--out", tmp_path / "run")
    assert built.returncode == 0, built.stderr
    results = json.loads((tmp_path / "run/results.json").read_text())
    areas = {name: found["tense"]["values"]["auc"] for name, found in results["detection"].items()}
    assert results["alphas"]["tense"] > 0
    assert min(areas["taught winner"], areas["dense"]) > areas["winner"] + 0.03
    assert "EDA" not in results["manifest"]["features"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--privileged", "EDA,pulse"], ["'pulse' matches no feature"]),
        (["--privileged", "*"], ["every feature", "--video"]),
        (["--alpha", "0.5"], ["--alpha", "--privileged"]),
        (["--video-offset", "2"], ["--video-offset", "give --video"]),
        (["--video", ".", "--task", "states"], ["--video", "states"]),
        (["--video", ".", "--platform", "windows"], ["no C export"]),
        (["--video", "nowhere"], ["nowhere is not one"]),
    ],
)
def test_mistakes_are_refused(affectedge, log, tmp_path, options, words):
    assert_refused(affectedge("build", log, *options, "--out", tmp_path / "run"), *words)
    assert not (tmp_path / "run").exists()
