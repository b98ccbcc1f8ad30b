"""The examples, run as their instructions say."""

import os
import re
import runpy
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest

from affectedge.edge import Bundle
from browser import chromium, serving
from helpers import ROOT, needs, read_rows

EXAMPLES = ROOT / "examples"


def play(*options):
    command = [sys.executable, EXAMPLES / "arena/play.py", *map(str, options)]
    environment = {**os.environ, "SDL_VIDEODRIVER": "dummy"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_bots_record_then_build_then_play_again(affectedge, tmp_path):
    logs, run, bot = tmp_path / "playtests", tmp_path / "run", ("--bot", "--headless", "--seconds")
    small = ("--video-height", 90, "--video-rate", 4)
    play(*bot, 60, *small, "--out", logs, "--player", *"abcdefghij")
    video = min(logs.glob("*.webm"))
    with av.open(str(video)) as file:
        frames = list(file.decode(video=0))
    assert [frame.time for frame in frames[:240]] == pytest.approx(np.arange(240) / 4)
    assert np.ptp([frame.to_ndarray().mean() for frame in frames]) > 0
    assert not affectedge("annotate", video).returncode

    built = affectedge("build", logs, "--out", run, "--no-bench")
    assert built.returncode == 0, built.stderr
    assert float(re.search(r"pruned network +(\S+)", built.stdout)[1]) > 0.5
    manifest = Bundle.open(run).manifest
    assert manifest.simulated
    assert manifest.framing.events == ("firing",)

    def again(folder, *options):
        said = play(*bot, 60, "--no-video", "--out", tmp_path / folder, "--player", "k", *options)
        (log,) = [path for path in (tmp_path / folder).iterdir() if "arousal" not in path.name]
        return said, [row["enemies"] for row in read_rows(log)]

    said, adapted = again("adapted", "--model", run, "--picture", tmp_path / "last.png")
    lowest, highest = map(float, re.search(r"from (\S+) to (\S+)\.$", said).groups())
    assert 0.75 <= lowest < highest <= 1.6
    assert again("plain")[1] == again("plain again")[1] != adapted
    assert (tmp_path / "last.png").read_bytes().startswith(b"\x89PNG")


def test_a_person_can_play_in_real_time(run, tmp_path):
    assert "affectedge annotate" in play("--seconds", 0.3, "--model", run, "--out", tmp_path)
    (log,) = tmp_path.glob("*.csv")
    assert {row["player"] for row in read_rows(log)} == {"me"}
    with av.open(str(log.with_suffix(".webm"))) as file:
        assert next(file.decode(video=0)).time == 0


def test_the_difficulty_adapts_smoothly_and_alike_at_any_frame_rate():
    director = runpy.run_path(str(EXAMPLES / "arena/director.py"))["Director"]

    def difficulties(rate):
        one, found = director(), []
        for frame in range(40 * rate):
            one.update([None, 0.45, 1.0, 0.0][frame // (10 * rate)], 1 / rate)
            found.append(one.difficulty)
        return np.array(found)[rate - 1 :: rate]

    each_second = difficulties(30)
    assert (each_second[:20] == 1).all()
    assert each_second[29] < 0.8 < each_second[39]
    assert np.abs(np.diff(each_second)).max() < 0.06
    np.testing.assert_allclose(difficulties(240), each_second, atol=0.005)


@pytest.fixture
def checkout(run, tmp_path):
    """As `make demo` leaves it."""
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    shutil.copytree(run / "bundle", tmp_path / "demo-run/bundle")
    return tmp_path


@pytest.mark.slow
@needs("cmake", "gcc")
def test_the_c_example(checkout):
    command = (EXAMPLES / "c/CMakeLists.txt").read_text().splitlines()[0].partition(":")[2]
    printed = subprocess.check_output(command, shell=True, cwd=checkout, text=True)
    scores = [float(score) for score in re.findall(r"arousal (\S+)", printed)]
    assert len(scores) == 8
    assert scores[-1] > scores[0] + 0.2


@pytest.mark.slow
@needs("chromium")
def test_the_web_example(checkout):
    reading = "Number(document.getElementById('arousal').value)"
    with serving(checkout) as address, chromium() as page:
        page.goto(f"{address}/examples/web/")
        page.wait_for_function(f"() => {reading} >= 0")
        calm = page.evaluate(reading)
        for slider, value in (("enemies", "8"), ("distance", "1"), ("health", "30")):
            page.fill(f"#{slider}", value)
        page.wait_for_function(f"() => {reading} > {calm} + 0.2")
