"""Play the game that `affectedge demo` simulates. It records a log and a video of each session.

Given a model, it shows the player's arousal, and adapts the difficulty to it.
"""

import argparse
import csv
import math
import os
import random
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pygame
from director import Director
from screen import Screen
from video import HEIGHT, RATE, Video

from affectedge.edge import InputError, Predictor, Recorder
from affectedge.train.simulation import PLAYER_PREFIX, Arena, Bot, Player

FRAMES_PER_SECOND = 60
LONGEST_FRAME = 0.1  # seconds; dragging the window shouldn't kill the player


class Keyboard:
    """A person at the controls. They hit less often on the move."""

    def __init__(self) -> None:
        self._speed = self._cooling = 0.0

    def play(self, game: Arena, seconds: float) -> dict[str, float]:
        keys = pygame.key.get_pressed()
        wanted = 5.0 * (keys[pygame.K_DOWN] or keys[pygame.K_s])
        self._speed += (wanted - self._speed) * min(1, 3 * seconds)
        self._cooling -= seconds
        fire = self._cooling <= 0 and (keys[pygame.K_SPACE] or pygame.mouse.get_pressed()[0])
        if fire:
            self._cooling = 0.3
        return game.step(seconds, self._speed, fire, aim=0.65 - 0.06 * self._speed)


def frames(step: float | None) -> Iterator[float]:
    """Each frame's length, until the player quits. With `step`, frames don't wait for the clock."""
    clock = pygame.time.Clock()
    while True:
        for event in pygame.event.get():
            if event.type == pygame.QUIT or getattr(event, "key", None) == pygame.K_ESCAPE:
                return
        yield step or min(clock.tick(FRAMES_PER_SECOND) / 1000, LONGEST_FRAME)


def play(args: argparse.Namespace, player: str) -> str:
    name = PLAYER_PREFIX + player if args.bot else player
    rng = random.Random(name if args.bot else None)
    game, keyboard, director = Arena(rng), Keyboard(), Director()
    bot = Bot(Player.draw(rng), rng, FRAMES_PER_SECOND) if args.bot else None
    model = Predictor.load(args.model) if args.model else None
    screen = Screen(simulated=bool(bot), simulated_model=bool(model and model.manifest.simulated))
    now, trace, difficulties = 0.0, list[tuple[float, float]](), [game.difficulty]

    with ExitStack() as stack:
        recorder = stack.enter_context(Recorder(args.out, name, events=["firing"]))
        film, video = recorder.path.with_suffix(".webm"), None
        if args.video:
            video = Video(film, not args.headless, args.video_height, args.video_rate)
            stack.enter_context(video)
        for seconds in frames(1 / FRAMES_PER_SECOND if args.headless else None):
            seconds = 1 / FRAMES_PER_SECOND if bot else seconds
            values = bot.play(game) if bot else keyboard.play(game, seconds)

            recorder.record(values, now)
            if model:
                director.update(model.push(values, now), seconds)
                game.difficulty = director.difficulty
                difficulties.append(game.difficulty)

            screen.follow(values, director, seconds)
            filming = video and video.wants(now)
            if filming or not args.headless:
                screen.draw_game(game)
                if video and filming:  # before the meter, which would sway the player's labels
                    video.add(screen.surface, now)
            if not args.headless:
                if model:
                    screen.draw_meter(director)
                pygame.display.flip()
            if bot:
                trace.append((now, bot.trace))
            if (now := now + seconds) >= args.seconds:
                break

    if args.picture:
        screen.draw_game(game)
        if model:
            screen.draw_meter(director)
        pygame.image.save(screen.surface, args.picture)
    lines = [f"Recorded {now:.0f} s of {name} in {recorder.path}."]
    if bot:
        write_labels(recorder, trace[:: FRAMES_PER_SECOND // 10])
        lines.append("The player and the labels are simulated.")
    elif video:
        lines.append(f"Label it: affectedge annotate {film}")
    if model:
        lines.append(f"Difficulty went from {min(difficulties):.2f} to {max(difficulties):.2f}.")
    return "\n".join(lines)


def write_labels(recorder: Recorder, trace: list[tuple[float, float]]) -> None:
    """A bot knows how it felt, so it writes the file that a person saves from `annotate`."""
    with recorder.path.with_suffix(".arousal.csv").open("x", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["player", "session", "time", "arousal"])
        writer.writerows([recorder.player, recorder.session, *point] for point in trace)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--player", nargs="+", default=["me"], help="who plays, in turn [me]")
    parser.add_argument("--out", type=Path, default="playtests", help="where to record [playtests]")
    parser.add_argument("--model", type=Path, help="a run or a bundle, such as demo-run")
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop after this long")
    parser.add_argument("--bot", action="store_true", help="a simulated player plays, and labels")
    parser.add_argument("--headless", action="store_true", help="no window, and no waiting")
    parser.add_argument("--no-video", dest="video", action="store_false", help="record only a log")
    parser.add_argument("--video-height", type=positive, default=HEIGHT, help=f"[{HEIGHT}]")
    parser.add_argument("--video-rate", type=positive, default=RATE, help=f"a second [{RATE}]")
    parser.add_argument("--picture", type=Path, help="save the last frame, as PNG")
    args = parser.parse_args()
    if args.headless:
        if not (args.bot and math.isfinite(args.seconds)):
            parser.error("--headless needs --bot and --seconds")
        os.environ["SDL_VIDEODRIVER"] = "dummy"
    try:
        for player in args.player:
            print(play(args, player))
    except (InputError, OSError) as error:
        parser.exit(2, f"play.py: {error}\n")


if __name__ == "__main__":
    main()
