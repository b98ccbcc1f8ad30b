"""Adapts the difficulty, to keep the player between bored and overwhelmed."""

import math
from dataclasses import dataclass

COMFORT = (0.35, 0.55)  # of arousal; inside this band nothing changes, so the game doesn't hunt
SMOOTHING_SECONDS = 2.0
GAIN = 0.12  # difficulty a second, for each unit of arousal outside the band
LIMITS = (0.75, 1.6)


@dataclass
class Director:
    arousal: float | None = None  # smoothed; None until the model has a full window
    difficulty: float = 1.0

    def update(self, arousal: float | None, seconds: float) -> None:
        """Both steps go by elapsed time, so they are the same at any frame rate."""
        if arousal is None:
            return
        if self.arousal is None:
            self.arousal = arousal
        self.arousal += (arousal - self.arousal) * -math.expm1(-seconds / SMOOTHING_SECONDS)
        outside = self.arousal - min(max(self.arousal, COMFORT[0]), COMFORT[1])
        self.difficulty = min(max(self.difficulty - GAIN * outside * seconds, LIMITS[0]), LIMITS[1])
