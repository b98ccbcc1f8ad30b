"""Measures the figures in docs/results.md, on again-solid. Exits 1 if one misses its target."""

import argparse
import sys

from ..measure.host import board
from . import (
    accuracy,
    arm,
    avx2,
    game,
    kernels,
    pixels,
    privileged,
    protocol,
    reading,
    routes,
    speed,
    startup,
    states,
    variance,
)
from .common import show

PARTS = {
    "accuracy": accuracy.default_build,
    "paper": accuracy.paper_recipe,
    "deep": routes.deep,
    "protocol": protocol.paper_protocol,
    "variance": variance.ablation,
    "build": startup.whole_build,
    "default": speed.default_build,
    "sparse": speed.sparse,
    "dense": speed.dense,
    "formats": speed.never_worse,
    "routes": routes.compare,
    "kernels": kernels.limits,
    "arm": arm.instructions,
    "gate": arm.gate,
    "fusion": states.fusion,
    "balancing": states.balancing,
    "selection": states.forward_selection,
    "states-build": states.whole_build,
    "game": game.in_the_game,
    "reading": reading.scale,
    "opponents": privileged.opponents,
    "skin": privileged.skin,
    "pixels": pixels.experiment,
    "pixel-default": pixels.default_student,
    "pixel-speed": pixels.speed,
    "pixel-memory": pixels.memory,
}


def main() -> int:
    parser = argparse.ArgumentParser(f"python -m {__package__}", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} [all]")
    parser.add_argument("--avx2", action="store_true", help="hide newer instructions from all")
    args = parser.parse_args()
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()!r}")
    if args.avx2:
        avx2.hide_newer_instructions()
    print(board().model + (", held to AVX2" if args.avx2 else ""), end="\n\n")
    figures = [figure for name in args.parts or PARTS for figure in PARTS[name]()]
    rows = [[f.name, f.measured, f.target, "met" if f.met else "MISSED"] for f in figures]
    show(["figure", "measured", "target", ""], rows)
    return int(not all(figure.met for figure in figures))


sys.exit(main())
