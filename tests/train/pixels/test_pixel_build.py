"""`build --video`, from files to a game's `push`."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from pixel_helpers import decoded, write_study

from affectedge.edge import Predictor
from affectedge.pipeline import Config, bench, build, steps
from affectedge.pipeline.reading import paired_trace_data
from helpers import assert_refused, read_rows, write_rows


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AFFECTEDGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"), players=5, seconds=8)


@pytest.fixture(scope="module")
def built(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built") / "run"
    options = {"window": 1, "label_delay": 0, "frames_per_window": 2, "alpha": 0.5}
    build(Config(logs=log, video=log.parent, **options), folder, bench=False)
    return folder


@pytest.mark.slow
def test_it_learns_from_the_screen_and_ships_a_small_network(affectedge, built):
    results = json.loads((built / "results.json").read_text())
    assert results["accuracy"]["int8"]["ccc"] > 0.8
    assert results["weights_removed"] > 0.9
    assert results["manifest"]["features"] == []
    assert "2 frame(s) of the screen" in (built / "report.html").read_text()
    assert "no C export" in " ".join(affectedge("inspect", built).stdout.split())
    rows = bench(built, backend="tflite", precision="int8", frames=0).rows
    assert rows[0].ccc == pytest.approx(results["accuracy"]["int8"]["ccc"], abs=0.01)


@pytest.mark.slow
def test_a_larger_live_screen_gives_what_its_video_does(affectedge, log, built):
    video = log.with_name("p1_1.mp4")
    replayed = list(csv.DictReader(io.StringIO(affectedge("predict", built, video).stdout)))
    model, pushed = Predictor.load(built), {}
    for seconds, screen in decoded(video):
        # The scaler enlarges this tiny video by the nearest pixel, and so does this, further.
        rows, columns = ((2 * np.arange(n) + 1) * m // (2 * n) for n, m in ((90, 36), (160, 64)))
        large = screen[rows.repeat(4)][:, columns.repeat(4)]
        pushed.setdefault(seconds // 0.25 * 0.25, model.push(large, seconds))
    assert len(replayed) == 29
    for row in replayed:
        assert pushed[float(row["time"])] == pytest.approx(float(row["arousal"]), abs=1e-5)
    paired = csv.DictReader(
        io.StringIO(affectedge("predict", built, log, "--video", log.parent).stdout)
    )
    assert [r["arousal"] for r in paired if r["player"] == "p1"] == [r["arousal"] for r in replayed]
    assert_refused(affectedge("predict", built, log), "reads pixels", "--video")


@pytest.mark.slow
def test_later_steps_need_no_videos(affectedge, built, tmp_path, monkeypatch):
    monkeypatch.setenv("AFFECTEDGE_CACHE", str(tmp_path / "empty"))
    assert affectedge("export", built, "--out", tmp_path / "again", "--no-bench").returncode == 0
    for name in ("model.onnx", "model.int8.tflite"):
        assert (tmp_path / "again/bundle" / name).read_bytes() == (
            built / "bundle" / name
        ).read_bytes()
    assert not (tmp_path / "empty").exists()


@pytest.mark.slow
def test_a_saved_run_is_pruned_again(affectedge, built, tmp_path):
    done = affectedge(
        "prune", built, "--pruner", "np-in", "--sparsity", 0.5, "--out", tmp_path / "r"
    )
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "r/results.json").read_text())["weights_removed"] >= 0.5


def test_the_fingerprint_changes_only_with_the_footage(log, tmp_path):
    folder = shutil.copytree(log.parent, tmp_path / "videos")
    config = Config(logs=log, video=folder, window=1)
    first, again = paired_trace_data(config), paired_trace_data(config)
    assert first.fingerprint() == again.fingerprint()
    shutil.copy(folder / "p2_1.webm", folder / "p0_1.webm")
    assert paired_trace_data(config).fingerprint() != first.fingerprint()


def test_a_slow_log_of_labels_alone_is_enough(log, tmp_path):
    names = ("player", "session", "time", "arousal")
    labels = write_rows(
        tmp_path / "log.csv", [{n: r[n] for n in names} for r in read_rows(log)[::8]]
    )
    student = paired_trace_data(
        Config(logs=labels, video=log.parent, window=1, label_delay=0)
    ).student
    assert (student.framing.tick_seconds, student.framing.window_ticks) == (0.25, 4)
    np.testing.assert_allclose(student.test.seconds, np.arange(8) + 0.75)
    bars = (student.test.windows[:][:, 0, 45] > 128).mean(axis=1)  # in each window's first frame
    assert np.corrcoef(bars, student.test.labels)[0, 1] > 0.99


def test_bad_footage_stops_the_build(affectedge, log, tmp_path):
    folder = shutil.copytree(log.parent, tmp_path / "videos")
    arguments = ("build", log, "--video", folder, "--out", tmp_path / "run")
    assert_refused(affectedge(*arguments, "--window", "0.5"), "holds 2 frame(s), not 4")
    (folder / "p0_1.webm").write_bytes((folder / "p0_1.webm").read_bytes()[:2000])
    (folder / "p1_1.mp4").write_text("not a video")
    assert_refused(affectedge(*arguments), "p0_1.webm is truncated", "p1_1.mp4 can't be decoded")
    (folder / "p2_1.webm").unlink()
    assert_refused(affectedge(*arguments), "no video", "'p2/1'")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_paper_recipe_learns_from_the_screen_too(log):
    options = {"window": 1, "label_delay": 0, "frames_per_window": 1, "recipe": "paper"}
    config = Config(logs=log, video=log.parent, privileged="EDA", **options)
    run = steps.train(config, steps.read(config))[0]
    assert run.results.alphas == {"arousal": 0.25}
    assert run.results.accuracy["dense"].ccc > 0.7
    assert run.networks["dense"].shape == "3p-32c-64c-128c-96-1"
