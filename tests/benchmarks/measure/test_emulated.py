"""Emulated Raspberry Pis. Those marked `slow` build the guests on first use."""

import json
import re
import shutil
import subprocess

import pytest
import unicorn

from affectedge.benchmarks.measure import emulated, harness, sysroot
from affectedge.edge import Bundle, Predictor
from affectedge.edge.backends import KnownAnswers
from affectedge.edge.backends.native import library_file
from affectedge.export.c import emulate
from helpers import ROOT, assert_refused, python, with_wrong_library


def test_missing_programs_are_named(affectedge, run, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("AFFECTEDGE_CACHE", str(tmp_path))
    assert_refused(affectedge("bench", run, "--target", "pi4"), "qemu-aarch64", "qemu-user")
    (tmp_path / "qemu-aarch64").touch(0o755)
    assert_refused(affectedge("bench", run, "--target", "pi4"), "mmdebstrap")


@pytest.mark.parametrize("name", ["pi2", "pi5"])
def test_no_write_goes_below_the_reported_stack(run, name):
    bundle, pi, written, tops = Bundle.open(run), emulated.BOARDS[name], [], []
    library, windows = bundle.read(library_file(pi.library)), KnownAnswers.of(bundle).windows

    def watch(cpu, stack):
        tops.append(cpu.reg_read(stack))
        cpu.hook_add(unicorn.UC_HOOK_MEM_WRITE, lambda *access: written.append(access[2]))

    emulate.run_library(library, 1, pi.counter, windows, watch)
    depth = max(tops[0] - address for address in written if tops[0] - address < 1 << 19)
    cost = emulate.profile(library, 1, pi.counter, windows)
    assert depth <= cost.stack_bytes < depth + 256


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pi2", "pi5"])
def test_a_target_gives_the_hosts_scores_and_no_times(affectedge, run, name):
    done = affectedge("bench", run, "--target", name, "--json")
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout)["rows"]
    assert {row["backend"] for row in rows} | {"onnx"} == {"native", "numpy", "onnx", "tflite"}
    assert len(rows) == (6 if name == "pi2" else 8)
    accuracy = json.loads((run / "results.json").read_text())["accuracy"]
    for row in rows:
        expected = accuracy["int8" if row["precision"] == "int8" else "pruned"]["ccc"]
        assert row["ccc"] == pytest.approx(expected, abs=1e-3)
        assert row["emulated"]
        assert all(row[key] is None for key in row if re.search("_us|_ms|rss|board", key))
    for row in rows[:2]:
        assert 100 < row["instructions"] < 5000
        assert 0 < row["stack_bytes"] < row["static_bytes"] < 48_000


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pi2", "pi4", "pi5"])
def test_qemus_count_agrees_with_the_exact_one(run, tmp_path, name):
    pi, bundle = emulated.BOARDS[name], Bundle.open(run)
    script = f"""
import os, numpy
from affectedge.edge import Predictor
model = Predictor.load({str(run)!r}, "native", "int8")
for windows in [numpy.ones((count, 12, 8), "f4") for count in (1000, 1000, 1000, 3000)]:
    model.predict(windows)
    try: os.getpgid({harness.MARK})
    except OSError: pass
"""
    with emulated.guest_python(pi) as plain:
        counting = emulated._with_counter(plain, tmp_path)
        if counting == plain:
            pytest.skip("this QEMU takes no plugin")
        done = subprocess.run([*counting, "-c", script], capture_output=True, text=True, check=True)
    _, a, b, c = map(int, re.findall(r"instructions (\d+)", done.stderr))
    library = bundle.read(f"lib/{pi.library}/libaffect.int8.so")
    exact = emulate.profile(library, 1, pi.counter, KnownAnswers.of(bundle).windows * 0 + 1)
    assert ((c - b) - (b - a)) / 2000 == pytest.approx(exact.instructions, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", emulated.BOARDS)
def test_a_damaged_model_fails_the_gate(affectedge, run, tmp_path, name):
    bundle = with_wrong_library(run, tmp_path, emulated.BOARDS[name].library)
    assert (
        Predictor.load(bundle).predict(KnownAnswers.of(Bundle.open(run)).windows).size
    )  # fine here
    done = affectedge("bench", bundle, "--target", name, "--backend", "native")
    assert_refused(done, f"{name} (emulated) native", "differs from the reference", status=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pi2", "pi4"])
def test_a_clean_install_of_the_wheel_predicts(run, tmp_path, name):
    pi, source = emulated.BOARDS[name], tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "*run")
    )
    python(
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        source,
        cwd=tmp_path,
    )
    install = sysroot.pip_install(
        pi.guest, tmp_path / "site", ["--no-index", *tmp_path.glob("*.whl")]
    )
    subprocess.run(install, check=True, capture_output=True)
    script = """
import sys, importlib.util
from affectedge.edge import Predictor
for path in sys.argv[1:]:
    model = Predictor.load(path)
    for frame in range(200):
        score = model.push(dict.fromkeys(model.features, None) | {"speed": frame / 50}, frame / 60)
    print(model.backend, round(score, 4))
"""
    wrong = with_wrong_library(run, tmp_path / "wrong", pi.library)
    no_torch = "assert importlib.util.find_spec('torch') is None"
    with emulated.guest_python(pi, package=tmp_path / "site") as guest:
        command = [*guest, "-P", "-c", script + no_torch, run, wrong]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    score = python("-c", script, run).stdout.split()[1]
    assert done.stdout.split() == ["native", score, "numpy", score]
