"""A run appears whole, and nothing of the user's is lost."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from affectedge.edge import InputError
from affectedge.pipeline.folder import claim
from helpers import QUICK, assert_refused, python, snapshot


@pytest.fixture
def out(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")


@pytest.mark.parametrize("name", ["notes.txt", "results.json", "bundle"])
def test_a_folder_that_is_not_ours_is_left_alone(affectedge, playtest, tmp_path, name):
    (tmp_path / name).write_text('{"files": []}')
    for target in (tmp_path, tmp_path / name):
        assert_refused(affectedge("build", playtest, "--out", target), "not an affectedge run")
    assert snapshot(tmp_path) == {name: b'{"files": []}'}


def test_a_rebuild_replaces_our_files_and_keeps_the_users(affectedge, playtest, out):
    (out / "notes").mkdir()
    for name in ("notes/idea.txt", "bundle/lib/readme.txt"):
        (out / name).write_text(name)
    log = shutil.copy(playtest, out / "log.csv")
    assert not affectedge("train", log, "--out", out, "--hidden", 4).returncode
    ours = {"results.json", "config.toml", "dense.npz"}
    ours |= {"calibration.npz", "validation.npz", "holdout.npz"}
    assert snapshot(out).keys() == ours | {"log.csv", "notes/idea.txt", "bundle/lib/readme.txt"}
    assert list(out.parent.iterdir()) == [out]

    (out / "report.html").write_text("mine")
    assert_refused(affectedge("export", out, "--no-bench"), "report.html is not ours")
    assert (out / "report.html").read_text() == "mine"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_build_leaves_the_previous_run(run, playtest, out, stop):
    command = [sys.executable, "-m", "affectedge", "build", playtest, "--out", out, *QUICK]

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal
    ) as job:
        assert "read" in job.stderr.readline()
        with pytest.raises(InputError, match="another job"), claim(out):
            pass
        job.send_signal(stop)
        assert "Traceback" not in job.stderr.read()
    assert job.returncode == (-stop if stop == signal.SIGKILL else 130)
    with claim(out):  # clears what a killed job left
        assert snapshot(out) == snapshot(run)
    assert list(out.parent.iterdir()) == [out]


def test_a_write_that_fails_halfway_leaves_the_previous_run(run, playtest, out):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    command = ("-m", "affectedge", "train", playtest, "--out", out, "--hidden", 4)
    assert_refused(python("-B", *command, preexec_fn=small_disk), "too large")
    assert snapshot(out) == snapshot(run)


def test_a_swap_that_was_cut_short_is_undone(run, out):
    (out.parent / ".run.partial").mkdir()
    out.rename(out.parent / ".run.partial/old")
    with claim(out):
        assert snapshot(out) == snapshot(run)


def test_a_link_to_a_run_stays_a_link(run, out):
    link = out.with_name("latest")
    link.symlink_to(out)
    with claim(link) as output:
        output.commit({"results.json": b"new"})
    assert link.is_symlink()
    assert os.listdir(out) == ["results.json"]  # noqa: PTH208


@pytest.mark.parametrize("name", ["results.json", "dense.npz", "holdout.npz"])
def test_a_damaged_run_is_refused(affectedge, out, name):
    (out / name).write_bytes((out / name).read_bytes()[:-9])
    assert_refused(affectedge("bench", out), name)
    assert_refused(affectedge("export", out), name)


def test_a_run_with_one_wrong_digit_exports_nothing(affectedge, out):
    stored = json.loads((out / "results.json").read_text())
    stored["manifest"]["medians"][0] += 1
    (out / "results.json").write_text(json.dumps(stored))
    assert_refused(affectedge("export", out), "results.json is damaged")
