"""`inspect` says what was understood of a log."""

import re

import numpy as np

from affectedge.pipeline import Config
from affectedge.pipeline.cli import inspecting
from helpers import write_rows


def test_it_shows_sessions_streams_gaps_and_each_columns_role(affectedge, tmp_path):
    rng, game, band = np.random.default_rng(0), [], []
    for number, player in enumerate(["007", "7", "a", "b", "c\x1b[2J"]):
        for i in range(40):
            time, trace = i / 4 + 20 * (i >= 30 and player == "7"), rng.random()
            ids = {"player": player, "time": time}
            values = {"speed": "" if i % 4 == 3 else i % 7, "shots[event]": i % 2, "map": "docks"}
            game.append(ids | values | {"fun": 2 * trace, "seat": 10 + number, "arousal": trace})
            band += [ids | {"pulse": 60 + i % 3}] * (i % 4 == 0 and i < 30 and player != "a")
    write_rows(tmp_path / "game.csv", game)
    write_rows(tmp_path / "wrist.csv", band)
    shown = re.sub(" +", " ", affectedge("inspect", tmp_path).stdout)
    for line in (
        "200 rows in 2 file(s): 5 player(s), 5 session(s), 4 rows a second, ticks of 0.25 s.",
        "A stream of 1 rows a second, in 4 session(s), has 'pulse'.",
        "1 gap(s) are longer than a window, and start it afresh: 20.2 s in all",
        "5 session(s) have a label that changes.",
        "'007' '1' 40 9.8 4 0 100%",
        "'7' '1' 40 29.8 4 1 100%",
        "'speed' feature 75.0% 0 6",
        "'shots' event 100.0% 0 1",
        "'arousal' label",
        "'map' left out: text",
        "'fun' left out: a copy of the label",
        "'seat' left out: an id",
    ):
        assert line in shown
    assert "\x1b" not in shown
    assert re.search("'seat' +feature", affectedge("inspect", tmp_path, "--keep", "seat").stdout)


def test_it_says_what_a_build_would_lack(affectedge, tmp_path):
    rows = [{"player": "a", "time": i, "x": i % 2, "fun": i} for i in range(3)]
    log = write_rows(tmp_path / "log.csv", rows)
    assert "There is no label" in affectedge("inspect", log).stdout
    assert "too few players: 1" in affectedge("inspect", log, "--label", "fun").stdout


def test_it_counts_each_observers_states(tmp_path):
    write_rows(tmp_path / "log.csv", [{"player": "a", "time": i, "x": i % 2} for i in range(9)])
    notes = [(1, "Bored", "bored"), (4, "bored", ""), (7, "confused", "bored")]
    rows = [{"player": "a", "time": time, "ann": ann, "bob": bob} for time, ann, bob in notes]
    write_rows(tmp_path / "notes.csv", rows)
    shown = inspecting.summary(Config(logs=tmp_path, task="states", label="ann,bob"))
    assert "'ann' has 3 observation(s): 'bored' 2, 'confused' 1." in shown
    assert "'bob' has 2 observation(s): 'bored' 2." in shown
