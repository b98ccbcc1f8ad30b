"""Splits, ticks and labels."""

from dataclasses import replace

import numpy as np
import pytest

from affectedge.edge import InputError
from affectedge.train.data.splits import split_players
from affectedge.train.data.windows import prepare
from affectedge.train.logs.reader import Log, Session


def make_log(players=5, rows=40, step=0.25, features=("x",)):
    rng = np.random.default_rng(0)
    sessions = [
        Session(
            f"p{player}",
            "1",
            100 + np.arange(rows) * step,
            rng.random((rows, len(features))).astype(np.float32),
            (player + 1) * np.arange(rows) ** 2.0 - 30,
        )
        for player in range(players)
    ]
    return Log(tuple(sessions), features, {"label": "[output]Arousal"}, {})


def test_players_are_split_60_20_20_whatever_their_order():
    players = [f"p{i}" for i in range(108)]
    parts = split_players(players * 2, seed=3)
    assert [len(part) for part in parts] == [64, 22, 22]
    assert set().union(*parts) == set(players)
    assert parts == split_players(players[::-1], seed=3) != split_players(players, seed=4)


def test_labels_are_scaled_by_session_moved_back_a_second_and_averaged():
    log = make_log()
    data = prepare(log, seed=0)
    scaled = np.arange(40) ** 2 / 39**2
    expected = [scaled[start + 4 : start + 16].mean() for start in range(25)]
    np.testing.assert_allclose(data.test.labels, expected, rtol=1e-6)
    np.testing.assert_array_equal(data.test.seconds, np.arange(11, 36) / 4)
    assert data.outputs == ("arousal",)

    by_name = {session.player: session for session in log.sessions}
    for window, player, seconds in zip(
        data.train.windows[:], data.train.players, data.train.seconds, strict=True
    ):
        end = int(seconds * 4) + 1
        np.testing.assert_array_equal(
            window, by_name[data.train.names[player]].rows[end - 12 : end]
        )


@pytest.mark.parametrize(
    ("step", "tick", "ticks"), [(1 / 60, 0.25, 12), (1 / 3.87, 0.25, 12), (1, 1, 3), (3, 3, 1)]
)
def test_the_tick_follows_a_slow_log(step, tick, ticks):
    framing = prepare(make_log(rows=400, step=step), seed=0).framing
    assert (framing.tick_seconds, framing.window_ticks) == (tick, ticks)


def test_medians_come_from_training_players():
    log = make_log()
    data = prepare(log, seed=0)
    rows = np.concatenate([s.rows for s in log.sessions if s.player in data.train.names])
    assert data.framing.medians == (np.median(rows),)


def test_copies_of_the_label_are_left_out():
    log = make_log(features=("x", "excitement", "change"))
    for session in log.sessions:
        session.rows[:, 1] = 3 - 2 * session.labels
        session.rows[:, 2] = np.diff(session.labels, prepend=session.labels[0])
    data = prepare(log, seed=0)
    assert data.framing.features == ("x",)
    assert data.left_out == dict.fromkeys(["excitement", "change"], "a copy of the label")


def test_ids_counters_and_near_copies_are_found_by_their_values(caplog):
    names = ("noisy", "subject", "frame", "elapsed", "level", "skill", "related", "frame_rate")
    log, rng = make_log(players=20, rows=200, features=names), np.random.default_rng(1)
    for number, session in enumerate(log.sessions):
        session.labels[:] = trace = rng.normal(size=200).cumsum()
        noise = trace.std() * rng.normal(size=200)
        made = (trace + 0.05 * noise, 1000 + number, np.arange(200), session.times, number % 3)
        made += (rng.random(), trace + 0.4 * noise)
        session.rows[:, :7] = np.column_stack(np.broadcast_arrays(*made))
        session.rows[rng.random(session.rows.shape) < 0.1] = np.nan
    data = prepare(log, seed=0)
    assert data.framing.features == names[3:]
    assert data.left_out["noisy"] == "a copy of the label"
    assert data.left_out["subject"].startswith("an id")
    assert "'elapsed' tells the time" in caplog.text
    assert prepare(replace(log, keep=("*",)), seed=0).framing.features == names


def test_a_session_with_a_constant_label_is_left_out():
    log = make_log(players=6)
    flat = replace(log.sessions[0], labels=np.ones(40))
    data = prepare(replace(log, sessions=(flat, *log.sessions[1:])), seed=0)
    names = sorted(name for part in data.parts.values() for name in part.names)
    assert names == ["p1", "p2", "p3", "p4", "p5"]


def test_short_sessions_and_huge_windows_are_refused():
    with pytest.raises(InputError, match=r"too short.*4 s"):
        prepare(make_log(rows=15), seed=0)
    with pytest.raises(InputError, match="limit of 32768"):
        prepare(make_log(features=tuple("abcdefghijklmnop")), seed=0, window=600)
