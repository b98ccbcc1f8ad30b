"""The scaler against Pillow and plain sums, and the stream's ticks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from affectedge.edge import Framing, InputError
from affectedge.edge.screen import Clips, ScreenStream, as_screen, scale
from affectedge.edge.stream import WAITING


def noise(height, width, channels=3):
    return np.random.default_rng(height).integers(256, size=(height, width, channels), dtype="u1")


@pytest.mark.parametrize(
    "size", [(720, 1280), (768, 1366), (90, 160), (601, 799), (48, 64), (1, 1), (1000, 100)]
)
def test_any_size_is_scaled_as_pillows_box_filter_does(size):
    screen = noise(*size)
    planes = [Image.fromarray(screen[:, :, c].astype(np.float32)) for c in range(3)]
    expected = [np.asarray(plane.resize((160, 90), Image.Resampling.BOX)) for plane in planes]
    errors = np.abs(scale(screen) - np.array(expected))
    for axis, source, target in ((1, size[0], 90), (2, size[1], 160)):
        # A pixel whose centre is on an edge goes where Pillow's rounding takes it.
        tied = 2 * np.arange(target + 1) * source % (2 * target) == target
        errors = errors.compress(~(tied[:-1] | tied[1:]), axis)
    assert errors.size > 10_000
    assert errors.max() <= 0.501


@pytest.mark.parametrize("side", [1, 16, 17, 24])
def test_sums_do_not_overflow(side):
    assert (scale(np.full((2 * side, 3 * side, 3), 255, np.uint8), (2, 3)) == 255).all()


@settings(max_examples=40)
@given(st.integers(1, 40), st.integers(1, 40))
def test_memory_layout_changes_nothing(height, width):
    rgba = noise(height, width, 4)
    rgb = rgba[:, :, :3].copy()
    views = [
        rgba,
        rgb[:, :, ::-1].copy()[:, :, ::-1],
        rgba[:, :, [2, 1, 0, 3]].copy()[:, :, 2::-1],
        rgb[::-1].copy()[::-1],
        rgb[:, ::-1].copy()[:, ::-1],
        np.asfortranarray(rgb),
        np.pad(rgb, [(1, 1), (2, 3), (0, 0)])[1:-1, 2:-3],
    ]
    for view in views:
        np.testing.assert_array_equal(scale(view, (5, 7)), scale(rgb, (5, 7)))


def test_threads_do_not_share_buffers():
    screens = [np.roll(noise(360, 640), shift, axis=1) for shift in range(32)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(scale, screens)), list(map(scale, screens)))


@pytest.mark.parametrize(
    "screen",
    [{"speed": 1}, None, noise(9, 9) / 255, noise(9, 9)[0], noise(9, 9, 5), noise(0, 9)],
)
def test_what_is_no_screen_is_refused(screen):
    with pytest.raises(InputError, match=r"uint8 \[height, width, 3 or 4\]"):
        as_screen(screen)


def shown(times, window_ticks=4, frames=2):
    """For each push, which pushes the window holds."""
    framing, found = Framing((), (), (), 0.25, window_ticks), []
    stream = ScreenStream(framing, (frames, 2, 3), lambda window: window[:, ::3, 0, 0])
    for index, time in enumerate(times):
        status = stream.push(np.full((4, 6, 3), index, np.uint8), time)
        found.append(None if status == WAITING else stream.scores.tolist())
    return found


def test_the_first_screen_of_each_tick_stands_for_it():
    found = shown(100 + np.arange(12) / 8)
    assert found == [None] * 6 + [[2, 6], [2, 6], [4, 8], [4, 8], [6, 10], [6, 10]]


def test_a_hitch_holds_the_last_frame_and_a_gap_or_a_new_clock_starts_afresh():
    start = [0, 0.25, 0.5, 0.75]
    assert shown([*start, 1.5], frames=4)[-1] == [3, 3, 3, 4]
    assert shown([*start, 0.6, 1.0], frames=4)[-2:] == [[0, 1, 2, 3], [1, 2, 3, 5]]
    for again in (1e6, -5):
        found = shown([*start, *(again + t for t in start)], frames=4)
        assert found[4:] == [None, None, None, [4, 5, 6, 7]]
    with pytest.raises(InputError, match="finite time"):
        shown([0, np.nan])


def test_stored_clips_are_the_streams_windows():
    ticks = np.arange(30, dtype=np.uint8)[:, None, None, None] * np.ones((3, 2, 3), np.uint8)
    clips = Clips(ticks, np.arange(19, 30), 20, 3)
    assert clips[:][:, ::3, 0, 0].tolist() == shown(np.arange(30) / 4, 20, 3)[19:]
    np.testing.assert_array_equal(clips.trimmed()[:], clips[:])
