"""This ablation asks whether the variance term helps, for each lambda and form of the score."""

import tempfile
from collections.abc import Iterator

from ...train import defaults
from ..sweep.running import Sweep
from ..sweep.sparsity.panel import panels
from .common import DATA_SET, SEEDS, Figure, show
from .startup import metered

_SETTINGS = ("--variance-weight", "-1,-0.3,0,1,4", "--score-form", "squares,absolute")
_CASES = (  # pruner, recipe, hidden, sparsity
    ("cp-vr", "paper", defaults.HIDDEN, 0.8),
    ("cp-vr", "paper", defaults.DEEP, 0.8),
    ("cp-vr", "default", defaults.HIDDEN, 0.8),
    ("np-vr", "paper", defaults.HIDDEN, 0.99),
    ("np-vr", "default", defaults.HIDDEN, 0.99),
)
_FIGURES = ("validation_ccc", "validation_worst_tenth_ccc", "ccc", "worst_tenth_ccc")


def ablation() -> Iterator[Figure]:
    """Print the differences from λ=0. There is no target: the result stands either way."""
    with tempfile.TemporaryDirectory() as folder:
        for pruner, recipe, hidden, level in _CASES:
            widths = ",".join(map(str, hidden))
            model = ("--pruner", pruner, "--recipe", recipe, "--hidden", widths)
            grid = ("--sparsity", str(level), "--seeds", str(len(SEEDS)), *_SETTINGS)
            metered("-m", "affectedge", "sweep", DATA_SET, *model, *grid, "--out", folder)
            (panel,) = panels(Sweep.open(folder))
            plain = f"{pruner} λ=0 squares"
            rows = [
                [name, *(f"{panel.difference(name, plain, level, f):+.4f}" for f in _FIGURES)]
                for name in panel.pruners
                if name != plain
            ]
            show([f"{panel.title}, {level:.0%}: less λ=0 squares", *_FIGURES], rows)
    yield from ()
