"""A Panel arranges the rows of one data set, recipe and network for drawing and comparing."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from ..page import Mean
from ..running import Rows, Sweep

Series = dict[str, dict[float, Rows]]  # pruner or baseline -> sparsity -> a row for each seed


@dataclass(frozen=True)
class Panel:
    title: str
    simulated: bool
    pruners: Series
    baselines: Series  # only "scratch" has levels other than 0
    players: Series  # both, with a row for each seed and test player
    artifacts: Series

    @property
    def levels(self) -> list[float]:
        return sorted({level for by_level in self.pruners.values() for level in by_level})

    def pairs(self, level: float) -> Iterator[tuple[str, str]]:
        """Pair up every two pruners that have this level, with the later one first."""
        names = [name for name in self.pruners if level in self.pruners[name]]
        return ((later, earlier) for earlier, later in combinations(names, 2))

    def difference(self, a: str, b: str, level: float, figure: str = "ccc") -> Mean | None:
        """Return the mean of pruner `a` less pruner `b`, paired by seed."""
        theirs = {row["seed"]: row[figure] for row in self.pruners[b].get(level, [])}
        rows = [row for row in self.pruners[a].get(level, []) if row["seed"] in theirs]
        return Mean.of([row[figure] - theirs[row["seed"]] for row in rows]) if rows else None


def mean(rows: Rows, figure: str) -> Mean:
    """Average a figure over seeds. With one seed, the CCC's interval is the one over players."""
    if figure == "ccc" and len(rows) == 1 and rows[0].get("ccc_low") is not None:
        return Mean(rows[0]["ccc"], (rows[0]["ccc_high"] - rows[0]["ccc_low"]) / 2)
    return Mean.of([row[figure] for row in rows])


def model_name(row: dict[str, Any], varied: list[str]) -> str:
    settings = [row[column] for column in varied if row.get(column) is not None]
    shown = [f"λ={value:g}" if isinstance(value, float) else value for value in settings]
    return " ".join([row.get("pruner") or row["baseline"], *shown])


def panels(sweep: Sweep) -> Iterator[Panel]:
    which = ("dataset", "recipe", "hidden")
    scored = [row for row in sweep.rows if row["ccc"] is not None]
    settings = ("variance_weight", "score_form")
    varied = [name for name in settings if len({row[name] for row in scored} - {None}) > 1]
    for own in dict.fromkeys(tuple(row[column] for column in which) for row in scored):
        series: dict[str, Series] = {name: {} for name in ("artifacts", *sweep.tables)}
        for name, rows in sweep.tables.items():
            found: Series = defaultdict(lambda: defaultdict(list))
            for row in rows:
                if row["ccc"] is not None and own == tuple(map(row.get, which, own)):
                    found[model_name(row, varied)][row.get("sparsity", 0.0)].append(row)
            series[name] = {model: dict(sorted(levels.items())) for model, levels in found.items()}
        simulated = any(row["simulated"] for row in scored if row["dataset"] == own[0])
        title = "{}, {} recipe, hidden {}".format(*own)
        tables = (series[name] for name in ("results", "baselines", "players", "artifacts"))
        yield Panel(title, simulated, *tables)
