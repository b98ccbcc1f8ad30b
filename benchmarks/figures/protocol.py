"""This part times the paper's protocol against a plain torch script that does the same."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..sweep.running import Sweep
from ..sweep.sparsity.report import summary
from . import plain_torch
from .common import DATA_SET, SEEDS, Figure, at_least, show
from .startup import metered


def paper_protocol() -> Iterator[Figure]:
    """Time each as a whole process, on every core."""
    with tempfile.TemporaryDirectory() as scratch:
        out, seeds = str(Path(scratch) / "sweep"), str(len(SEEDS))
        command = ("sweep", DATA_SET, "--protocol", "paper", "--seeds", seeds, "--out", out)
        ours, _ = metered("-m", "affectedge", *command)
        print(*summary(Sweep.open(out)), "", sep="\n\n")
    theirs, _ = metered("-m", plain_torch.__name__, seeds)
    show(["", "seconds"], [["sweep", f"{ours:.0f}"], ["plain torch", f"{theirs:.0f}"]])
    yield at_least("--protocol paper against a plain torch script", theirs / ours, 2)
