"""Kills, full disks and rival jobs lose nothing that was finished, and leave nothing half-made."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from affectedge.edge import Bundle, InputError
from affectedge.pipeline import Sweep
from affectedge.pipeline.folder import claim
from affectedge.pipeline.run import Run
from helpers import QUICK, assert_refused, python, snapshot

FAULTY = Path(__file__).with_name("faulty.py")
pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def cases(*arguments):
    """Run faulty.py, and return what it printed for each case."""
    done = python(FAULTY, *arguments)
    assert done.returncode == 0, done.stderr
    return [line.split() for line in done.stdout.splitlines()]


@pytest.mark.parametrize("swap", ["in-one-step", "in-two-steps"])
@pytest.mark.parametrize("fault", ["kill", "full-disk"])
def test_a_fault_at_any_file_operation_leaves_the_old_run_or_the_new(tmp_path, fault, swap):
    versions = set()
    for parent, outcome in cases("each-operation", tmp_path, fault, swap):
        out = Path(parent) / "run"
        assert out.exists() or (fault, swap) == ("kill", "in-two-steps")
        with claim(out):
            files = snapshot(out)
        version = files["bundle/model"]
        assert files.keys() == {"results.json", "bundle/model", "dense", "notes/mine.txt"}
        assert (files["dense"], files["notes/mine.txt"]) == (version, b"mine")
        assert version in files["results.json"]
        assert version == b"new" or outcome != "done"
        assert list(out.parent.iterdir()) == [out]
        versions.add((version, outcome))
    assert {(b"old", fault), (b"new", "done")} <= versions


def test_rival_jobs_take_turns(tmp_path):
    counts = [[int(count) for count in job] for job in cases("rivals", tmp_path / "run")]
    done, refused = map(sum, zip(*counts, strict=True))
    assert min(done, refused) > 0
    assert (tmp_path / "run/dense").read_text() == str(done)  # each job adds one to what it found


def test_a_log_that_is_being_written_in_the_folder_goes_on(run, tmp_path):
    out = shutil.copytree(run, tmp_path / "run")
    with (out / "live.csv").open("ab", buffering=0) as log:
        log.write(b"before,")
        with claim(out) as output:
            output.commit({"results.json": b"new"})
        log.write(b"after")
    assert (out / "live.csv").read_bytes() == b"before,after"


@pytest.mark.slow
def test_builds_killed_at_random_leave_a_whole_run(run, playtest, tmp_path):
    found = cases("at-random", run, tmp_path, "build", playtest, "--pruner", "none", *QUICK)
    assert [outcome for _, outcome in found] == ["done"] + ["kill"] * 4
    whole = [snapshot(run), snapshot(Path(found[0][0]) / "run")]
    for parent, _ in found:
        assert snapshot(Path(parent) / "run") in whole
        for half in Path(parent).glob(".run.partial/new"):
            for load in (Run.open, Bundle.open) if snapshot(half) not in whole else ():
                with pytest.raises(InputError):
                    load(half)


@pytest.mark.slow
def test_sweeps_that_are_killed_or_run_out_of_room_resume(affectedge, playtest, tmp_path):
    command = ["sweep", playtest, "--recipe", "paper", "--hidden", 8, "--seeds", 2, "--jobs", 1]
    command += ["--pruner", "cp-g", "--sparsity", 0.5]
    (tmp_path / "empty").mkdir()
    found = cases("at-random", tmp_path / "empty", tmp_path, *command)
    assert [outcome for _, outcome in found] == ["done"] + ["kill"] * 4
    whole, *stopped = (Path(parent) / "run" for parent, _ in found)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    full = python(
        "-B", "-m", "affectedge", *command, "--out", tmp_path / "full", preexec_fn=small_disk
    )
    assert_refused(full, "free space")
    expected = Sweep.open(whole)
    for out in (*stopped, tmp_path / "full"):
        if (out / "sweep.json").exists():
            assert {row["ccc"] for row in Sweep.open(out).rows} <= {r["ccc"] for r in expected.rows}
        assert affectedge(*command, "--out", out).returncode == 0
        assert Sweep.open(out) == expected
        assert snapshot(out).keys() == snapshot(whole).keys()


@pytest.mark.slow
def test_a_disk_that_fills_during_an_export_leaves_the_run(run, tmp_path):
    out = shutil.copytree(run, tmp_path / "run")
    (tmp_path / "scratch").mkdir()

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    scratch = dict.fromkeys(("TMPDIR", "ZIG_GLOBAL_CACHE_DIR"), str(tmp_path / "scratch"))
    command = ("-B", "-m", "affectedge", "export", out, "--no-bench")
    assert_refused(python(*command, preexec_fn=small_disk, env=os.environ | scratch), "free space")
    assert snapshot(out) == snapshot(run)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_predictions_that_could_not_be_written_are_an_error(run, playtest):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "affectedge", "predict", run, playtest]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert_refused(done, "No space left")
