"""Sweeps: their figures, their files, and that finished work is neither lost nor repeated."""

import csv
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from affectedge.benchmarks.sweep import store
from affectedge.benchmarks.sweep.sparsity.drawings import pareto_front
from affectedge.benchmarks.sweep.sparsity.panel import panels
from affectedge.edge import InputError
from affectedge.edge.metrics import ccc
from affectedge.pipeline import Sweep, register_score, sweep, sweep_options
from affectedge.pipeline.sweeping import read_each
from affectedge.train.pruning import user_scores
from affectedge.train.traces import scoring
from helpers import assert_refused, pruner_for, read_rows, snapshot, trained, write_rows

SMALL = {"recipe": "paper", "hidden": 8, "seeds": 2, "pruner": "cp-g,cp-vr", "sparsity": "0,0.5"}
# Each time that it scores the study's network, it leaves a line, and does as the test has asked.
SCORES = """
import os, signal, time
from pathlib import Path
from affectedge.pipeline import register_score

def noting(network, samples):
    if len(network.dense) == 2:
        folder = Path({folder!r})
        with (folder / "calls").open("a") as file:
            print(os.getpid(), *samples.names, file=file)
        calls = len((folder / "calls").read_text().splitlines())
        if (folder / "crash").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        while (folder / "hold").exists() and calls == 2:
            time.sleep(0.05)
    return [abs(layer.weight) for layer in network.dense]

register_score("noting", noting)
"""


def arguments(options):
    return [word for name, value in options.items() for word in (f"--{name}", str(value))]


def ccc_of(folder):
    return {
        (r["pruner"], r["sparsity"], r["seed"]): r["ccc"] for r in read_rows(folder / "results.csv")
    }


@pytest.fixture(autouse=True)
def _no_scores_left_over():
    yield
    user_scores.REGISTERED.clear()


@pytest.fixture(scope="module")
def finished(playtest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept") / "sweep"
    return folder, sweep(playtest, folder, jobs=1, **SMALL)


@pytest.fixture
def resumed(finished, tmp_path, monkeypatch):
    """A copy of the finished sweep. Reports are left out, since they take the most time."""
    monkeypatch.setattr(
        "affectedge.benchmarks.sweep.sparsity.plan.SparsityPlan.report", lambda *_: {}
    )
    return shutil.copytree(finished[0], tmp_path / "sweep")


def stored(folder):
    """A result that is written again gets a new row number."""
    with closing(sqlite3.connect(folder / store.STORE)) as database:
        return set(database.execute("SELECT rowid, key FROM results"))


def test_a_row_is_what_the_pruner_gives_outside_a_sweep(finished, data):
    folder, _ = finished
    rows = read_rows(folder / "results.csv")
    assert len(rows) == 2 * 2 * 2
    assert {(r["dataset"], r["recipe"], r["hidden"], r["simulated"]) for r in rows} == {
        ("log", "paper", "8", "True")
    }
    dense = trained(data, "paper", [8], 0)
    for row in (row for row in rows if row["seed"] == "0"):
        network = pruner_for(row["pruner"], dense, data)(float(row["sparsity"]))
        for column, part in (("ccc", data.test), ("validation_ccc", data.validation)):
            expected = ccc(part.predict_with(network), part.labels)
            assert float(row[column]) == pytest.approx(expected, abs=1e-5)
    baselines = {(r["baseline"], r["seed"]): r["ccc"] for r in read_rows(folder / "baselines.csv")}
    for name in ("clock", "ridge", "boosting", "scratch"):
        assert rows[-1][f"{name}_ccc"] == baselines[name, "1"]
    assert {r["player"] for r in read_rows(folder / "players.csv") if r["seed"] == "0"} == {
        *data.test.names
    }


def test_the_measures_match_their_definitions(data):
    samples, rng = data.train, np.random.default_rng(0)
    predicted = samples.labels * 0.7 + rng.normal(0, 0.05 + 0.05 * samples.players)
    found = scoring.measures(predicted, samples)
    own = [
        (predicted[samples.players == p], samples.labels[samples.players == p]) for p in range(6)
    ]
    each = [
        2 * np.cov(x, y, bias=True)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)
        for x, y in own
    ]
    moves = [
        (x[i + 12] > x[i]) == (y[i + 12] > y[i])
        for x, y in own
        for i in range(len(y) - 12)
        if y[i + 12] != y[i]
    ]
    expected = {
        "player_ccc": np.mean(each),
        "worst_tenth_ccc": min(each),
        "loss_variance": np.var([np.mean((x - y) ** 2) for x, y in own]),
        "pearson": stats.pearsonr(predicted, samples.labels).statistic,
        "rmse": np.linalg.norm(predicted - samples.labels) / len(predicted) ** 0.5,
        "direction": np.mean(moves),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    flat = scoring.measures(np.full(len(samples), 0.3), samples)
    assert (flat["pearson"], flat["direction"]) == (0, 0.5)


def test_paired_differences_and_fronts(finished):
    (panel,) = panels(finished[1])
    a, b = ([row["ccc"] for row in panel.pruners[name][0.5]] for name in ("cp-vr", "cp-g"))
    found = panel.difference("cp-vr", "cp-g", 0.5)
    expected = stats.ttest_rel(a, b).confidence_interval()
    assert (found.value - found.margin, found.value + found.margin) == pytest.approx(expected)
    assert pareto_front([(3, 0.5), (1, 0.2), (2, 0.1), (1, 0.3), (4, 0.5)]) == [(1, 0.3), (3, 0.5)]


def test_the_report_stands_alone_and_its_parts_are_files(finished):
    folder, found = finished
    page = (folder / "report.html").read_text(encoding="utf-8")
    drawings = sorted((folder / "figures").glob("*.svg"))
    assert page.count("<svg") == len(drawings) == 4
    assert "src=" not in page
    assert 'href="http' not in page
    for drawing in drawings:
        assert "(simulated)" in "".join(ElementTree.parse(drawing).getroot().itertext())
        assert drawing.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    (table,) = (folder / "tables").glob("*ccc-against-sparsity.md")
    mean = np.mean([r["ccc"] for r in found.rows if (r["pruner"], r["sparsity"]) == ("cp-g", 0.5)])
    assert table.read_text(encoding="utf-8").startswith("Simulated")
    assert f"| 50% | {mean:.3f} ± " in table.read_text(encoding="utf-8")
    assert Sweep.open(folder) == found


def test_a_wider_grid_does_only_what_is_new(playtest, resumed):
    before, rows = stored(resumed), ccc_of(resumed)
    (resumed / "notes.txt").write_text("mine")
    sweep(playtest, resumed, jobs=1, **SMALL | {"sparsity": "0,0.3,0.5"})
    assert len(stored(resumed) - before) == 2 * 2
    assert stored(resumed) > before
    assert ccc_of(resumed).items() > rows.items()
    assert (resumed / "notes.txt").read_text() == "mine"


def test_the_saved_config_repeats_the_sweep(affectedge, resumed):
    before, rows = stored(resumed), (resumed / "results.csv").read_bytes()
    done = affectedge("sweep", "--config", resumed / "config.toml", "--out", resumed)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Simulated")
    assert (stored(resumed), (resumed / "results.csv").read_bytes()) == (before, rows)


@pytest.mark.parametrize("change", ["one label", "the window"])
def test_other_data_or_settings_are_never_mixed_in(playtest, resumed, tmp_path, change):
    rows, options = read_rows(playtest), SMALL | {"seeds": 1, "sparsity": 0}
    if change == "one label":
        for row in rows[100::600]:
            row["arousal"] = "99"
    before, log = ccc_of(resumed), write_rows(tmp_path / "log.csv", rows)
    sweep(log, resumed, jobs=1, window=2 if change == "the window" else 3, **options)
    assert len(ccc_of(resumed)) == 2
    assert not ccc_of(resumed).items() & before.items()
    kept = stored(resumed)
    sweep(playtest, resumed, jobs=1, **SMALL)
    assert (ccc_of(resumed), stored(resumed)) == (before, kept)


def test_a_users_score_runs_beside_ours_and_a_failure_ends_nothing_else(playtest, resumed):
    def by_power(power):
        return lambda network, samples: [abs(d.weight) ** power for d in network.dense]

    options = SMALL | {"pruner": "broken,mine,cp-g", "sparsity": 0.5}
    register_score("broken", lambda network, samples: 1 / 0)
    register_score("mine", by_power(1))
    found = sweep(playtest, resumed, jobs=1, **options)
    assert [(row["pruner"], row["ccc"]) for row in found.failed] == [("broken", None)] * 2
    assert "ZeroDivisionError" in read_rows(resumed / "results.csv")[0]["error"]
    scores = ccc_of(resumed)
    assert scores["mine", "0.5", "1"] == scores["cp-g", "0.5", "1"]

    register_score("broken", by_power(1))
    register_score("mine", by_power(-1))  # the same source, with another constant
    assert not sweep(playtest, resumed, jobs=1, **options).failed
    assert ccc_of(resumed)["broken", "0.5", "1"] == scores["cp-g", "0.5", "1"]
    assert ccc_of(resumed)["mine", "0.5", "1"] != scores["cp-g", "0.5", "1"]


def test_a_damaged_result_is_worked_out_again(playtest, resumed):
    before = ccc_of(resumed)
    with closing(sqlite3.connect(resumed / store.STORE)) as database, database:
        database.execute("UPDATE results SET figures = replace(figures, '0.', '9.')")
    summary = resumed / "sweep.json"
    summary.write_bytes(summary.read_bytes().replace(b"0.", b"9.", 1))
    with pytest.raises(InputError, match="damaged"):
        Sweep.open(resumed)
    sweep(playtest, resumed, jobs=1, **SMALL)
    assert ccc_of(resumed) == before


def test_the_paper_protocol_takes_the_papers_games(playtest, tmp_path):
    games, rows = ("solid", "gallery", "endless", "fps"), read_rows(playtest)[::20]
    log = write_rows(
        tmp_path / "clean.csv", [{"[control]game": g, **r} for g in games for r in rows]
    )
    paper = sweep_options.SweepOptions.of(logs=log, protocol="paper")
    assert [name for name, *_ in read_each(paper)] == ["Solid", "Shootout", "Endless"]
    assert {name for name, *_ in read_each(sweep_options.SweepOptions.of(logs=log))} == {*games}
    assert (paper.seeds, paper.axes["hidden"]) == (15, ((256,), (768, 512, 384, 192)))
    assert paper.axes["pruner"] == ("cp-g", "cp-l", "np-in", "cp-vr")
    assert paper.axes["sparsity"] == pytest.approx(np.linspace(0, 0.8, 9))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--pruner", "cp-g,cp-x"], ["cp-x", "np-vr"]),
        (["--sparsity", "0,80"], ["--sparsity", "80"]),
        (["--variance-weight", "-1,x"], ["--variance-weight", "'x'"]),
        (["--seeds", "0"], ["--seeds"]),
        (["--seeds", "1000000"], ["limit"]),
        (["--hidden", "4096,4096"], ["limit"]),
        (["--jobs", "2", "--scheduler", "x"], ["give one"]),
        (["--protocol", "mine"], ["paper"]),
        (["--scores", "missing.py"], ["missing.py"]),
    ],
)
def test_bad_options_are_refused_before_any_work(affectedge, playtest, tmp_path, options, words):
    assert_refused(affectedge("sweep", playtest, "--out", tmp_path / "out", *options), *words)
    assert not (tmp_path / "out").exists()


def test_only_our_own_idle_folder_is_written(affectedge, playtest, resumed, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/results.csv").write_text("mine")
    assert_refused(affectedge("sweep", playtest, "--out", tmp_path / "theirs"), "left alone")
    assert snapshot(tmp_path / "theirs") == {"results.csv": b"mine"}
    with store.opened(resumed):
        assert_refused(affectedge("sweep", playtest, "--out", resumed), "another job")
    with closing(sqlite3.connect(resumed / store.STORE)) as database:
        database.execute("PRAGMA user_version = 99")
    assert_refused(affectedge("sweep", playtest, "--out", resumed), "upgrade")


def test_users_text_stays_text(playtest, tmp_path):
    rows = [{**row, "player": "=1+" + row["player"]} for row in read_rows(playtest)[::4]]
    log, out = write_rows(tmp_path / "=<img $x$>.csv", rows), tmp_path / "out"
    sweep(log, out, jobs=1, **SMALL | {"seeds": 1, "pruner": "none", "sparsity": 0})
    with (out / "players.csv").open() as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith("=")]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<img" not in page
    assert "=&lt;img $x$&gt;" in page


@contextmanager
def started(*command):
    with subprocess.Popen([sys.executable, "-P", "-m", *map(str, command)]) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def noting(playtest, folder):
    """The command for a sweep with the score above, and a way to read its calls."""
    (folder / "scores.py").write_text(SCORES.format(folder=str(folder)))
    (folder / "calls").touch()
    options = SMALL | {"pruner": "noting,cp-g,cp-vr", "scores": folder / "scores.py"}
    command = ["affectedge", "sweep", playtest, "--out", folder / "out", *arguments(options)]
    return command, lambda: [
        line.split(" ", 1) for line in (folder / "calls").read_text().splitlines()
    ]


def alive(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


@pytest.mark.slow
def test_a_killed_sweep_resumes_and_leaves_no_worker(playtest, finished, tmp_path):
    command, calls = noting(playtest, tmp_path)
    (tmp_path / "hold").touch()
    with started(*command, "--jobs", 2):
        wait_for(lambda: len(calls()) == 2 and len(stored(tmp_path / "out")) >= 2 + 6 + 4 + 2)
    wait_for(lambda: not any(alive(pid) for pid, _ in calls()))
    before = stored(tmp_path / "out")
    assert not (tmp_path / "out/report.html").exists()
    assert not Sweep.open(tmp_path / "out").finished

    with started(*command, "--jobs", 1) as process:
        assert process.wait() == 0
    assert [players for _, players in calls()[2:]] == [calls()[1][1]]
    assert stored(tmp_path / "out") > before
    assert ccc_of(tmp_path / "out").items() > ccc_of(finished[0]).items()


@pytest.mark.slow
def test_a_cell_that_kills_its_process_ends_no_other(playtest, finished, tmp_path):
    command, _ = noting(playtest, tmp_path)
    (tmp_path / "crash").touch()
    with started(*command, "--jobs", 2, "--seeds", 1) as process:
        assert process.wait() == 1
    rows = read_rows(tmp_path / "out/results.csv")
    assert [(r["pruner"], r["sparsity"]) for r in rows if r["error"]] == [("noting", "0.5")]
    assert len(ccc_of(tmp_path / "out").items() & ccc_of(finished[0]).items()) == 4
    assert "Failed" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_cluster_gives_equal_results_though_a_worker_is_killed(playtest, finished, tmp_path):
    from distributed import Client

    command, calls = noting(playtest, tmp_path)
    (tmp_path / "hold").touch()
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    local += ["--scheduler-file", tmp_path / "scheduler.json"]
    worker = [
        "dask",
        "worker",
        *local,
        "--no-nanny",
        "--nthreads",
        1,
        "--local-directory",
        tmp_path,
    ]
    with (
        started("dask", "scheduler", *local, "--port", 0),
        started(*worker) as a,
        started(*worker) as b,
    ):
        with Client(scheduler_file=str(tmp_path / "scheduler.json"), timeout=120) as client:
            client.wait_for_workers(2)
            address = client.scheduler.address
        with started(*command, "--scheduler", address) as process:
            wait_for(lambda: len(calls()) == 2)
            midway = int(calls()[1][0])
            assert midway in (a.pid, b.pid)
            os.kill(midway, signal.SIGKILL)
            assert process.wait() == 0
    assert int(calls()[2][0]) != midway
    assert ccc_of(tmp_path / "out").items() > ccc_of(finished[0]).items()
    assert read_rows(tmp_path / "out/baselines.csv") == read_rows(finished[0] / "baselines.csv")


@pytest.mark.slow
def test_bench_measures_each_models_artifacts(playtest, tmp_path):
    options = SMALL | {"hidden": 128, "pruner": "np-in", "sparsity": "0,0.7"}
    found = sweep(playtest, tmp_path / "out", jobs=1, bench=True, **options)
    assert not found.failed
    dense, pruned = found.rows[-2:]
    assert 0 < pruned["bytes"] < dense["bytes"]
    assert all(row["latency_p99_us"] >= row["latency_p50_us"] > 0 for row in found.rows)
    assert all(row["peak_rss_kb"] > 1000 for row in found.rows)
    first = [r for r in found.tables["artifacts"] if (r.get("pruner"), r["seed"]) == ("np-in", 0)]
    assert len(first) == 2 * 4 * 2
    assert [r["ccc"] for r in first[:8]] == pytest.approx([found.rows[0]["ccc"]] * 8, abs=0.02)
    assert "median call from Python" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
