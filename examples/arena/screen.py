"""Draws the arena from above, with the player in the middle."""

import math
from collections import deque
from collections.abc import Mapping

import pygame
from director import COMFORT, Director

from affectedge.train.simulation import MAGAZINE, SIGHT, Arena

SIZE = (960, 540)
CENTRE = pygame.Vector2(SIZE) / 2
PIXELS_PER_METRE = 5.8
HISTORY_SECONDS, HISTORY_STEP = 45, 0.25
GROUND, LINES, PANEL = "#14171f", "#232938", "#1d222e"
TEXT, DIM, HERO, ENEMY, AMBER = "#e8eaf0", "#8f98ad", "#5cc8ff", "#ff5c6c", "#ffb454"


def place(distance: float, bearing: float) -> pygame.Vector2:
    return CENTRE + pygame.Vector2(16 + distance * PIXELS_PER_METRE, 0).rotate_rad(bearing)


class Screen:
    def __init__(self, simulated: bool, simulated_model: bool) -> None:
        pygame.display.init()
        pygame.font.init()
        pygame.display.set_caption("affectedge arena")
        self.surface = pygame.display.set_mode(SIZE)
        self._font, self._large = pygame.Font(None, 22), pygame.Font(None, 44)
        self._simulated, self._simulated_model = simulated, simulated_model
        self._history = deque[float](maxlen=round(HISTORY_SECONDS / HISTORY_STEP))
        self._clock = self._flash = self._travelled = self._facing = 0.0
        self._hurt = False

    def follow(self, values: Mapping[str, float], director: Director, seconds: float) -> None:
        """Advance the animations, whether or not this frame is drawn."""
        self._flash = 0.1 if values["firing"] and not values["reloading"] else self._flash - seconds
        self._travelled += values["speed"] * seconds
        self._hurt = values["damage_rate"] > 0
        self._clock += seconds
        if self._clock >= HISTORY_STEP and director.arousal is not None:
            self._clock = 0.0
            self._history.append(min(max(director.arousal, 0), 1))

    def draw_game(self, game: Arena) -> None:
        surface = self.surface
        surface.fill("#2a161d" if self._hurt else GROUND)
        for x in range(0, SIZE[0], 60):
            pygame.draw.line(surface, LINES, (x, 0), (x, SIZE[1]))
        for y in range(-round(self._travelled * PIXELS_PER_METRE * 2) % 60, SIZE[1], 60):
            pygame.draw.line(surface, LINES, (0, y), (SIZE[0], y))
        pygame.draw.aacircle(surface, "#333b50", CENTRE, CENTRE.distance_to(place(SIGHT, 0)), 1)

        for distance, bearing in zip(game.enemies, game.bearings, strict=True):
            corners = [(-10, 0), (9, 9), (4, 0), (9, -9)]
            points = [
                place(distance, bearing) + pygame.Vector2(c).rotate_rad(bearing) for c in corners
            ]
            pygame.draw.polygon(surface, ENEMY, points)
            pygame.draw.aalines(surface, ENEMY, True, points)
        if self._flash > 0:
            reach = game.enemies[0] if game.enemies else SIGHT
            pygame.draw.line(surface, AMBER, CENTRE, place(reach, self._facing), 2)
        if game.enemies:
            self._facing = game.bearings[0] % math.tau
        pygame.draw.line(surface, TEXT, CENTRE, place(0.8, self._facing), 5)
        pygame.draw.aacircle(surface, HERO, CENTRE, 12)

        self._bar("Health", game.health / 100, 20, HERO)
        self._bar(
            "Reloading" if game.reloading else "Ammo",
            game.ammo / MAGAZINE * (not game.reloading),
            66,
            TEXT,
        )
        self._write(f"{game.kills} down, died {game.deaths} times", (20, 114), DIM)
        keys = (
            ["A simulated player"]
            if self._simulated
            else ["Space: shoot", "S: back away", "Esc: quit"]
        )
        for line, text in enumerate(reversed(keys)):
            self._write(text, (20, SIZE[1] - 32 - 22 * line), DIM)

    def draw_meter(self, director: Director) -> None:
        panel = pygame.Rect(SIZE[0] - 222, 14, 208, 232 if self._simulated_model else 196)
        plot = pygame.Rect(panel.x + 12, panel.y + 52, panel.width - 24, 100)
        pygame.draw.rect(self.surface, PANEL, panel, border_radius=8)
        self._write("Arousal", (plot.x, panel.y + 22), TEXT)
        reading = "..." if director.arousal is None else f"{director.arousal:.2f}"
        self.surface.blit(self._large.render(reading, True, AMBER), (plot.right - 62, panel.y + 12))

        def height(arousal: float) -> float:
            return plot.bottom - arousal * plot.height

        self.surface.fill(GROUND, plot)
        band = (plot.x, height(COMFORT[1]), plot.width, height(COMFORT[0]) - height(COMFORT[1]))
        self.surface.fill("#24383a", band)
        step = plot.width * HISTORY_STEP / HISTORY_SECONDS
        points = [
            (plot.right - age * step, height(a)) for age, a in enumerate(reversed(self._history))
        ]
        if len(points) > 1:
            pygame.draw.lines(self.surface, AMBER, False, points, 2)
        self._write(f"Difficulty x{director.difficulty:.2f}", (plot.x, plot.bottom + 14), TEXT)
        if self._simulated_model:
            self._write("Model trained on\nsimulated players", (plot.x, plot.bottom + 38), DIM)

    def _bar(self, title: str, share: float, top: int, colour: str) -> None:
        self._write(title, (20, top), TEXT)
        pygame.draw.rect(self.surface, LINES, (20, top + 20, 170, 10), border_radius=5)
        pygame.draw.rect(self.surface, colour, (20, top + 20, 170 * share, 10), border_radius=5)

    def _write(self, text: str, at: tuple[float, float], colour: str) -> None:
        self.surface.blit(self._font.render(text, True, colour), at)
