"""The recorder's files, read by the csv module and by the product's own reader."""

import os
import signal
import threading
import time

import numpy as np
import pytest

from affectedge.edge import InputError, Recorder
from affectedge.train.logs.columns import LogOptions
from affectedge.train.logs.reader import read_log
from helpers import python, read_rows


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


def test_the_file_is_the_documented_csv(tmp_path):
    with Recorder(tmp_path / "new", 'Zoë, "Z"/..', 7, events=["shots"]) as recorder:
        recorder.record({"speed": 41.2, "a,b": True}, 10)
        recorder.record({"speed": np.float32(0.1), "shots": 2, "a,b": None}, 10.5)
        recorder.record({"speed": np.inf, "late": -1e-9}, 10.4)
    assert [recorder.path] == list((tmp_path / "new").iterdir())
    assert recorder.path.read_text(encoding="utf-8").splitlines() == [
        'player,session,time,shots[event],speed,"a,b",late',
        '"Zoë, ""Z""/..",7,10.0,,41.2,1,',
        '"Zoë, ""Z""/..",7,10.5,2,0.100000001,,',
        '"Zoë, ""Z""/..",7,10.5,,,,-1e-09',
    ]
    (session,) = read_log([recorder.path], LogOptions(), need_label=False).sessions
    assert (session.player, session.name, session.rows.shape) == ('Zoë, "Z"/..', "7", (3, 4))


def test_no_recording_is_overwritten(tmp_path):
    with Recorder(tmp_path, "ana") as one, Recorder(tmp_path, "ana") as two:
        one.record({"x": 1}, 0)
    assert one.path != two.path
    with pytest.raises(InputError, match="exists"):
        Recorder(tmp_path, "ana", one.session)
    assert len(read_rows(one.path)) == 1
    with pytest.raises(InputError, match="closed"):
        one.record({"x": 1}, 1)


@pytest.mark.parametrize(
    ("values", "t", "words"),
    [
        ({"x": "fast"}, 1, "number for 'x'"),
        ({"y": 1, "level": "cave"}, 1, "number for 'level'"),
        ({"x": 1}, np.nan, "finite time"),
        ([1], 1, "mapping"),
        ({"Time": 1}, 1, "another column called 'Time'"),
        ({"X": 1}, 1, "another column called 'X'"),
        ({"a\nb": 1}, 1, "one line"),
        ({3: 1}, 1, "one line"),
    ],
)
def test_a_bad_frame_is_refused_and_costs_no_other(tmp_path, values, t, words):
    with Recorder(tmp_path, "ana", 1) as recorder:
        recorder.record({"x": 1}, 0)
        with pytest.raises(InputError, match=words):
            recorder.record(values, t)
        recorder.record({"x": 2}, 2)
    assert recorder.path.read_text() == "player,session,time,x\nana,1,0.0,1\nana,1,2.0,2\n"


def test_frames_go_on_while_the_disk_hangs(tmp_path, monkeypatch):
    hung, released, threads = threading.Event(), threading.Event(), set()

    def hang(_):
        threads.add(threading.current_thread())
        hung.set()
        assert released.wait(30)

    monkeypatch.setattr(os, "fsync", hang)
    with Recorder(tmp_path, "ana") as recorder:
        recorder.record({"x": 0}, 0)
        assert hung.wait(30)
        for frame in range(1, 1000):
            recorder.record({"x": frame, "y": 1}, frame / 60)
        assert threading.current_thread() not in threads
        released.set()
    assert [int(row["x"]) for row in read_rows(recorder.path)] == list(range(1000))


def test_frames_wait_for_a_disk_that_comes_back(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(
        "logging.Logger.callHandlers", lambda _, record: caplog.handler.emit(record)
    )
    recorder = Recorder(tmp_path / "disk", "ana")
    recorder.record({"x": 1}, 0)
    wait_until(lambda: read_rows(recorder.path))
    (tmp_path / "disk").rename(tmp_path / "away")
    recorder.record({"x": 2}, 1)
    recorder.record({"x": 3, "y": 4}, 2)
    wait_until(lambda: "can't be written" in caplog.text)
    with pytest.raises(FileNotFoundError):
        recorder.close()
    (tmp_path / "away").rename(tmp_path / "disk")
    recorder.close()
    assert [row["x"] + row["y"] for row in read_rows(recorder.path)] == ["1", "2", "34"]


@pytest.mark.parametrize("end", ["time.sleep(1); os.kill(os.getpid(), signal.SIGKILL)", "1 / 0"])
def test_a_crash_keeps_all_but_the_last_second(tmp_path, end):
    script = f"""
import os, signal, time
from affectedge.edge import Recorder
recorder = Recorder(".", "ana", 1)
for frame in range(100):
    recorder.record({{"x": frame}}, frame / 60)
{end}
"""
    assert python("-c", script, cwd=tmp_path).returncode in (1, -signal.SIGKILL)
    assert len(read_rows(tmp_path / "ana_1.csv")) == 100
