"""A small game and its simulated players serve the demo, the playable example and the tests."""

import csv
import math
import random
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

PLAYER_PREFIX = "simulated-"  # marks every result that comes from these players
SIGHT = 40.0  # metres
MAGAZINE = 12
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))  # so that no two enemies come from the same side


def any_simulated(players: Iterable[str]) -> bool:
    return any(player.startswith(PLAYER_PREFIX) for player in players)


@dataclass
class Arena:
    """Waves of enemies close in on a player, who shoots the nearest and backs away."""

    rng: random.Random
    enemies: list[float] = field(default_factory=list)  # their distances, nearest first
    bearings: list[float] = field(default_factory=list)  # their directions, which are only drawn
    health: float = 100.0
    ammo: int = MAGAZINE
    reloading: float = 0.0  # seconds left
    next_wave: float = 3.0  # seconds left
    difficulty: float = 1.0  # multiplies how often enemies come, and how fast
    spawned: int = 0
    kills: int = 0
    deaths: int = 0

    @property
    def closeness(self) -> float:
        """Return how close the nearest enemy is, from 0 to 1."""
        return 1 - self.enemies[0] / SIGHT if self.enemies else 0.0

    def step(self, seconds: float, speed: float, fire: bool, aim: float) -> dict[str, float]:
        """Advance one frame, and return its telemetry."""
        self.next_wave -= seconds * self.difficulty
        if self.next_wave <= 0:
            for _ in range(self.rng.randint(1, 7)):
                self.spawned += 1
                self.enemies.append(self.rng.uniform(25, SIGHT))
                self.bearings.append(self.spawned * _GOLDEN_ANGLE)
            self.next_wave = self.rng.uniform(6, 18)
            in_order = sorted(zip(self.enemies, self.bearings, strict=True))
            self.enemies, self.bearings = map(list, zip(*in_order, strict=True))
        approach = max(0.0, 7 * self.difficulty - speed) * seconds
        self.enemies = [max(1.0, distance - approach) for distance in self.enemies]

        self.reloading = max(0.0, self.reloading - seconds)
        fired = fire and not self.reloading
        if fired:
            self.ammo -= 1
            if self.enemies and self.rng.random() < aim * (1.1 - self.enemies[0] / SIGHT):
                del self.enemies[0], self.bearings[0]
                self.kills += 1
            if not self.ammo:
                self.ammo, self.reloading = MAGAZINE, 1.5

        damage = 7.0 * sum(distance < 3 for distance in self.enemies)
        self.health = min(100.0, self.health + ((0 if self.enemies else 6) - damage) * seconds)
        if self.health <= 0:
            self.health, self.enemies, self.bearings = 100.0, [], []
            self.deaths += 1
        return {
            "speed": speed,
            "health": self.health,
            "enemies": len(self.enemies),
            "nearest_enemy": self.enemies[0] if self.enemies else SIGHT,
            "damage_rate": damage,
            "ammo": self.ammo,
            "reloading": float(self.reloading > 0),
            "firing": float(fire),
        }


@dataclass(frozen=True)
class Player:
    """Players differ in skill, in what excites them, and in how they draw their trace."""

    aim: float
    shots_per_second: float
    caution: float
    fear_of_crowds: float
    fear_of_closeness: float
    fear_of_dying: float
    inertia_seconds: float
    reaction_seconds: float
    trace_gain: float

    @classmethod
    def draw(cls, rng: random.Random) -> Self:
        u = rng.uniform
        fears = (u(0.2, 1.5), u(0.2, 1.5), u(0.2, 1.5))
        return cls(u(0.25, 0.7), u(1.5, 4), u(0.2, 1), *fears, u(0.8, 3), u(0.5, 1.5), u(5, 200))

    def play(self, rng: random.Random, seconds: float, rate: float) -> Iterator[dict[str, float]]:
        game, bot = Arena(rng), Bot(self, rng, rate)
        for frame in range(round(seconds * rate)):
            values = bot.play(game)
            yield {"time": frame / rate, **values, "arousal": bot.trace}


class Bot:
    """A Bot puts a simulated player at the controls, for `rate` frames a second."""

    def __init__(self, player: Player, rng: random.Random, rate: float) -> None:
        self._player, self._rng, self._step = player, rng, 1 / rate
        self._speed = self._arousal = self._mood = 0.0
        self._felt = deque([0.0], maxlen=1 + round(player.reaction_seconds * rate))

    @property
    def trace(self) -> float:
        """Return the value that this player would draw now."""
        return self._felt[0] * self._player.trace_gain

    def play(self, game: Arena) -> dict[str, float]:
        """Play one frame, and return its telemetry."""
        player, rng, step, closeness = self._player, self._rng, self._step, game.closeness
        wanted = 5 * player.caution * closeness + rng.uniform(0, 1)
        self._speed += (wanted - self._speed) * min(1, 3 * step)
        fire = closeness > 0.2 and rng.random() < player.shots_per_second * step
        values = game.step(step, self._speed, fire, player.aim)

        threat = (
            player.fear_of_crowds * math.tanh(len(game.enemies) / 4)
            + player.fear_of_closeness * closeness**2
            + player.fear_of_dying * (1 - game.health / 100)
        )
        drift = rng.gauss(0, 0.09 * math.sqrt(step))  # nothing logs this
        self._mood += -self._mood * step / 15 + drift
        pull = min(1, step / player.inertia_seconds)
        self._arousal += (threat + self._mood - self._arousal) * pull
        self._felt.append(self._arousal)
        return values


def write_playtest(path: Path, players: int = 30, seconds: float = 90, rate: float = 20) -> Path:
    """Write the log of a simulated play-test. The same arguments give the same file."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        for index in range(players):
            rng = random.Random(index)
            frames = list(Player.draw(rng).play(rng, seconds, rate))
            if not index:
                writer.writerow(["player", "session", *frames[0]])
            name = f"{PLAYER_PREFIX}{index + 1:02}"
            writer.writerows([name, 1, *(f"{v:.6g}" for v in row.values())] for row in frames)
    return path
