"""This module adds a depth camera, a wristband and two observers to the simulated play-test."""

import csv
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from ...edge import Floats, Ints
from .arena import PLAYER_PREFIX, Player

# The observations of each state in the papers' data. They too leave anxiety out.
COUNTS = {
    "engaged": 435,
    "confused": 174,
    "bored": 73,
    "frustrated": 32,
    "surprised": 29,
    "anxious": 12,
}
EVERY = 20  # seconds between observations
_ANXIOUS_PLAYERS = 3
_GAME_HZ, _CAMERA_HZ, _WRIST_HZ = 10, 15, 4
_GAME = ("speed", "health", "enemies", "damage_rate", "firing")
_DISAGREEMENT = 0.15

# What each state adds, in the order of COUNTS.
_LEAN = np.array([-0.02, -0.03, 0.05, 0.0, 0.03, 0.0])  # metres from the camera
_FIDGET = np.array([0.0, 0.35, 0.2, 0.6, 0.5, 0.3])  # to the logarithm of the sway
_PULSE = np.array([1.0, 1.0, -4.0, 6.0, 4.0, 6.0])  # beats a minute
_SWEAT = np.array([0.0, 0.1, -0.1, 0.3, 0.5, 0.4])  # microsiemens

_Columns = dict[str, Sequence[object] | Floats]


def write_playtest(folder: Path, players: int = 48, observations: int = 18) -> list[Path]:
    """Write four tables, each at its own rate. The same arguments give the same files."""
    seconds, rng = EVERY * observations + 1, np.random.default_rng(0)
    games = []
    for index in range(players):
        game_rng = random.Random(index)
        frames = list(Player.draw(game_rng).play(game_rng, seconds, _GAME_HZ))
        games.append({name: np.array([f[name] for f in frames]) for name in ("time", *_GAME)})
    states = _states(games, observations, rng)

    tables: dict[str, list[_Columns]] = {"game": [], "posture": [], "wrist": [], "observations": []}
    for game, felt in zip(games, states, strict=True):
        tables["game"].append({f"{n}[event]" if n == "firing" else n: v for n, v in game.items()})
        tables["posture"].append(_posture(felt, seconds, rng))
        tables["wrist"].append(_wrist(felt, seconds, rng))
        tables["observations"].append(_observed(felt, rng))
    return [_write(folder / f"{name}.csv", parts) for name, parts in tables.items()]


def _states(games: Sequence[Mapping[str, Floats]], count: int, rng: np.random.Generator) -> Ints:
    """Draw each interval's state, [players, count]. It follows the game, but loosely."""

    def recent_z_score(name: str, seconds: int) -> Floats:
        rows = np.array([game[name][: count * EVERY * _GAME_HZ] for game in games])
        means = rows.reshape(len(games), count, -1)[:, :, -seconds * _GAME_HZ :].mean(axis=2)
        return np.asarray((means - means.mean()) / (means.std() or 1))

    crowd, shots = recent_z_score("enemies", 20), recent_z_score("firing", 20)
    logits = [
        0.5 * shots,
        0.5 * (crowd - shots),
        -1.2 * crowd,
        0.8 * recent_z_score("damage_rate", 20),
        0.9 * (recent_z_score("enemies", 3) - recent_z_score("enemies", 10)),
        np.where(np.arange(len(games))[:, None] < _ANXIOUS_PLAYERS, 0 * crowd, -np.inf),
    ]
    pull = np.stack(logits, axis=2) + rng.normal(0, 0.4, (len(games), 1, len(logits)))
    pull += rng.gumbel(size=pull.shape)
    wanted = np.array(list(COUNTS.values())) / sum(COUNTS.values()) * crowd.size
    for _ in range(200):  # until the states have the papers' shares
        found = np.bincount(pull.argmax(axis=2).ravel(), minlength=len(logits))
        pull += 0.3 * np.log((wanted + 0.5) / (found + 0.5))
    return np.asarray(pull.argmax(axis=2))


def _smooth(x: Floats, seconds: float, rate: float) -> Floats:
    pull = 1 / (seconds * rate)
    return np.asarray(lfilter([pull], [1, pull - 1], x))


def _drift(rng: np.random.Generator, count: int, seconds: float, rate: float) -> Floats:
    """Draw smooth noise with a standard deviation of about 1."""
    return _smooth(rng.normal(0, (2 * seconds * rate) ** 0.5, count), seconds, rate)


def _at(felt: Ints, seconds: float, rate: float) -> tuple[Floats, Ints]:
    times = np.arange(round(seconds * rate)) / rate
    return times, felt[np.minimum(times // EVERY, len(felt) - 1).astype(int)]


def _posture(felt: Ints, seconds: float, rng: np.random.Generator) -> _Columns:
    times, state = _at(felt, seconds, _CAMERA_HZ)
    slow = [_drift(rng, len(times), 15, _CAMERA_HZ) for _ in range(2)]
    lean = _smooth(_LEAN[state], 3, _CAMERA_HZ) + 0.04 * slow[0]
    sway = 0.005 * np.exp(_FIDGET[state] + 0.35 * slow[1] + rng.normal(0, 0.15))
    seat = rng.normal([0, 0.3, 0.9], [0.05, 0.04, 0.03])
    table: _Columns = {"time": times}
    for axis, middle in zip("xyz", seat, strict=True):
        moved = sway * _drift(rng, len(times), 1, _CAMERA_HZ) + (axis == "z") * lean
        for joint, reach, drop in (("head", 1, 0), ("shoulder", 0.6, 0.2)):
            noise = rng.normal(0, 0.002, len(times))
            table[f"{joint}_{axis}"] = middle - (axis == "y") * drop + reach * moved + noise
    return table


def _wrist(felt: Ints, seconds: float, rng: np.random.Generator) -> _Columns:
    times, state = _at(felt, seconds, _WRIST_HZ)
    slow = [_drift(rng, len(times), 20, _WRIST_HZ) for _ in range(2)]
    return {
        "time": times,
        "pulse": rng.normal(76, 4) + _smooth(_PULSE[state], 6, _WRIST_HZ) + 4 * slow[0],
        "skin": rng.uniform(2, 4) + _smooth(_SWEAT[state], 8, _WRIST_HZ) + 0.25 * slow[1],
    }


def _observed(felt: Ints, rng: np.random.Generator) -> _Columns:
    names = np.array(list(COUNTS))
    other = (felt + rng.integers(1, len(names) - 1, len(felt))) % (len(names) - 1)
    second = np.where(rng.random(len(felt)) < _DISAGREEMENT, other, felt)
    times = EVERY * np.arange(1.0, len(felt) + 1)
    return {"time": times, "first": names[felt].tolist(), "second": names[second].tolist()}


def _write(path: Path, players: Sequence[_Columns]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["player", *players[0]])
        for index, table in enumerate(players):
            columns = table.values()
            cells = (c.round(4).tolist() if isinstance(c, np.ndarray) else c for c in columns)
            name = f"{PLAYER_PREFIX}{index + 1:02}"
            writer.writerows((name, *row) for row in zip(*cells, strict=True))
    return path
