"""This plan turns the grid of a sparsity study into tasks, and their results into rows."""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np

from ....edge import Dense
from ....train.data.dataset import TraceData
from ....train.data.scaling import input_scaling
from ....train.pruning.options import Variance
from ....train.pruning.user_scores import REGISTERED, UserScore
from ....train.traces.baselines import BASELINES
from ...measure import host
from ..running import Rows, Sweep
from ..tasks import Result, Task, key
from . import work
from .work import SCRATCH, Split, Variant

_SCRATCH_FROM = 0.8  # below this, a network from scratch would be the dense one over again
_REPAIRED = ("np-vr", "bp-vr")
_COSTS = ("backend", "precision", "bytes", "latency_p50_us", "latency_p99_us", "peak_rss_kb")

Widths = tuple[int, ...]  # of the hidden layers


@dataclass(frozen=True, eq=False)
class SweepData:
    """SweepData is one data set, or one game of it."""

    name: str
    split: Split
    identity: str  # changes with its rows, and with every setting that shapes its windows
    example: TraceData  # any one split


@dataclass(frozen=True)
class Grid:
    recipe: tuple[str, ...]
    hidden: tuple[Widths, ...]
    pruner: tuple[str, ...]
    sparsity: tuple[float, ...]
    variance_weight: tuple[float, ...]
    score_form: tuple[str, ...]
    seeds: range
    bench: bool = False

    def prunings(self) -> Iterator[tuple[str, Variance | None, float]]:
        """Yield each pruner's levels together, so that its scores are worked out once."""
        variances = [Variance(*pair) for pair in product(self.variance_weight, self.score_form)]
        for pruner in self.pruner:
            varied = pruner.endswith("-vr") and pruner not in REGISTERED
            levels = (0.0,) if pruner == "none" else self.sparsity
            yield from product([pruner], variances if varied else [None], levels)
        for level in self.sparsity:
            if level and level >= min(_SCRATCH_FROM, max(self.sparsity)):
                yield SCRATCH, None, level


@dataclass(frozen=True)
class _Cell:
    row: dict[str, Any]
    accuracy: str  # the keys of its results
    costs: str | None = None


def _score_fingerprint(user: UserScore, data: TraceData) -> str:
    """Hash a user's score by its source, and by its answer for a made-up network.

    The answer changes with what the source doesn't show, such as a constant or a helper.
    """
    inputs, rng, digest = input_scaling(data), np.random.default_rng(0), hashlib.sha256()
    layers = [
        Dense(rng.normal(size=(b, a)), rng.normal(size=b), "relu" if b > 1 else "linear")
        for a, b in pairwise([inputs.outputs, 8, 4, 1])
    ]
    with contextlib.suppress(OSError, TypeError):  # typed at a prompt, or not a function
        digest.update(inspect.getsource(user.score).encode())
    with contextlib.suppress(Exception):  # its cells will fail, and say why
        for scores in user.score(inputs.with_dense(layers), data.validation):
            digest.update(np.asarray(scores, np.float32).tobytes())
    return f"{user.removes} {digest.hexdigest()}"


class SparsityPlan:
    def __init__(self, sources: Sequence[SweepData], grid: Grid) -> None:
        self._grid, self._machine = grid, host.board().model
        self._tasks: list[Task] = []
        self._cells: list[_Cell] = []
        for source in sources:
            users = {name: REGISTERED[name] for name in grid.pruner if name in REGISTERED}
            identities = {
                name: _score_fingerprint(user, source.example) for name, user in users.items()
            }
            for seed in grid.seeds:
                self._add_baselines(source, seed)
                for recipe, hidden in product(grid.recipe, grid.hidden):
                    self._add_network(source, seed, recipe, hidden, identities)

    def tasks(self) -> list[Task]:
        return self._tasks

    def _add_baselines(self, source: SweepData, seed: int) -> None:
        pieces = {key(source.identity, seed, name): name for name in BASELINES}
        prepare = functools.partial(work.baselines, source.split, seed)
        self._tasks.append(Task(f"{source.name}, seed {seed}: baselines", prepare, pieces))
        for name, baseline in pieces.items():
            self._cells.append(_Cell(_row(source, seed, baseline=baseline), name))

    def _add_network(
        self, source: SweepData, seed: int, recipe: str, hidden: Widths, users: dict[str, str]
    ) -> None:
        dense, layers = key(source.identity, seed, recipe, hidden), ",".join(map(str, hidden))
        framing = source.example.framing
        widths = [framing.window_ticks * len(framing.features), *hidden]
        size = sum(a * b for a, b in pairwise(widths)) / 1e6  # costs are about a core's seconds

        def add(doing: str, prepare: Any, pieces: dict[str, Any], cost: float, **how: Any) -> None:
            title = f"{source.name}, seed {seed}: {doing} {layers}"
            prepare = functools.partial(prepare, source.split, seed, recipe)
            self._tasks.append(Task(title, prepare, pieces, cost=cost, **how))

        pruned: dict[str, Variant] = {}
        scratch: dict[str, Variant] = {}
        timed: dict[str, tuple[Variant, bool]] = {}
        for pruner, variance, level in self._grid.prunings():
            setting = variance and (variance.weight, variance.form)
            name = key(dense, *((users.get(pruner, pruner), setting, level) if level else ()))
            method = REGISTERED.get(pruner, pruner)
            variant = Variant(method, variance, level) if level else Variant()
            (scratch if pruner == SCRATCH else pruned)[name] = variant
            costs = None
            if self._grid.bench:
                every_artifact = seed == self._grid.seeds[0]
                timed[costs := key(name, self._machine, every_artifact)] = variant, every_artifact
            which = {"baseline": pruner} if pruner == SCRATCH else {"pruner": pruner}
            row = _row(source, seed, recipe=recipe, hidden=layers, **which, sparsity=level)
            if pruner != SCRATCH:
                row["variance_weight"], row["score_form"] = setting or (None, None)
            self._cells.append(_Cell(row, name, costs))

        repaired = np.mean([variant.pruner in _REPAIRED for variant in pruned.values()])
        add("training", work.training, {dense: hidden}, 2 + 18 * size)
        each = 0.05 + 0.3 * size + float(repaired) * (0.6 + 2 * size)
        add("pruning", work.accuracy, pruned, each, needs=(dense,))
        add("a small network beside", work.accuracy, scratch, 2 + 3 * size, needs=(dense,))
        add("timing", work.costs, timed, 5, needs=(dense,), alone=True)

    def tables(self, found: Mapping[str, Result]) -> dict[str, Rows]:
        tables: dict[str, Rows] = {"results": [], "baselines": [], "players": []}
        for cell in (cell for cell in self._cells if cell.accuracy in found):
            result, timed = found[cell.accuracy], found.get(cell.costs or "", Result())
            figures, artifacts = dict(result.figures), timed.figures.get("artifacts", [])
            by_player = figures.pop("by_player", {})
            row = {**cell.row, "ccc": None, **figures}
            row |= {name: first[name] for first in artifacts[:1] for name in _COSTS}
            row["error"] = result.error or timed.error
            tables["baselines" if "baseline" in row else "results"].append(row)
            tables["players"] += [{**cell.row, "player": p, "ccc": c} for p, c in by_player.items()]
            for artifact in artifacts:
                measured = {name: artifact[name] for name in (*_COSTS, "ccc")}
                listed = {**cell.row, **measured, "machine": artifact["board"]["model"]}
                tables.setdefault("artifacts", []).append(listed)
        _add_baseline_columns(tables["results"], tables["baselines"])
        return tables

    def report(self, sweep: Sweep) -> Mapping[str, bytes]:
        from .report import report

        return report(sweep)


def _row(source: SweepData, seed: int, **model: Any) -> dict[str, Any]:
    simulated = source.example.manifest.simulated
    return {"dataset": source.name, "simulated": simulated, **model, "seed": seed}


def _add_baseline_columns(results: Rows, baselines: Rows) -> None:
    """Give each row the CCC of each baseline on its split."""
    size = ("recipe", "hidden", "sparsity")
    scores = {
        (row["dataset"], row["seed"], row["baseline"], *map(row.get, size)): row["ccc"]
        for row in baselines
    }
    for row in results:
        for name in (*BASELINES, SCRATCH):
            same = [row[column] if name == SCRATCH else None for column in size]
            row[f"{name}_ccc"] = scores.get((row["dataset"], row["seed"], name, *same))
