"""A small simulated game and simulated players, for the demo and the tests. No row is real."""

from __future__ import annotations

import csv
import math
import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

PLAYER_PREFIX = "simulated-"  # marks every result that comes from these players
_SIGHT = 40.0  # metres


@dataclass
class Arena:
    """Waves of enemies close in on a player, who shoots the nearest and backs away."""

    rng: random.Random
    enemies: list[float] = field(default_factory=list)  # their distances, nearest first
    health: float = 100.0
    ammo: int = 12
    reloading: float = 0.0  # seconds left
    next_wave: float = 3.0  # seconds left

    def step(self, seconds: float, speed: float, fire: bool, aim: float) -> dict[str, float]:
        """Advance one frame, and return its telemetry."""
        self.next_wave -= seconds
        if self.next_wave <= 0:
            self.enemies += [self.rng.uniform(25, _SIGHT) for _ in range(self.rng.randint(1, 7))]
            self.next_wave = self.rng.uniform(6, 18)
        self.enemies = sorted(max(1.0, d - (7 - speed) * seconds) for d in self.enemies)

        self.reloading = max(0.0, self.reloading - seconds)
        fired = fire and not self.reloading
        if fired:
            self.ammo -= 1
            if self.enemies and self.rng.random() < aim * (1.1 - self.enemies[0] / _SIGHT):
                self.enemies.pop(0)
            if not self.ammo:
                self.ammo, self.reloading = 12, 1.5

        damage = 7.0 * sum(distance < 3 for distance in self.enemies)
        self.health = min(100.0, self.health + ((0 if self.enemies else 6) - damage) * seconds)
        if self.health <= 0:
            self.health, self.enemies = 100.0, []
        return {
            "speed": speed,
            "health": self.health,
            "enemies": len(self.enemies),
            "nearest_enemy": self.enemies[0] if self.enemies else _SIGHT,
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
    def draw(cls, rng: random.Random) -> Player:
        u = rng.uniform
        fears = (u(0.2, 1.5), u(0.2, 1.5), u(0.2, 1.5))
        return cls(u(0.25, 0.7), u(1.5, 4), u(0.2, 1), *fears, u(0.8, 3), u(0.5, 1.5), u(5, 200))

    def play(self, rng: random.Random, seconds: float, rate: float) -> Iterator[dict[str, float]]:
        game, step = Arena(rng), 1 / rate
        speed = arousal = mood = 0.0
        felt = deque([0.0], maxlen=1 + round(self.reaction_seconds * rate))
        for frame in range(round(seconds * rate)):
            closeness = 1 - game.enemies[0] / _SIGHT if game.enemies else 0.0
            speed += (5 * self.caution * closeness + rng.uniform(0, 1) - speed) * min(1, 3 * step)
            fire = closeness > 0.2 and rng.random() < self.shots_per_second * step
            values = game.step(step, speed, fire, self.aim)

            threat = (
                self.fear_of_crowds * math.tanh(len(game.enemies) / 4)
                + self.fear_of_closeness * closeness**2
                + self.fear_of_dying * (1 - game.health / 100)
            )
            mood += -mood * step / 15 + rng.gauss(0, 0.09 * math.sqrt(step))  # nothing logs this
            arousal += (threat + mood - arousal) * min(1, step / self.inertia_seconds)
            felt.append(arousal)
            yield {"time": frame / rate, **values, "arousal": felt[0] * self.trace_gain}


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
