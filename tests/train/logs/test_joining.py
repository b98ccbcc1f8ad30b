"""Streams, labels and observations in separate files become one session."""

import os
from pathlib import Path

import numpy as np
import pytest

from affectedge.edge import InputError
from affectedge.train.data.windows import prepare, tick_seconds
from affectedge.train.logs.columns import LogOptions
from affectedge.train.logs.reader import read_log

NAN = np.nan


def table(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [[header], *rows])


@pytest.fixture
def read(tmp_path):
    def read(files, features=None, options=None, **more):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        paths = [tmp_path / name for name in files]
        more.setdefault("need_label", features is None)
        return read_log(paths, options or LogOptions(), features, **more)

    return read


def played(player="a", session="1", start=10.0, rows=8):
    steps = [(player, session, start + i / 4, i * i) for i in range(rows)]
    return table("player,session,time,x", steps)


def trace(*points, player="a", session="1"):
    return table("player,session,time,arousal", [(player, session, *point) for point in points])


STREAMS = {
    "heart.csv": table("player,time,hr,arousal", [("a", t, 60 + t, t) for t in (1, 2)]),
    "skin.csv": table("player,time,eda", [("a", t / 2, t) for t in range(1, 6)]),
}


def test_streams_are_merged_by_time_in_training_and_in_replay(read):
    log = read(STREAMS)
    (session,) = log.sessions
    assert (log.features, log.streams) == (("hr", "eda"), (("hr",), ("eda",)))
    assert session.times.tolist() == [0.5, 1, 1.5, 2, 2.5]
    np.testing.assert_array_equal(session.rows.T, [[NAN, 61, NAN, 62, NAN], [1, 2, 3, 4, 5]])
    np.testing.assert_array_equal(session.labels, [NAN, 1, NAN, 2, NAN])
    (replayed,) = read(STREAMS, ["eda", "hr"]).sessions
    np.testing.assert_array_equal(replayed.rows, session.rows[:, ::-1])


def test_only_a_whole_modality_may_be_absent(read):
    skin = {"skin.csv": STREAMS["skin.csv"]}
    (session,) = read(skin, ["hr", "eda"], modalities=[["hr"], ["eda"]]).sessions
    np.testing.assert_array_equal(session.rows.T, [[NAN] * 5, [1, 2, 3, 4, 5]])
    with pytest.raises(InputError, match="no column 'hr'"):
        read(skin, ["hr", "eda"], modalities=[["hr", "eda"]])


def test_the_tick_follows_the_fastest_stream_and_not_their_interleaving(read):
    files = {
        "a.csv": table("player,time,x,arousal", [("p", t, t, t) for t in range(9)]),
        "b.csv": table("player,time,y", [("p", 2 * t + 0.5, t) for t in range(4)]),
    }
    assert tick_seconds(read(files).sessions) == 1


def test_one_recording_is_cut_to_the_sessions_that_it_spans(read):
    files = {
        "band.csv": table("player,time,hr", [("a", t, t) for t in range(30)]),
        "first.csv": played(session="s1", start=10),
        "second.csv": played(session="s2", start=20),
    }
    sessions = read(files, need_label=False).sessions
    assert [s.rows[np.isfinite(s.rows[:, 0]), 0].tolist() for s in sessions] == [[10, 11], [20, 21]]


def test_paths_pair_files_whose_clocks_all_start_at_zero(read):
    files = {
        f"{run}/{name}.csv": table(f"player,time,{name}", [("a", t, value) for t in range(3)])
        for name, order in (("x", 1), ("y", -1))
        for run, value in [("monday", 1), ("friday", 5)][::order]
    }
    sessions = read(files, need_label=False).sessions
    assert [s.rows[0].tolist() for s in sessions] == [[1, 1], [5, 5]]


@pytest.mark.parametrize(
    ("points", "labels"),
    [
        ([(9, 1), (10.4, 3), (11, -2)], [1, 1, 3, 3, -2, -2, -2, -2]),  # only on change
        ([(10.5, 1), (11, 2)], [NAN, NAN, 1, 1, 2, 2, 2, 2]),  # starts late
        ([(10, 1), (10.5, 2), (10.75, 2)], [1, 1, 2, 2, 2, NAN, NAN, NAN]),  # says where it ends
        ([(10, 1), (10.5, ""), (11, 2)], [1, 1, NAN, NAN, 2, 2, 2, 2]),  # a part was skipped
        ([(10 + i / 16, i) for i in range(13)], [0, 4, 8, 12, NAN, NAN, NAN, NAN]),  # stops early
    ],
)
def test_a_trace_holds_its_value_and_leaves_the_rows_alone(read, points, labels):
    files = {"arousal.csv": trace(*points), "log.csv": played()}
    for session in (*read(files, ["x"]).sessions, *read(files).sessions):
        np.testing.assert_array_equal(session.times, 10 + np.arange(8) / 4)
        np.testing.assert_array_equal(session.rows[:, 0], np.arange(8) ** 2)
    np.testing.assert_array_equal(session.labels, labels)


def test_labels_written_on_change_give_the_windows_of_labels_in_the_log(read, caplog):
    rng = np.random.default_rng(0)
    together, apart = [], {}
    for player in "abcdefg":
        times = (3 + np.cumsum(rng.uniform(0.02, 0.2, 200))).round(3)
        x, shots = rng.random(200).round(3), rng.integers(0, 2, 200)
        labels = np.cumsum(rng.choice([-1, *[0] * 8, 1], 200))
        rows = [(player, "s", *row) for row in zip(times, x, shots, labels, strict=True)]
        apart[f"{player}.csv"] = table("player,session,time,x,shots [event]", [r[:5] for r in rows])
        if player != "g":
            together += rows
            changes = np.flatnonzero(np.diff(labels, prepend=99))
            points = zip(times[changes], labels[changes], strict=True)
            apart[f"{player}-arousal.csv"] = trace(*points, player=player, session="s")
    apart["lost.csv"] = trace((0, 1), player="zed")
    expected = read({"all.csv": table("player,session,time,x,shots,arousal", together)})
    data = prepare(read(apart), 0)
    assert data.framing.events == ("shots",)
    assert data.fingerprint() == prepare(expected, 0, events=["shots"]).fingerprint()
    assert "nobody labelled: 'g/s'" in caplog.text
    assert "labels of 'zed/1'" in caplog.text


def test_a_session_goes_on_in_a_file_with_more_columns(read, caplog):
    files = {
        "a.csv": played(rows=2),
        "a.2.csv": table("player,session,time,y,x", [("a", 1, 10.5, 7, 8)]),
        "b.csv": table("player,session,time,x,z", [("b", 1, 0, 3, 4)]),
    }
    a, b = read(files, need_label=False).sessions
    np.testing.assert_array_equal(a.rows, [[0, NAN, NAN], [1, NAN, NAN], [8, 7, NAN]])
    np.testing.assert_array_equal(b.rows, [[3, NAN, 4]])
    assert "a.csv has no column 'y', 'z'" in caplog.text


def test_a_crash_at_any_byte_costs_only_the_torn_row(read):
    rows = [("Zoë", "s", i / 4, f"{i + 1}25.5e-1") for i in range(3)]
    content = table("player,session,time,x[event]", rows).encode()
    header = content.index(b"\n")
    for size in (0, 9, *range(header, header + 46), len(content)):
        log = read({"other.csv": played(), "torn.csv": content[:size]}, need_label=False)
        whole = max(0, content[:size].count(b"\n") - 1)
        found = [x for s in log.sessions if s.player != "a" for x in s.rows[:, 0]]
        np.testing.assert_allclose(found[:whole], [12.55, 22.55, 32.55][:whole])
        # A row with all its cells can't be told from a whole one that was saved with no line end.
        cells = content[:size].rpartition(b"\n")[2].split(b",")
        seems_whole = size > header and len(cells) == 4 and not cells[3].endswith((b"e", b"-"))
        np.testing.assert_allclose(found[whole:], [float(cells[3] or NAN)] if seems_whole else [])


@pytest.mark.parametrize("where", ["in the log", "in a table", "in a table each"])
def test_observations_are_neither_held_nor_scaled(read, where):
    notes = {10.25: ("Bored ", "bored"), 10.75: ("2.0", ""), 11.5: ("confused", "TRUE")}
    if where == "in the log":
        rows = [("a", 10 + i / 4, i, *notes.get(10 + i / 4, ("", ""))) for i in range(8)]
        files = {"log.csv": table("player,time,x,ann,bob", rows)}
    elif where == "in a table":
        rows = [("a", t, *note) for t, note in notes.items()]
        files = {"log.csv": played(), "notes.csv": table("player,time,ann,bob", rows)}
    else:
        files = {"log.csv": played()} | {
            f"{who}.csv": table(f"player,time,{who}", [("a", t, n[i]) for t, n in notes.items()])
            for i, who in enumerate(["ann", "bob"])
        }
    log = read(files, observers=["ann", "bob"])
    (session,) = log.sessions
    assert (log.features, len(session.times)) == (("x",), 8)
    assert session.observations.times.tolist() == list(notes)
    assert session.observations.values.tolist() == [["bored"] * 2, ["2", ""], ["confused", "1"]]


def test_a_row_for_each_observer_keeps_both(read):
    rows = [("a", t, "bored", who) for who in ("ann", "bob") for t in (10.25, 11)]
    files = {"log.csv": played(), "notes.csv": table("player,time,Affect,observer", rows)}
    (session,) = read(files, observers=[("state", "affect"), "observer"]).sessions
    assert session.observations.times.tolist() == [10.25, 10.25, 11, 11]
    assert session.observations.values.tolist() == [["bored", "ann"], ["bored", "bob"]] * 2


def test_a_trace_alone_is_a_session_where_no_feature_is_needed(read):
    (session,) = read({"a.csv": trace((1, 5), (40, 6))}, need_features=False).sessions
    assert session.rows.shape == (2, 0)
    assert (session.times.tolist(), session.labels.tolist()) == ([1, 40], [5, 6])


UNNAMED = table("player,time,x", [("a", t, t) for t in range(9)])
REFUSED = {
    "streams on two clocks": (
        [played(), table("player,session,time,y,arousal", [("a", 1, 1.7e9, 1, 1)])],
        "share no time",
    ),
    "players with other columns": (
        [played(), table("player,time,y,arousal", [("b", 10, 1, 1)])],
        "never cover the same time",
    ),
    "streams that share a column": (
        [played(), table("player,session,time,x,y,arousal", [("a", 1, 11, 1, 1, 1)])],
        "side by side",
    ),
    "streams that share a column, with no session": (
        [table(f"player,time,x,{name},arousal", [("a", 10, 1, 1, 1)]) for name in "yz"],
        "both have 'x'",
    ),
    "a trace on another clock": ([played(), trace((1.7e9, 1), (1.7e9 + 1, 2))], "same clock"),
    "a trace in milliseconds": (
        [played(start=0), trace(*[(500 * i, i) for i in range(4)])],
        "time_ms",
    ),
    "a trace of someone else": ([played(), trace((10, 1), player="A")], "'A/1', and no log"),
    "two traces": ([played(), trace((10, 1), (11, 2)), trace((10, 2), (11, 1))], "keep one"),
    "a trace and a label": ([STREAMS["heart.csv"], trace((1, 1), (2, 2))], "labels already"),
    "a trace of either session": (
        [UNNAMED, UNNAMED, trace((1, 1), (2, 2), session="s")],
        "any of 2 sessions",
    ),
    "a trace alone": ([trace((1, 1), (2, 2))], "no numeric column"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_files_that_do_not_fit_together_are_refused(read, case):
    contents, message = REFUSED[case]
    with pytest.raises(InputError, match=message):
        read({f"{name}.csv": content for name, content in zip("pqr", contents, strict=False)})


def test_stress_predict_keeps_every_reading_of_both_sensors():
    import duckdb

    folder = Path(os.environ.get("AFFECTEDGE_DATA", "")) / "stress-predict"
    if not folder.is_dir():
        pytest.skip("AFFECTEDGE_DATA has no stress-predict")
    heart, skin = folder / "heart_breath_labels.csv", folder / "skin.parquet"
    log = read_log([heart, skin], LogOptions(), observers=["Label"])
    assert (len(log.sessions), tick_seconds(log.sessions)) == (35, 0.25)
    (session,) = [s for s in log.sessions if s.player == "7"]
    for file, name in ((heart, "respr"), (skin, "EDA")):
        query = f"""SELECT "Time(sec)", {name} FROM '{file}' WHERE Participant = 7 ORDER BY 1"""
        column = session.rows[:, log.features.index(name)]
        found = np.column_stack([session.times - 1644e6, column])[np.isfinite(column)]
        np.testing.assert_allclose(
            found, np.array(duckdb.sql(query).fetchall()) - [1644e6, 0], 1e-7
        )
