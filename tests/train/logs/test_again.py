"""Made-up files in the shape of AGAIN's official download."""

import numpy as np
import pytest

from affectedge.edge import InputError, Predictor
from affectedge.pipeline import Config, predict
from affectedge.pipeline.reading import trace_data
from affectedge.train.logs.columns import LogOptions
from affectedge.train.logs.reader import read_log
from helpers import QUICK, assert_refused, write_rows

GAMES = {
    "Solid": ("player_speed", "bot_delta_rotation"),
    "Heist!": ("player_health", " bot_delta_rotation "),
}
ROWS = 60


def arousal(seconds, player):
    """It changes on each whole second but the third."""
    return (np.floor(seconds) - (np.floor(seconds) == 3) - 5) * (player + 2) % 7 - 3


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("again"), np.random.default_rng(0)
    clean, raw, annotation = [], [], []
    for player, game in ((player, game) for player in range(5) for game in GAMES):
        ids = {"player_id": f"94AA-{player}", "session_id": f"007B-{player}", "game": game}
        ids = {f"[control]{name}": value for name, value in ids.items()}
        seconds = np.append(0, rng.uniform(0.25, 0.267, ROWS - 1).cumsum()).round(5)
        for time in seconds:
            values = {name: "" for names in GAMES.values() for name in names}
            values |= {name: rng.random() for name in GAMES[game]}
            row = {"[control]genre": "Racing", **ids, "[control]epoch": f"{1.589e12 + time:.2f}"}
            row |= {"[control]time_stamp": 9.22224 + time, "[control]engine_tick": 17}
            row |= {"[string]key_presses": rng.choice(["Space|Space", ""]), **values}
            raw.append({**row, "[string]key_press_count": 2})
            more = {"[control]time_index": f"0 days 00:00:{time:09.6f}", "[general]score": time % 2}
            clean.append({**row, **more, "[output]arousal": (arousal(time, player) + 3) / 6})
        restarted = [(second, 99 + second, 0) for second in range(4)]
        kept = [(second, arousal(second, player), 1) for second in range(19) if second != 3]
        annotation += [
            {**ids, "[control]video_name": "a.webm", "[control]time_stamp": 1000 * second}
            | {"arousal_value": value, "validity": validity}
            for second, value, validity in restarted + kept
        ]
    for name, rows in (("clean_data", clean), ("raw_data", raw), ("raw_annotation", annotation)):
        write_rows(folder / f"{name}.csv", rows)
    return folder


@pytest.mark.parametrize(("game", "title"), [("solid", "Solid"), ("fps", "Heist!")])
def test_the_raw_files_are_joined(download, game, title):
    paths = [download / "raw_data.csv", download / "raw_annotation.csv"]
    log = read_log(paths, LogOptions(game=game))
    assert (log.features, log.scaled_by_session) == (GAMES[title], False)
    assert [len(session.times) for session in log.sessions] == [ROWS] * 5
    for player, session in enumerate(log.sessions):
        np.testing.assert_array_equal(session.labels, arousal(session.times - 9.22224, player))
    assert trace_data(Config(logs=paths, game=game)).outputs == ("arousal",)


@pytest.mark.slow
def test_the_raw_files_give_a_model_that_streams(affectedge, download, tmp_path):
    logs, out = download / "raw_*.csv", tmp_path / "run"
    assert not affectedge("build", logs, "--game", "Heist!", "--out", out, *QUICK).returncode
    model = Predictor.load(out)
    trace = predict(model, [download / "raw_data.csv"])[0]
    session = read_log([download / "raw_data.csv"], LogOptions(game="fps"), None, False).sessions[0]
    for time, row in zip(session.times, session.rows.tolist(), strict=True):
        model.push(dict(zip(GAMES["Heist!"], row, strict=True)), time)
    assert model.finish() == pytest.approx(trace.scores[-1, 0], abs=1e-5)


def test_the_clean_file_is_known_to_be_scaled(download):
    data = trace_data(Config(logs=download / "clean_data.csv", game="Solid"))
    assert data.framing.features == (*GAMES["Solid"], "[general]score")
    assert (data.framing.tick_seconds, data.scaled_by_session) == (0.25, True)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("clean_data.csv", (), "choose one with --game"),
        ("raw_data.csv", ("--game", "Solid"), "add raw_annotation.csv"),
        (".", ("--game", "Solid"), "or else clean_data.csv alone"),
    ],
)
def test_a_wrong_choice_of_files_is_named(affectedge, download, tmp_path, name, options, words):
    assert_refused(affectedge("build", download / name, *options, "--out", tmp_path / "a"), words)


def test_rows_of_the_real_raw_file(real_data):
    sample = real_data / "again-official/raw_data.sample.csv"
    if not sample.is_file():
        pytest.skip("AFFECTEDGE_DATA has no again-official")
    log = read_log([sample], LogOptions(game="apex"), need_label=False)
    (session,) = log.sessions
    assert session.times.tolist() == [9.22224, 9.47244]
    assert session.rows[:, log.features.index("player_speed")] == pytest.approx([1.44794, 1.53697])
    assert log.left_out[" bot_delta_rotation "] == "empty"
    with pytest.raises(InputError, match="add raw_annotation"):
        read_log([sample], LogOptions())
