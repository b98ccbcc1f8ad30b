"""The paper's experiment: its labels, its folds, and the whole grid on a tiny input."""

from dataclasses import replace

import numpy as np
import pytest
from pixel_helpers import write_study

from affectedge.benchmarks.sweep.privileged.plan import summarise
from affectedge.pipeline import sweep
from affectedge.train.logs.columns import LogOptions
from affectedge.train.logs.reader import read_log
from affectedge.train.nn.convolution import untrained_network
from affectedge.train.privileged import networks, protocol
from affectedge.train.privileged.data import PairedData
from helpers import assert_refused, read_rows


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"), players=5, seconds=10)


@pytest.fixture(scope="module")
def lab(log):
    return PairedData.of(read_log([log], LogOptions()), ["EDA"])


def test_the_student_is_the_papers():
    layers = untrained_network(4, [96], 2, np.random.default_rng(0)).dense
    shapes = [(32, 5 * 5 * 12), (64, 5 * 5 * 32), (128, 3 * 3 * 64), (96, 3 * 128), (2, 96)]
    assert [layer.weight.shape for layer in layers] == shapes
    assert [(layer.stride, layer.pool) for layer in layers[:3]] == [(2, 2), (2, 2), (1, 2)]


def test_each_player_is_tested_once_in_a_repeat_and_never_trained_on_then():
    players = [f"p{index}" for index in range(23)]
    repeats = [[protocol.fold_players(players, r, fold) for fold in range(5)] for r in (0, 1)]
    for folds in repeats:
        assert sorted(player for *_, test in folds for player in test) == sorted(players)
        for train, validation, test in folds:
            assert sorted([*train, *validation, *test]) == sorted(players)
            assert len(validation) == 2
    assert repeats[0][0][2] != repeats[1][0][2]


@pytest.mark.parametrize("window", [1, 3])
def test_windows_come_every_half_second_and_the_band_is_left_out(log, lab, window):
    test = protocol.fold(lab, window, 0, 0).student.test
    trace = np.array([float(r["arousal"]) for r in read_rows(log) if r["player"] == test.names[0]])
    trace = (trace - trace.min()) / np.ptp(trace)
    starts = np.arange(0, 10.1 - window, 0.5)
    leads = (
        np.array([trace[int(8 * s) : int(8 * (s + window))].mean() for s in starts]) - trace.mean()
    )
    clear = np.abs(leads) > 0.1
    assert 0 < clear.sum() < len(starts)
    np.testing.assert_allclose(test.seconds, starts[clear] + window - 0.25)
    np.testing.assert_array_equal(test.labels[:, 0], leads[clear] > 0)


def test_training_stops_15_epochs_after_the_best_and_goes_back_to_it(lab):
    views = protocol.fold(lab, 1, 0, 0)
    model = networks.BranchedNetwork(
        [networks.summary_branch(views.teacher)], views.student, 2, [0]
    )
    real, seen = networks.class_loss([part.labels for part in views.student.parts.values()]), []

    def loss(part, which, hidden, outputs):
        if part == networks.TRAIN:
            return real(part, which, hidden, outputs)
        seen.append(outputs)
        return outputs.new_tensor(abs(len(seen) - 4.0))

    assert model.fit(loss).epochs == 19
    np.testing.assert_array_equal(model(networks.VALIDATION)[1], seen[3])


def test_the_teacher_sees_only_privileged_columns_of_other_players(lab):
    def taught(spoil):
        sessions = tuple(replace(s, rows=spoil(s)) for s in lab.source.sessions)
        views = protocol.fold(replace(lab, source=replace(lab.source, sessions=sessions)), 1, 0, 0)
        return (
            networks.FoldClassifiers(views, networks.summary_branch(views.student), [0], 3)
            .teacher(networks.TRAIN)[1]
            .numpy()
        )

    train, _, test = protocol.fold_players(lab.players, 0, 0)
    usual = taught(lambda s: s.rows)
    np.testing.assert_array_equal(
        taught(lambda s: s.rows[::-1] * 9 if s.player in test else s.rows), usual
    )
    np.testing.assert_array_equal(taught(lambda s: s.rows * np.float32([-1, 1])), usual)
    assert (taught(lambda s: s.rows[::-1] if s.player == min(train) else s.rows) != usual).any()


def test_differences_are_paired_by_player():
    def row(model, right, alpha=None):
        place = {"dataset": "d", "simulated": False, "window": 1, "repeat": 0, "fold": 0}
        figures = {"players": list("abc"), "right": right, "counts": [100] * 3, "error": None}
        return place | figures | {"model": model, "alpha": alpha, "chosen": alpha == 0.2}

    rows = [
        row(name, [20, 50, 80]) for name in ("majority class", "teacher", "no teacher", "fusion")
    ]
    found = summarise([*rows, row("student", [25, 55, 85], 0.2), row("student", [99] * 3, 0.8)])
    student, lead = found["summary"][-1], found["differences"][0]
    assert (student["accuracy"], student["high"] - student["low"]) == pytest.approx((0.55, 0.6))
    assert [lead[name] for name in ("difference", "low", "high")] == pytest.approx([0.05] * 3)


def test_columns_alone_from_the_command_line_and_again_from_its_config(affectedge, log, tmp_path):
    options = ("--privileged", "EDA", "--window", "1", "--seeds", "1", "--alpha", "0.5,0.8")
    done = affectedge(
        "sweep",
        log,
        "--protocol",
        "privileged",
        *options,
        "--max-epochs",
        25,
        "--jobs",
        1,
        "--out",
        tmp_path,
    )
    assert done.returncode == 0, done.stderr
    assert "student minus" in done.stdout
    means = {row["model"]: float(row["accuracy"]) for row in read_rows(tmp_path / "summary.csv")}
    assert means["fusion"] > 0.85 > means["student"]
    again = affectedge(
        "sweep", "--config", tmp_path / "config.toml", "--out", tmp_path, "--jobs", 1
    )
    assert "30 of 30 pieces" in again.stderr
    assert again.stdout == done.stdout


@pytest.mark.slow
def test_the_papers_whole_grid(log, tmp_path, monkeypatch):
    monkeypatch.setenv("AFFECTEDGE_CACHE", str(tmp_path / "cache"))
    options = {"protocol": "privileged", "video": log.parent, "frames_per_window": 1}
    found = sweep(log, tmp_path / "out", **options, max_epochs=1, jobs=1)
    assert not found.failed
    assert len(found.rows) == 3 * 3 * 5 * 7  # windows, repeats, folds and models
    assert {row["model"] for row in found.rows} >= {"pixel-only", "fusion", "majority class"}
    for start in range(0, len(found.rows), 7):
        students = found.rows[start + 4 : start + 7]
        assert [row["alpha"] for row in students] == [0.2, 0.5, 0.8]
        (chosen,) = [row for row in students if row["chosen"]]
        assert chosen["validation_accuracy"] == max(row["validation_accuracy"] for row in students)
    assert [row["window"] for row in found.tables["differences"][::4]] == [1, 3, 5]
    assert "Paired differences" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--protocol", "privileged"], ["--video", "--privileged"]),
        (["--privileged", "EDA"], ["--protocol privileged"]),
        (["--protocol", "privileged", "--privileged", "EDA", "--pruner", "cp-g"], ["--pruner"]),
        (["--protocol", "privileged", "--privileged", "EDA", "--alpha", "0.5,2"], ["--alpha"]),
        (["--protocol", "privileged", "--privileged", "EDA", "--window", "1,30"], ["too short"]),
    ],
)
def test_mistakes_are_refused_before_any_work(affectedge, log, tmp_path, options, words):
    assert_refused(affectedge("sweep", log, *options, "--out", tmp_path / "out"), *words)
    assert not (tmp_path / "out").exists()
