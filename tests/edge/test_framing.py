"""Offline framing and `push`, against the rules written out one row at a time."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from affectedge.edge import Framing
from affectedge.edge.framing import frame_session
from affectedge.edge.stream import WAITING, NumpyStream

NAN = math.nan
FRAMING = Framing(("a", "b", "hit"), (100.0, 200.0, 0.0), ("hit",), 0.25, 3)


def by_the_rules(framing, times, rows):
    """{tick: window}"""
    length, by_tick = framing.window_ticks, {}
    for time, row in zip(times, rows, strict=True):
        by_tick.setdefault(int((time - times[0] + 1e-6) // 0.25), []).append(row)
    windows, recent, last_good = {}, [], {}
    for tick in range(max(by_tick) + 1):
        values = []
        for index, name in enumerate(framing.features):
            good = [row[index] for row in by_tick.get(tick, []) if math.isfinite(row[index])]
            if good:
                last_good[name] = tick, np.mean(good)
            when, held = last_good.get(name, (-math.inf, None))
            if name in framing.events:
                values.append(sum(good))
            else:
                values.append(held if tick - when <= length else framing.medians[index])
        # A tick with no rows is closed only by the next row, when the gap's length is known.
        known = tick if tick in by_tick else min(t for t in by_tick if t > tick) - 1
        silent = all(known - when > length for when, _ in last_good.values())
        recent = [] if silent else [*recent, values][-length:]
        if len(recent) == length:
            windows[tick] = recent
    return windows


def offline(framing, times, rows):
    windows, numbers = frame_session(framing, np.array(times), np.array(rows, np.float32))
    return dict(zip(numbers.tolist(), windows[:].tolist(), strict=True))


value = st.sampled_from([NAN, NAN, math.inf, 0.0, 1.0, 2.5, -7.0, 40.0])
row = st.tuples(value, value, value) | st.just((NAN, NAN, NAN))
step = st.sampled_from([0, 0.01, 0.1, 0.25, 0.25, 0.25, 0.3, 0.5, 0.75, 1.0, 1.25, 9.0])


@settings(max_examples=400)
@given(st.lists(st.tuples(step, row), min_size=1, max_size=50), st.integers(1, 4))
def test_offline_and_streamed_windows_follow_the_rules(frames, length):
    framing = replace(FRAMING, window_ticks=length)
    times = (1.7e9 + np.cumsum([step for step, _ in frames])).tolist()
    rows = [row for _, row in frames]
    expected, found = by_the_rules(framing, times, rows), offline(framing, times, rows)
    assert found.keys() == expected.keys()
    for tick in expected:
        np.testing.assert_allclose(found[tick], expected[tick], rtol=1e-6)

    stream = NumpyStream(framing, run=np.copy)  # so that its scores are its window
    for time, values in zip(times, rows, strict=True):
        status = stream.push(dict(zip(framing.features, values, strict=True)), time)
        closed = int((time - times[0] + 1e-6) // 0.25) - 1
        assert (None if status == WAITING else stream.scores.tolist()) == found.get(closed)


def test_a_value_is_held_for_one_window_and_then_takes_the_median():
    rows = [(1, 0, 0)] + [(NAN, 0, 0)] * 5
    windows = offline(FRAMING, np.arange(6) / 4, rows)
    assert [window[-1][0] for window in windows.values()] == [1, 1, 100, 100]


@pytest.mark.parametrize(("empty", "ends"), [(3, [2, 3, 4, 5, 6, 7, 8]), (4, [2, 9])])
def test_only_a_gap_longer_than_a_window_restarts_it(empty, ends):
    ticks = np.array([0, 1, 2, 3 + empty, 4 + empty, 5 + empty])
    assert list(offline(FRAMING, ticks / 4, np.ones((6, 3)))) == ends


@pytest.mark.parametrize("rate", [4, 30, 60, 144])
def test_a_one_frame_event_counts_once_at_any_frame_rate(rate):
    rows = np.tile([5.0, 6.0, 0.0], (rate, 1))
    rows[rate // 2, 2] = 1
    times = np.cumsum(np.full(rate, 1 / rate))  # with the rounding that a game's clock gathers
    assert offline(FRAMING, times, rows)[2] == [[5, 6, 0], [5, 6, 0], [5, 6, 1]]


def test_a_paused_clock_keeps_its_mean_in_bounded_memory():
    stream = NumpyStream(replace(FRAMING, window_ticks=1), run=np.copy)
    for frame in range(60_000):
        stream.push({"a": frame, "b": 1, "hit": 1}, 0.0)
    assert len(stream._rows) < 300_000
    stream.finish()
    assert stream.scores.tolist() == [[29_999.5, 1, 60_000]]
