"""The annotation page in headless Chromium, and the file that it saves in the reader."""

import json
import re
import shutil

import av
import numpy as np
import pytest

from affectedge.edge import Recorder
from affectedge.train.logs.columns import LogOptions
from affectedge.train.logs.reader import read_log
from browser import chromium, serving
from helpers import assert_refused, needs, read_rows

PLAYER = 'Zoë "</script><img src=x>", Jr'
START, SECONDS = 1000.5, 20  # of the log, and of the video


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    path = tmp_path_factory.mktemp("film") / "film.webm"
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libvpx", 5, {"threads": "1"}, width=64, height=36)
        for number in range(5 * SECONDS):
            frame = av.VideoFrame.from_ndarray(np.full((36, 64, 3), 2 * number, np.uint8))
            frame.pts = number
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


@pytest.fixture
def video(film, tmp_path):
    """With its log beside it."""
    with Recorder(tmp_path, PLAYER, "day 1") as recorder:
        for frame in range(30 * SECONDS):
            recorder.record({"speed": frame % 7}, START + frame / 30)
    return shutil.copy(film, recorder.path.with_suffix(".webm"))


def settings(page):
    return json.loads(re.search(r'id="settings">(.*?)</script>', page.read_text("utf-8"))[1])


def visit(page, address):
    page.goto(address)
    page.wait_for_function("() => ready && !video.seeking")


def watch_until(page, seconds):
    """Skip most of the way, so that the test doesn't wait, and play the rest."""
    page.evaluate("(at) => { video.currentTime = at }", seconds - 0.05)
    page.keyboard.press("Space")
    page.wait_for_function("(at) => video.currentTime >= at", arg=seconds)
    page.keyboard.press("Space")
    page.wait_for_function("() => video.paused && $('play').textContent == 'Play'")
    return page.evaluate("video.currentTime")


def saved(page, folder):
    with page.expect_download() as started:
        page.click("#save")
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def values(path):
    return [float(row["arousal"]) for row in read_rows(path)]


@needs("chromium")
def test_a_drawn_trace_survives_a_reload_and_joins_its_log(affectedge, video, tmp_path):
    assert not affectedge("annotate", video).returncode
    (tmp_path / "elsewhere").mkdir()
    alone = video.with_suffix(".html").rename(tmp_path / "elsewhere/page.html")
    requests = []
    with chromium() as page:
        page.on("request", lambda request: requests.append(request.url))
        visit(page, alone.as_uri())
        first = watch_until(page, 1)
        for _ in range(12):
            page.keyboard.press("ArrowUp")
        second = watch_until(page, 6)
        page.mouse.move(300, 300)
        page.mouse.wheel(0, 3000)
        page.wait_for_function("() => points.length == 3")

        visit(page, alone.as_uri())
        assert page.evaluate("video.currentTime") == pytest.approx(second, abs=0.01)
        last = watch_until(page, 12)
        page.keyboard.press("w")  # and the player stops here, with the rest unwatched
        trace = saved(page, tmp_path)
        assert not page.locator("img").count()
    assert all(url == alone.as_uri() or url.startswith(("blob:", "data:")) for url in requests)

    assert values(trace) == [0, 12, -18, -17, -17]
    logs = sorted(tmp_path.glob("*.csv"))
    (session,) = read_log(logs, LogOptions()).sessions
    assert (session.player, session.name) == (PLAYER, "day 1")
    at = session.times - START
    expected = np.select([at < first, at < second, at < last], [0, 12, -18], np.nan)
    clear = np.abs(at[:, None] - [first, second]).min(axis=1) > 0.002
    clear &= (at < last - 0.002) | (at > last + 1.01)  # the last row lasts up to a second
    np.testing.assert_array_equal(session.labels[clear], expected[clear])


@pytest.mark.slow
@needs("chromium")
def test_a_player_names_themselves_redoes_a_part_and_starts_again(affectedge, film, tmp_path):
    video = shutil.copy(film, tmp_path / "my film #1.webm")
    assert not affectedge("annotate", video, "--link", "--out", tmp_path / "to/a.html").returncode
    assert (tmp_path / "to/a.html").stat().st_size < 20_000
    with chromium() as page:
        visit(page, (tmp_path / "to/a.html").as_uri())
        page.click("#save")
        assert "Type the player" in page.inner_text("#status")
        page.keyboard.type("sam w")  # these are the page's own keys too
        page.click("h1")
        for seconds in (2, 15):
            watch_until(page, seconds)
            page.click("#up")
        assert values(saved(page, tmp_path)) == [0, 1, 2, 2]
        page.keyboard.press("ArrowLeft")
        visit(page, page.url)
        rows = read_rows(saved(page, tmp_path))
        assert [row["arousal"] for row in rows] == ["0", "1", "1"]
        assert rows[0] == {"player": "sam w", "time": "0.0000", "arousal": "0"}

        page.once("dialog", lambda dialog: dialog.accept())
        page.click("#clear")
        page.click("#save")
        assert "nothing to save" in page.inner_text("#status")


@pytest.mark.slow
@needs("chromium")
def test_a_video_that_cannot_seek_does_not_cost_the_trace(affectedge, video, tmp_path):
    assert not affectedge("annotate", video, "--link", "--out", tmp_path / "a.html").returncode
    with serving(tmp_path) as address, chromium() as page:  # it serves no ranges
        visit(page, f"{address}/a.html")
        page.evaluate("() => { points = [[0, 0], [9, 4]]; watched = 10; keep() }")
        visit(page, page.url)
        page.evaluate("() => { video.currentTime = 0 }")
        page.keyboard.press("ArrowUp")
        assert values(saved(page, tmp_path)) == [0, 4, 4]


def test_options_override_the_log(affectedge, video, tmp_path):
    page = video.with_suffix(".html")
    for options, expected in (
        ((), (PLAYER, "day 1", START)),
        (("--offset", "-2.5"), (PLAYER, "day 1", -2.5)),
        (("--player", "bo", "--session", "2", "--offset", "0"), ("bo", "2", 0)),
    ):
        assert not affectedge("annotate", video, *options).returncode
        assert tuple(map(settings(page).get, ("player", "session", "offset"))) == expected
    (log := tmp_path / "plain.csv").write_text("player,time,x\nana,4,1\nana,5,2\nbo,7,1\nbo,8,3\n")
    assert_refused(affectedge("annotate", video, "--log", log), "2 sessions", "--player")
    assert not affectedge("annotate", video, "--log", log, "--player", "bo").returncode
    assert tuple(map(settings(page).get, ("player", "session", "offset"))) == ("bo", "", 7)


def test_bad_input_is_refused_and_overwrites_nothing(affectedge, video, tmp_path):
    log = video.with_suffix(".csv")
    before = log.read_bytes()
    assert_refused(affectedge("annotate", log), "neither WebM nor MP4")
    assert_refused(affectedge("annotate", tmp_path / "none.webm"), "none.webm")
    assert_refused(affectedge("annotate", video, "--out", log), "not an annotation page")
    assert_refused(affectedge("annotate", video, "--offset", "nan"), "--offset")
    assert_refused(affectedge("annotate", video, "--session", "9"), "no such session")
    assert log.read_bytes() == before
    assert sorted(tmp_path.iterdir()) == [log, video]
