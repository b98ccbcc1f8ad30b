"""This package simulates a small game and its players, for the demo, the example and the tests."""

from .arena import MAGAZINE, PLAYER_PREFIX, SIGHT, Arena, Bot, Player

__all__ = ["MAGAZINE", "PLAYER_PREFIX", "SIGHT", "Arena", "Bot", "Player"]
