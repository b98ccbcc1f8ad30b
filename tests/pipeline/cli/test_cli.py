"""The commands, end to end, on the simulated play-test."""

import csv
import io
import json
import re
import shutil
import textwrap
from html.parser import HTMLParser

import numpy as np
import pytest

from affectedge.edge import InputError, Predictor, backends
from affectedge.edge.metrics import ccc
from affectedge.edge.samples import Samples
from affectedge.pipeline import cli
from helpers import QUICK, assert_refused, python, read_rows, snapshot, write_rows

ARTIFACTS = [(name, precision) for name in backends.NAMES for precision in ("float32", "int8")]


def results(run):
    return json.loads((run / "results.json").read_text())


def predicted(result):
    assert result.returncode == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_demo_does_the_whole_job_and_says_it_is_simulated(affectedge, tmp_path):
    out = tmp_path / "run"
    done = affectedge("demo", "--out", out)
    assert done.returncode == 0, done.stderr
    assert "Simulated" in done.stdout
    assert "training" in done.stderr
    found = results(out)
    assert found["simulated"]
    assert found["accuracy"]["pruned"]["ccc"] > 0.6 > found["accuracy"]["clock"]["ccc"]
    assert found["accuracy"]["int8"]["ccc"] > found["accuracy"]["pruned"]["ccc"] - 0.005
    assert np.ptp(found["accuracy"]["pruned"]["by_player"]) > 0.05
    assert found["weights_removed"] > 0.95
    assert [(row["backend"], row["precision"]) for row in found["rows"]] == ARTIFACTS
    for row, dense in zip(found["rows"][::2], found["dense_rows"], strict=True):
        assert row["bytes"] < dense["bytes"] / 4
        assert dense["ccc"] == pytest.approx(found["accuracy"]["dense"]["ccc"], abs=1e-5)

    page = (out / "report.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 3
    for words in ("simulated", "ridge baseline", "clock baseline", "CCC per player", "dense kB"):
        assert words in page
    assert not re.search(r"""(src|href)=["'](?!#)|url\((?!#)|<script""", page)

    snippet = textwrap.dedent(done.stdout.partition("In your game:")[2])
    scope = {"values": {}, "seconds": 0.0}
    exec(snippet, scope)
    assert scope["model"].backend == "native"


def test_a_bundle_has_the_contracts_files_and_no_players(run, tmp_path):
    files = snapshot(run / "bundle")
    assert files.keys() >= {"manifest.json", "network.npz", "check.npz", "c/affect.c", "c/affect.h"}
    assert not any(
        b"simulated-0" in data or bytes(tmp_path.parent) in data for data in files.values()
    )
    manifest = json.loads(files["manifest.json"])
    assert manifest["features"][:3] == ["speed", "health", "enemies"]
    assert (manifest["tick_seconds"], manifest["window_ticks"]) == (0.25, 12)
    assert (manifest["outputs"], manifest["events"]) == (["arousal"], ["firing"])
    assert manifest["files"].keys() == files.keys() - {"manifest.json"}


@pytest.mark.parametrize("backend", backends.NAMES)
def test_predict_push_and_the_holdout_agree(affectedge, run, playtest, tmp_path, backend):
    holdout = Samples.from_bytes((run / "holdout.npz").read_bytes())
    rows = [row for row in read_rows(playtest) if row["player"] == holdout.names[0]]
    for row in rows:
        del row["arousal"]
    log = write_rows(tmp_path / "one.csv", rows)
    offline = predicted(affectedge("predict", run / "bundle", "--backend", backend, log))
    assert list(offline[0]) == ["player", "session", "time", "arousal"]
    assert [float(row["time"]) for row in offline] == [tick / 4 for tick in range(11, 240)]
    scores = [float(row["arousal"]) for row in offline]

    model, pushed = Predictor.load(run / "bundle", backend), {}
    for row in rows:
        time = float(row["time"])
        pushed[int(time * 4) - 1] = model.push({n: float(row[n]) for n in model.features}, time)
    live = [score for score in pushed.values() if score is not None] + [model.finish()]
    np.testing.assert_allclose(live, scores, atol=1e-6)
    np.testing.assert_allclose(
        holdout.predict_with(model.predict)[:225, 0], scores[:225], atol=1e-6
    )


def test_bench_measures_each_artifact(affectedge, run):
    rows = json.loads(affectedge("bench", run, "--json", "--frames", 3).stdout)["rows"]
    holdout = Samples.from_bytes((run / "holdout.npz").read_bytes())
    assert [(row["backend"], row["precision"]) for row in rows] == ARTIFACTS
    for row in rows:
        model = Predictor.load(run, row["backend"], row["precision"])
        assert row["ccc"] == ccc(holdout.predict_with(model.predict), holdout.labels)
        assert (
            row["bytes"]
            == (run / "bundle" / backends.artifact(row["backend"], row["precision"])).stat().st_size
        )
        assert (row["target"], row["instructions"]) == ("host", None)
        assert 0 < row["latency_p50_us"] <= row["latency_p99_us"]
        assert 0 < row["paced_p50_us"] <= row["paced_p99_us"]
        assert 10_000 < row["peak_rss_kb"] < 150_000  # this process, with torch, is far above it


def test_bench_on_a_bundle_alone_has_no_ccc(affectedge, run, tmp_path):
    bundle = shutil.copytree(run / "bundle", tmp_path / "bundle")
    rows = json.loads(affectedge("bench", bundle, "--json", "--frames", 0).stdout)["rows"]
    assert {(row["ccc"], row["paced_p50_us"]) for row in rows} == {(None, None)}


def test_the_saved_config_repeats_the_run_in_another_process(run, tmp_path):
    command = ("build", "--config", run / "config.toml", "--out", "again", "--no-bench")
    done = python("-m", "affectedge", *command, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert snapshot(tmp_path / "again") == snapshot(run)


def test_the_three_steps_make_what_build_makes(affectedge, run, playtest, tmp_path):
    log, out = shutil.copy(playtest, tmp_path), tmp_path / "steps"
    assert not affectedge(
        "train", log, "--out", out, "--events", "firing", "--hidden", 32
    ).returncode
    assert_refused(affectedge("bench", out), "export")
    assert not affectedge("prune", out, "--pruner", "cp-g", "--sparsity", 0.5).returncode
    assert results(out)["pruner"] == "cp-g"
    assert not affectedge("prune", out, "--pruner", "np-vr").returncode
    write_rows(tmp_path / "log.csv", read_rows(playtest)[:-50])
    assert_refused(affectedge("prune", out), "logs have changed")
    assert not affectedge("export", out, "--no-bench").returncode
    assert snapshot(out / "bundle") == snapshot(run / "bundle")


def test_test_players_influence_nothing(affectedge, run, playtest, tmp_path):
    rows, rng = read_rows(playtest), np.random.default_rng(0)
    for row in rows:
        if row["player"] in results(run)["players"]["test"]:
            row |= {name: rng.normal(0, 1e3) for name in list(row)[3:]}
    log, out = write_rows(tmp_path / "log.csv", rows), tmp_path / "run"
    assert not affectedge(
        "build", log, "--config", run / "config.toml", "--out", out, "--no-bench"
    ).returncode
    assert snapshot(out / "bundle") == snapshot(run / "bundle")
    assert results(out)["accuracy"]["pruned"]["ccc"] < 0.1


def test_the_order_of_columns_changes_only_the_manifests_order(affectedge, run, playtest, tmp_path):
    rows = [dict(reversed(row.items())) for row in read_rows(playtest)]
    log, out = write_rows(tmp_path / "log.csv", rows), tmp_path / "run"
    assert not affectedge(
        "build", log, "--config", run / "config.toml", "--out", out, "--no-bench"
    ).returncode
    assert Predictor.load(out).features == Predictor.load(run).features[::-1]
    a, b = (
        [float(r["arousal"]) for r in predicted(affectedge("predict", x, log))] for x in (run, out)
    )
    np.testing.assert_allclose(a, b, atol=1e-5)


@pytest.mark.parametrize("pruner", ["none", "cp-g", "cp-l", "np-in", "cp-vr", "bp-vr"])
def test_every_pruner_ships(affectedge, playtest, tmp_path, pruner):
    options = ("--pruner", pruner, *(() if pruner == "none" else ("--sparsity", 0.8)))
    done = affectedge("build", playtest, "--out", tmp_path, "--recipe", "paper", *options, *QUICK)
    assert done.returncode == 0, done.stderr
    removed = results(tmp_path)["weights_removed"]
    assert removed == 0 if pruner == "none" else removed > 0.79
    assert len(Predictor.load(tmp_path).features) == 8


def test_max_kb_holds_for_every_model_file(affectedge, run, tmp_path):
    out = shutil.copytree(run, tmp_path / "run")
    assert not affectedge("prune", out, "--pruner", "np-in", "--max-kb", 14).returncode
    assert not affectedge("export", out, "--no-bench").returncode
    assert all((out / "bundle" / name).stat().st_size <= 14_000 for name in results(out)["parity"])


@pytest.mark.parametrize("budget", [("--max-kb", "0.5"), ("--max-ccc-drop", "-0.9")])
def test_a_missed_budget_exits_1_and_keeps_the_run(affectedge, run, playtest, tmp_path, budget):
    out = shutil.copytree(run, tmp_path / "run")
    done = affectedge("build", playtest, "--out", out, "--pruner", "np-in", *budget, *QUICK)
    assert_refused(done, " ".join(budget), "the closest is", status=1)
    assert snapshot(out) == snapshot(run)


def test_users_text_stays_text(affectedge, playtest, tmp_path):
    hostile = "=<img src=x onerror=1>*/$\\frac$"
    rows = [
        {
            **{hostile + n if n == "speed" else n: v for n, v in row.items()},
            "player": "=<b>$\\x$" + row["player"][-2:],
        }
        for row in read_rows(playtest)
    ]
    log, out = write_rows(tmp_path / "log.csv", rows), tmp_path / "run"
    assert not affectedge("build", log, "--out", out, *QUICK).returncode
    tags, texts, page = [], [], HTMLParser()
    page.handle_starttag, page.handle_data = (lambda *tag: tags.append(tag)), texts.append
    page.feed((out / "report.html").read_text(encoding="utf-8"))
    assert "img" not in dict(tags)
    assert hostile in "".join(texts)
    assert "=<b>$\\x$" in "".join(texts)
    assert b"1>*/" not in b"".join(snapshot(out / "bundle/c").values())
    assert predicted(affectedge("predict", out, log))[0]["player"] == "'=<b>$\\x$01"


def test_a_model_of_agains_clean_file_replays_but_does_not_stream(affectedge, playtest, tmp_path):
    rows = [{**row, "[control]time_index": "0 days"} for row in read_rows(playtest)]
    log, out = write_rows(tmp_path / "clean_data.csv", rows), tmp_path / "run"
    assert "can't stream" in affectedge("build", log, "--out", out, *QUICK).stdout
    assert len(predicted(affectedge("predict", out, log))) == 2290
    with pytest.raises(InputError, match="scaled over whole sessions"):
        Predictor.load(out).push({}, 0)


def test_help_lists_each_command_and_imports_nothing_heavy(affectedge):
    done = python("-X", "importtime", "-m", "affectedge", "--help")
    assert "numpy" not in done.stderr
    for name in cli.COMMANDS:
        assert f"  {name} " in done.stdout
        assert affectedge(name, "--help").returncode == 0
    assert_refused(affectedge("bild"), "build")


def test_inspect(affectedge, run, playtest):
    shown = affectedge("inspect", playtest, "--ignore", "ammo").stdout
    assert "6,000 rows in 1 file(s): 10 player(s), 10 session(s), 10 rows a second" in shown
    assert re.search(r"'ammo' +left out: ignored", shown)
    assert re.search(r"'firing' +sum", affectedge("inspect", run / "bundle").stdout)


BAD_LOGS = {
    "--label": lambda rows: [{k: v for k, v in r.items() if k != "arousal"} for r in rows],
    "too few players: 2": lambda rows: rows[:1200],
    "constant": lambda rows: [{**row, "arousal": 3} for row in rows],
    "no feature varies": lambda rows: [{**r, **dict.fromkeys(list(r)[3:-1], 1)} for r in rows],
}


@pytest.mark.parametrize("cause", BAD_LOGS)
def test_a_bad_log_gets_one_line_and_leaves_nothing(affectedge, playtest, tmp_path, cause):
    log = write_rows(tmp_path / "log.csv", BAD_LOGS[cause](read_rows(playtest)))
    assert_refused(affectedge("build", log, "--out", tmp_path / "run"), cause)
    assert list(tmp_path.iterdir()) == [log]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--sparsity", "80"], "--sparsity takes a number from 0"),
        (["--sparsity", "nan"], "--sparsity takes"),
        (["--hidden", "12,x"], "--hidden takes"),
        (["--hidden", "4096,4096"], "the limit is 10,000,000"),
        (["--seed", "-1"], "--seed takes"),
        (["--pruner", "best"], "one of none"),
        (["--pruner", "none", "--sparsity", "0.5"], "removes nothing"),
        (["--colour"], "unrecognized"),
        (["--config", "absent.toml"], "absent.toml"),
        (["absent.csv"], "no log was found"),
    ],
)
def test_bad_options_get_one_line(affectedge, playtest, tmp_path, options, words):
    assert_refused(affectedge("build", playtest, "--out", tmp_path / "run", *options), words)


def test_a_config_file_is_checked_and_yields_to_the_command_line(affectedge, playtest, tmp_path):
    shutil.copy(playtest, tmp_path)
    config = tmp_path / "config.toml"
    config.write_text('logs = "log.csv"\nignore = ["ammo"]\n')
    shown = affectedge(
        "inspect", "--config", config, "--ignore", "speed", "--ignore", "health"
    ).stdout
    assert re.findall(r"'(\w+)' +left out", shown) == ["speed", "health"]
    config.write_text("sparsty = 0.5\n")
    assert_refused(affectedge("inspect", "--config", config), "'sparsty'", "'sparsity'")


def test_predict_names_a_missing_feature_and_a_damaged_bundle(affectedge, run, playtest, tmp_path):
    rows = [{k: v for k, v in row.items() if k != "health"} for row in read_rows(playtest)]
    assert_refused(affectedge("predict", run, write_rows(tmp_path / "a.csv", rows)), "'health'")
    bundle = shutil.copytree(run / "bundle", tmp_path / "bundle")
    (bundle / "model.onnx").write_bytes(b"junk")
    for command in (("predict", bundle, playtest), ("bench", bundle), ("inspect", bundle)):
        assert_refused(affectedge(*command), "model.onnx is damaged")
