"""Videos to frames: pairing, timing, the cache, and videos that can't be used."""

import logging
import os
import tracemalloc

import numpy as np
import pytest
from pixel_helpers import decoded, write_study, write_video

from affectedge.edge import Framing, InputError
from affectedge.edge.screen import ScreenStream, scale
from affectedge.edge.stream import NEW
from affectedge.train.logs.columns import LogOptions
from affectedge.train.logs.reader import read_log
from affectedge.train.logs.sessions import Session
from affectedge.train.pixels import footage
from affectedge.train.pixels.data import VideoData
from affectedge.train.pixels.videos import VideoOptions, pair, recordings
from affectedge.train.privileged.data import PairedData

TENTHS = np.arange(80) / 10


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AFFECTEDGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/frames"


def session(player="ann", name="1", seconds=8):
    times = 500 + np.arange(seconds * 10) / 10
    return Session(player, name, times, np.zeros((len(times), 1)), times)


def clock(seconds):
    """The picture tells the time."""
    return 10 + 25 * seconds


def busy(seconds):
    return np.random.default_rng(round(seconds * 10)).integers(256, size=(36, 64, 3))


def times_shown(folder, seconds=8, **options):
    (film,) = recordings([session(seconds=seconds)], VideoOptions(folder, **options))
    frames = footage.Footage([film]).take(np.arange(film.ticks))
    return film, (frames.mean(axis=(1, 2, 3)) - 10) / 25


@pytest.mark.parametrize("suffix", [".webm", ".mp4"])
def test_a_variable_frame_rate_keeps_time(tmp_path, suffix):
    times = [*np.arange(0, 2, 1 / 60), 2.05, 2.2, 4.6, *np.arange(5, 8, 0.1)]
    write_video(tmp_path / f"ann_1{suffix}", times, clock)
    film, shown = times_shown(tmp_path)
    assert (film.first, film.ticks) == (0, 32)
    expected = np.arange(32) / 4
    expected[9:18], expected[18:20] = 2.2, 4.6  # a still picture stays, until the next
    np.testing.assert_allclose(shown, expected, atol=0.15)


@pytest.mark.parametrize(("offset", "first", "start"), [(2, 0, 2), (-1.9, 8, 0.1)])
def test_an_offset_moves_the_frames(tmp_path, offset, first, start):
    write_video(tmp_path / "ann_1.mp4", np.arange(320) / 40, clock, last=0.025)
    film, shown = times_shown(tmp_path, round(8 - offset), offset=offset)
    assert film.first == first
    np.testing.assert_allclose(shown, start + np.arange(film.ticks) / 4, atol=0.1)


def test_a_phones_turned_video_is_read_upright(tmp_path):
    image = np.zeros((36, 64, 3))
    image[:, 32:] = 250  # a quarter turn to the left puts this on top
    write_video(tmp_path / "ann_1.mp4", TENTHS, lambda seconds: image, turned=90)
    (frame,) = footage.Footage([times_shown(tmp_path)[0]]).take(np.array([0]))
    assert frame[:, :40].min() > 200 > 50 > frame[:, 50:].max()


@pytest.mark.parametrize(
    "name",
    [
        "Ann B_s 1.MP4",
        "Ann_B_s_1.webm",
        "ann b-s 1.mkv",
        "Ann B/s 1.webm",
        "x/Ann B_solid_s 1.webm",
    ],
)
def test_usual_names_are_recognised(tmp_path, name):
    for other in (name, "Ann B_s 10.webm", "Ann Bo_s 1.webm", "Ann B_s 1.csv", "._Ann B_s 1.mp4"):
        (tmp_path / other).parent.mkdir(exist_ok=True)
        (tmp_path / other).touch()
    assert pair([session("Ann B", "s 1")], VideoOptions(tmp_path))[0][0] == tmp_path / name


def test_names_that_fit_twice_or_never_are_refused(tmp_path):
    for name in ("ann_fps_1.webm", "ann_solid_1.webm", "bob.mp4"):
        (tmp_path / name).touch()
    assert pair([session()], VideoOptions(tmp_path, game="Heist!"))[0][0].name == "ann_fps_1.webm"
    assert pair([session("bob")], VideoOptions(tmp_path))[0][0].name == "bob.mp4"
    with pytest.raises(InputError, match=r"ann_fps_1.webm and .*ann_solid_1.webm.*--game"):
        pair([session()], VideoOptions(tmp_path))
    with pytest.raises(InputError, match=r"no video of 2 session.*'bob/1', 'bob/2'.*bob_1.webm"):
        pair([session("bob"), session("bob", "2")], VideoOptions(tmp_path))
    with pytest.raises(InputError, match=r"bob\.mp4 could be of any of 'bob/1', 'Bob/1'"):
        pair([session("bob"), session("Bob")], VideoOptions(tmp_path))
    with pytest.raises(InputError, match="takes a folder"):
        pair([session()], VideoOptions(tmp_path / "bob.mp4"))


DAMAGE = {
    "empty": lambda content: b"",
    "text": lambda content: b"#EXTM3U\n#EXTINF:8,\nother.webm\n",
    "cut in half": lambda content: content[: len(content) // 2],
    "cut by less than the slack": lambda content: content[: len(content) * 97 // 100],
    "a hole": lambda c: c[: len(c) // 3] + bytes(len(c) // 5) + c[len(c) // 3 + len(c) // 5 :],
}


@pytest.mark.parametrize("suffix", [".webm", ".mp4"])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_video_is_named_and_never_cached(tmp_path, cache, suffix, damage):
    video = write_video(tmp_path / f"ann_1{suffix}", TENTHS, busy)
    video.write_bytes(damage(video.read_bytes()))
    with pytest.raises(InputError, match=f"ann_1{suffix} (is truncated|is damaged|can't be dec)"):
        times_shown(tmp_path)
    assert not list(cache.iterdir())


def test_every_video_of_the_wrong_length_is_named(tmp_path):
    sessions = [session("ann", seconds=4), session("bob", seconds=11), session("cy")]
    for its in sessions:
        write_video(tmp_path / f"{its.player}_1.webm", TENTHS, clock)
    for _ in ("decoded", "cached"):
        with pytest.raises(InputError, match=r"ann_1.webm lasts .*bob_1.webm lasts 8.0 s") as error:
            recordings(sessions, VideoOptions(tmp_path))
        assert "cy_1" not in str(error.value)
        assert len(recordings(sessions, VideoOptions(tmp_path, slack=4.5))) == 3


def test_agains_overrun_is_allowed_and_named(tmp_path, caplog):
    write_video(tmp_path / "ann_solid_1.webm", TENTHS, clock)
    with caplog.at_level(logging.WARNING):
        times_shown(tmp_path, seconds=5)
    assert "ann_solid_1.webm" in caplog.text
    with pytest.raises(InputError, match="lasts"):
        times_shown(tmp_path, seconds=11)


def test_a_wild_timestamp_is_refused_before_it_fills_the_disk(tmp_path):
    write_video(tmp_path / "ann_1.webm", [*TENTHS, 2e6], lambda seconds: 0)
    with pytest.raises(InputError, match="lasts over 2000000"):
        times_shown(tmp_path)


def test_a_video_is_decoded_once_unless_it_or_its_frames_change(tmp_path, cache, monkeypatch):
    calls, write = [], footage._write_frames
    monkeypatch.setattr(footage, "_write_frames", lambda *a: calls.append(a) or write(*a))
    write_video(tmp_path / "ann_1.webm", TENTHS, clock)
    film, shown = times_shown(tmp_path)
    assert (times_shown(tmp_path)[0], len(calls)) == (film, 1)
    os.truncate(film.file, 1000)
    np.testing.assert_array_equal(times_shown(tmp_path)[1], shown)
    os.utime(film.file, (0, 0))
    write_video(tmp_path / "ann_1.webm", TENTHS, lambda seconds: 10)
    again, shown = times_shown(tmp_path)
    assert np.abs(shown).max() < 0.1
    assert list(cache.iterdir()) == [again.file]  # the other was long unused


def test_training_sees_what_push_would_and_holds_no_footage(tmp_path):
    source = read_log([write_study(tmp_path, players=5)], LogOptions())
    tracemalloc.start()
    views = VideoData.with_videos(PairedData.of(source, ()), VideoOptions(tmp_path), 3).split(
        0, 2, 0
    )
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 5 * 40 * scale(np.zeros((1, 1, 3), np.uint8)).nbytes / 4

    test = views.student.test
    np.testing.assert_array_equal(test.seconds, views.teacher.test.seconds)
    stream = ScreenStream(Framing((), (), (), 0.25, 8), (3, 90, 160), lambda window: window)
    (video,) = tmp_path.glob(f"{test.names[0]}_1.*")
    pushed = [stream.scores for t, screen in decoded(video) if stream.push(screen, t) == NEW]
    np.testing.assert_array_equal(test.windows[:], pushed)
