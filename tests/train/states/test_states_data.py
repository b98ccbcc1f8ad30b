"""From observations to labelled windows and their statistics."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from affectedge.edge import InputError
from affectedge.edge.framing import frame_session
from affectedge.pipeline import Config
from affectedge.train.data.modalities import modalities
from affectedge.train.data.splits import stratified_folds
from affectedge.train.data.windows import fit_framing
from affectedge.train.logs.columns import LogOptions
from affectedge.train.logs.reader import read_log
from affectedge.train.logs.sessions import Log, Observations, Session
from affectedge.train.states import session as whole_session
from affectedge.train.states.data import prepare
from affectedge.train.states.features import feature_bank, joints_of
from affectedge.train.states.observations import merge_observers

NAMES = ("pulse", "shots", "Head.X", "Head.Y", "Head.Z")


def playtest(words=("calm", "cross"), players=10, every=10.0, seconds=101):
    """Noise at 4 Hz, and a word every few seconds."""
    rng, sessions = np.random.default_rng(0), []
    for player in range(players):
        times, moments = np.arange(seconds * 4) / 4 + 1000, np.arange(0, seconds, every) + 1000
        rows = rng.normal([70, 0, 0, 0.3, 1], [5, 1, 0.1, 0.1, 0.1], (len(times), 5))
        rows[:, 1] = rng.poisson(0.3, len(times))
        noted = Observations(moments, np.resize(words, len(moments))[:, None])
        unlabelled = np.full(len(times), np.nan)
        sessions.append(Session(f"p{player}", "1", times, np.float32(rows), unlabelled, noted))
    return Log(tuple(sessions), NAMES, {"label": "Mood"}, {}, events=("shots",))


def noting(*rows):
    times, *columns = zip(*rows, strict=True)
    noted = Observations(np.array(times, float), np.array(columns).T)
    return replace(playtest(players=1).sessions[0], observations=noted)


def test_two_observers_keep_what_they_agree_on():
    first, second = "aabbcca", "abbbcaa"
    rows = [*zip(range(0, 140, 20), first, second, strict=True), (150, "c", ""), (170, "?", "")]
    (kept,), found = merge_observers([noting(*rows)], by_row=False)
    assert list(zip(kept.times, kept.states, strict=True)) == [
        (time, a) for time, a, b in rows if a == b or time == 150
    ]
    assert (found.both, found.agreed, found.alone) == (7, 5, 1)
    assert found.kappa == pytest.approx(cohen_kappa_score(list(first), list(second)))


def test_observers_with_a_row_each_are_paired_by_time():
    rows = [(0, "a", "ann"), (1, "a", "bob"), (20, "a", "bob"), (20.5, "b", "ann")]
    rows += [(40, "b", "ann"), (50, "a", "bob")]
    (kept,), found = merge_observers([noting(*rows)], by_row=True)
    assert (kept.times.tolist(), kept.states.tolist()) == ([0, 40, 50], ["a", "b", "a"])
    assert (found.both, found.agreed, found.alone) == (2, 1, 2)
    with pytest.raises(InputError, match="3 observers"):
        merge_observers([noting(*rows, (60, "a", "cy"))], by_row=True)


def test_a_window_ends_just_before_its_observation():
    source = playtest()
    data = prepare(source)
    assert data.states == ("calm", "cross")
    assert not set(data.development.names) & set(data.test.names)
    assert (len(data.development), len(data.test)) == (8 * 9, 2 * 9)  # none before 20 s
    (session,) = [s for s in source.sessions if s.player == data.test.names[0]]
    for row, second in enumerate(range(20, 101, 10)):
        before = session.rows[session.times < 1000 + second][-80:]
        np.testing.assert_array_equal(data.test.windows[np.array([row])][0], before)
        assert data.test.labels[row].tolist() == [1 - row % 2, row % 2]


def test_a_label_on_every_row_is_thinned_and_0_and_1_are_one_state():
    data = prepare(playtest(["0"] * 40 + ["1"] * 20, every=0.25))
    assert data.states == ("mood",)
    assert set(np.diff(data.test.seconds[data.test.players == 0])) == {5}


def test_a_state_with_too_few_players_is_named_and_left_out():
    source = playtest()
    for session in source.sessions[:4]:
        session.observations.values[5] = "sad"
    data = prepare(source)
    assert data.states == ("calm", "cross")
    assert data.passed_over == {"sad": "4 player(s) have it, and evaluating takes 5"}
    assert prepare(source, states=["Cross"]).states == ("cross",)


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ({"players": 4}, {}, "too few players.*calm: 4 player"),
        ({"words": ["calm"]}, {}, "0 player.s. ever lack it"),
        ({"words": ["?"]}, {}, "no observation is left in 'Mood'"),
        ({"words": list(map(str, range(50))), "every": 2}, {}, "50 different values"),
        ({}, {"states": ["crass"]}, "'crass'.*cross"),
        ({}, {"window": 200}, "200 s of log before it"),
        ({}, {"modality": ["a=puls"]}, "a=puls matches no feature"),
        ({}, {"modality": ["a=head*", "b=*.z"]}, "'Head.Z' in both 'a' and 'b'"),
    ],
)
def test_bad_observations_are_refused(source, options, words):
    with pytest.raises(InputError, match=words):
        prepare(playtest(**source), **options)


def test_the_label_as_a_number_is_no_feature():
    source = playtest()
    for session in source.sessions:
        session.rows[:, 0] = (session.times - 1000) // 10 % 2 + 7
    assert prepare(source).left_out == {"pulse": "a copy of the label"}
    assert "pulse" in prepare(replace(source, keep=("pulse",))).framing.features


def test_modalities_come_from_the_option_or_from_the_streams():
    for given in ("a=pulse,shots,b=*.x", ["a=pulse, shots", "b=*.x"], {"a": NAMES[:2], "b": "*.x"}):
        found = modalities(NAMES, Config(modality=given).modality)
        assert found == ("a", "a", "b", "other", "other")
    by_stream = modalities(NAMES, (), [NAMES[:2], NAMES[2:]])
    assert by_stream == ("pulse+shots",) * 2 + ("Head.X and 2 more",) * 3
    with pytest.raises(InputError, match="NAME=GLOB"):
        Config(modality="pulse")


def test_folds_keep_players_whole_and_spread_a_rare_state():
    players, deals = np.repeat(np.arange(30), 10), set()
    labels = np.c_[np.arange(300) % 2, (players < 5) & (np.arange(300) % 10 == 0)]
    for seed in range(5):
        folds = stratified_folds(labels, players, 5, np.random.default_rng(seed))
        assert not np.ptp(folds.reshape(30, 10), axis=1).any()
        assert np.bincount(folds, labels[:, 1]).tolist() == [1] * 5
        deals.add(folds.tobytes())
    assert len(deals) == 5


def posture(joint, xyz, training_z):
    """The fusion paper's features of one window, [80, 3], written out."""
    distance, depth = np.linalg.norm(xyz, axis=1), xyz[:, 2] - np.median(training_z)
    found = {f"{joint} distance: now": distance[-1], f"{joint} z: now": xyz[-1, 2]}
    of = {"min": np.min, "max": np.max, "median": np.median, "variance": np.var, "mean": np.mean}
    for seconds in (3, 5, 10, 20):
        last, over = slice(-4 * seconds, None), f", {seconds} s"
        steps = np.diff(xyz[last], axis=0)
        moving = {f"{axis} velocity": step for axis, step in zip("xyz", steps.T, strict=True)}
        for name in ("min", "max", "median", "variance"):
            found[f"{joint} distance: {name}{over}"] = of[name](distance[last])
        for signal, values in (moving | {"speed": np.linalg.norm(steps, axis=1)}).items():
            for name in ("mean", "median", "max", "variance"):
                found[f"{joint} {signal}: {name}{over}"] = of[name](values)
        for signal, values in zip(("distance", *"xyz"), (distance, *xyz.T), strict=True):
            found[f"{joint} {signal}: net change{over}"] = values[-1] - values[last][0]
        lean = depth[last] / training_z.std()
        found[f"{joint}: leaning forward{over}"] = np.mean(lean < -1)
        found[f"{joint}: upright{over}"] = np.mean(np.abs(lean) <= 1)
        found[f"{joint}: leaning back{over}"] = np.mean(lean > 1)
    return found


def by_name(features, window):
    values = features.layer(window.reshape(1, -1))[0] + [
        s.origin * (s.statistic in ("mean", "min", "max", "median")) for s in features.statistics
    ]
    return dict(zip((s.name for s in features.statistics), values, strict=True))


def assert_posture(features, windows, joints, every):
    depths = windows.trimmed().ticks.astype(float)
    for window in windows[::every].astype(float):
        found = by_name(features, window)
        for joint, axes in joints.items():
            wanted = posture(joint, window[:, axes], depths[:, axes[2]])
            assert {name for name in found if name.startswith(joint)} == wanted.keys()
            for name, value in wanted.items():
                # The threshold of leaning is rounded, so a tick right beside it may go either way.
                slack = 0.09 if name.startswith(f"{joint}:") else 1e-6 * ("variance" not in name)
                assert found[name] == pytest.approx(value, abs=slack, rel=1e-6), name


def test_each_family_matches_its_definition():
    data = prepare(playtest())
    windows = data.development.windows
    features = feature_bank(data.framing).fitted(windows)
    assert_posture(features, windows, {"Head": (2, 3, 4)}, every=30)
    window = windows[:1][0].astype(float)
    found, (pulse, shots) = by_name(features, window), window.T[:2]
    assert found["shots: count, 5 s"] == shots[-20:].sum()
    assert found["pulse: mean, 3 s"] == pytest.approx(pulse[-12:].mean())
    assert found["pulse: slope, 20 s"] == pytest.approx(stats.linregress(range(80), pulse).slope)
    assert found["pulse: share rising, 10 s"] == pytest.approx(np.mean(np.diff(pulse[-40:]) > 0))


def test_posture_on_real_kinect_recordings():
    path = Path(os.environ.get("AFFECTEDGE_DATA", os.devnull)) / "kinect/upper_body.csv"
    if not path.is_file():
        pytest.skip("AFFECTEDGE_DATA doesn't hold kinect")
    source = read_log([path], LogOptions(), need_label=False)
    framing = fit_framing(source.features, source.sessions, (), 20)
    framing = replace(framing, modalities=("posture",) * 9)
    joints = joints_of(source.features)
    assert list(joints) == ["head", "neck", "spine_shoulder"]
    people = {session.player for session in source.sessions}
    assert len(people) == 4
    for person in people:  # each recording is shorter than a window, so they are put end to end
        rows = np.vstack([session.rows for session in source.sessions if session.player == person])
        windows, _ = frame_session(framing, np.arange(len(rows)) / 30, rows)
        assert len(windows) > 50
        assert_posture(feature_bank(framing).fitted(windows), windows, joints, every=25)


def test_joints_are_found_by_name():
    names = [f"{joint}_{axis}" for joint in ("head", "hand", "position") for axis in "zyx"]
    assert joints_of(names) == {"head": (2, 1, 0)}
    assert list(joints_of(names, ["h*"])) == ["head", "hand"]
    with pytest.raises(InputError, match="'foot' matches no joint"):
        joints_of(names, ["foot"])


def test_whole_session_statistics_see_all_the_past_and_none_of_the_future():
    source = playtest()
    data = prepare(source)
    features = feature_bank(data.framing).fitted(data.development.windows)
    assert not any("session" in statistic.name for statistic in features.statistics)
    names, _, values = whole_session.statistics(data, features)
    (session,) = [s for s in source.sessions if s.player == data.development.names[1]]
    found, past = dict(zip(names, values[9 + 4], strict=True)), session.rows[: 60 * 4]
    assert found["pulse: max, session so far"] == past[:, 0].max()
    distance = np.linalg.norm(past[:, 2:], axis=1)
    assert found["Head distance: median, session so far"] == pytest.approx(np.median(distance))
    assert found["Head: upright, session so far"] == pytest.approx(0.68, abs=0.08)
