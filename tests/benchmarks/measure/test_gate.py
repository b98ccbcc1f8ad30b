"""Budgets and their reports."""

import json
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from affectedge.benchmarks.measure import gate, host
from affectedge.benchmarks.measure.gate import Limits, judge
from affectedge.benchmarks.measure.rows import Board, Row
from affectedge.edge import InputError
from affectedge.edge.backends import native
from affectedge.edge.storage import write_files
from helpers import ROOT, assert_refused, with_wrong_library

ROW = Row("pi4", "native", "int8", True, ccc=0.4, max_difference=0, bytes=8000, instructions=1000)
ONE = ("--backend", "native", "--precision", "float32", "--frames", 0)


def failures(row, **limits):
    return [check.figure for check in judge([row], [row], Limits(**limits)) if not check.passed]


@pytest.mark.parametrize(
    ("limit", "met", "missed", "figure"),
    [
        ("min_ccc", 0.4, 0.401, "ccc"),
        ("max_kb", 8, 7.999, "bytes"),
        ("max_kb", 8, 0, "bytes"),
        ("max_instructions", 1000, 999, "instructions"),
        ("max_latency_us", 3, 2.9, "latency_p99_us"),
    ],
)
def test_a_budget_is_met_up_to_its_value(limit, met, missed, figure):
    row = replace(ROW, latency_p50_us=1, latency_p99_us=3)
    assert failures(row, **{limit: met}) == []
    assert failures(row, **{limit: missed}) == [figure]


def test_a_baseline_allows_its_tolerance_and_any_improvement():
    near = replace(ROW, ccc=0.393, bytes=8150, instructions=500)
    far = replace(ROW, ccc=0.39, bytes=8200, instructions=1030)
    assert failures(near, baseline=[ROW]) == failures(far, baseline=[ROW], tolerance=0.05) == []
    assert failures(far, baseline=[ROW]) == ["ccc", "bytes", "instructions"]
    assert failures(replace(ROW, ccc=float("nan")), min_ccc=0) == ["ccc"]


def test_what_was_not_measured_is_never_a_pass():
    with pytest.raises(InputError, match="instructions was not measured"):
        failures(replace(ROW, instructions=None), baseline=[ROW])
    with pytest.raises(InputError, match="no row for pi4"):
        failures(ROW, baseline=[replace(ROW, precision="float32")])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--target", "pi4", "--max-latency-us", 9], "can't be measured on pi4"),
        (["--max-instructions", 9e9], "can't be measured on host"),
        (["--min-ccc", 0], "needs held-out players"),
        (["--max-kb", "nan"], "--max-kb takes a number"),
        (["--target", "pi9"], "no target 'pi9'"),
        (["--baseline", ROOT / "pyproject.toml"], "is not a baseline"),
    ],
)
def test_a_budget_that_cannot_be_measured_is_refused(affectedge, run, options, words):
    assert_refused(affectedge("bench", run / "bundle", *options), words)


def test_a_miss_exits_1_and_is_in_every_report(affectedge, run, tmp_path):
    reports = ("--junit", tmp_path / "a.xml", "--markdown", tmp_path / "a.md", "--json")
    done = affectedge("bench", run, *ONE, "--min-ccc", 0.999, "--max-kb", 100, *reports)
    assert_refused(done, "host native float32: ccc", "--min-ccc", status=1)
    checks = {check["figure"]: check["passed"] for check in json.loads(done.stdout)["checks"]}
    assert checks == {"answers": True, "ccc": False, "bytes": True}
    (suite,) = ElementTree.parse(tmp_path / "a.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert [case.get("name") for case in suite if case.find("failure") is not None] == ["ccc"]
    summary = (tmp_path / "a.md").read_text(encoding="utf-8")
    assert "| host native float32 | ccc | FAIL |" in summary
    assert "Simulated" in summary

    (tmp_path / "base.json").write_text(done.stdout)
    compared = ("--baseline", tmp_path / "base.json", "--latency-tolerance", 1e6)
    assert affectedge("bench", run, *ONE, *compared).returncode == 0
    assert_refused(
        affectedge("bench", run, *ONE, *compared, "--tolerance", -0.1), "bytes", status=1
    )


def test_a_wrong_library_fails_with_no_budget_at_all(affectedge, run, tmp_path):
    done = affectedge("bench", with_wrong_library(run, tmp_path, native.host()), *ONE)
    assert_refused(done, "differs from the reference", status=1)


def test_a_boards_words_stay_text():
    hostile = "<img src=x> | [a](b)\x07"
    row = replace(ROW, emulated=False, error=hostile, board=Board(hostile))
    checks = judge([row], [row], Limits())
    assert ElementTree.fromstring(gate.junit(checks, False)).find(".//failure") is not None
    assert gate.markdown([row], checks, False).count(r"\<img src=x\> \| \[a\](b)") == 2


def test_a_pis_state_is_read_from_its_files(tmp_path):
    files = {
        "proc/device-tree/model": b"Raspberry Pi 4 Model B Rev 1.4\0",
        "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor": b"ondemand\n",
        "sys/class/thermal/thermal_zone0/temp": b"61348\n",
        "sys/devices/platform/soc/soc:firmware/get_throttled": b"50005\n",
    }
    write_files(tmp_path, files)
    assert host.board(tmp_path) == Board(
        "Raspberry Pi 4 Model B Rev 1.4", "ondemand", 61.348, "0x50005"
    )


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_example_workflow_passes_actionlint():
    done = subprocess.run(
        ["actionlint", ROOT / "examples/github-actions.yml"], capture_output=True, check=False
    )
    assert (done.returncode, done.stdout) == (0, b"")
