"""These functions draw the figures of a sparsity study."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....train.traces.scoring import TITLES
from ..page import Mean
from .panel import Panel, mean
from .work import SCRATCH

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers differ as well.
_COLOURS = ("#e69f00", "#cc79a7", "#56b4e9", "#d55e00", "#009e73", "#0072b2", "#b3a800")
_MARKERS = "osD^vPX*"
_DASHES = {"clock": ":", "ridge": "--", "boosting": "-."}
_SCRATCH_STYLE = {"color": "#222222", "marker": "x", "linestyle": "none"}


def percent(level: float) -> str:
    return f"{100 * level:.4g}%"


def _styles(panel: Panel) -> dict[str, Any]:
    styles = zip(panel.pruners, cycle(_COLOURS), cycle(_MARKERS))
    found = {name: {"color": colour, "marker": marker} for name, colour, marker in styles}
    return found | {SCRATCH: _SCRATCH_STYLE}


def _figure(columns: int, height: float = 3.6, **shared: Any) -> tuple[Figure, Any]:
    figure = Figure((9, height), layout="constrained")
    return figure, figure.subplots(1, columns, squeeze=False, **shared)[0]


def _with_legend(figure: Figure) -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=min(5, len(labels)))
    return figure


def _log_scale(sparsity: Any) -> Any:
    return -np.log1p(-np.minimum(sparsity, 1 - 1e-9))


def _sparsity_axis(axes: Axes, levels: list[float]) -> None:
    if levels[-1] > 0.9:  # each step to the right is then the same factor fewer weights
        axes.set_xscale("function", functions=(_log_scale, lambda x: -np.expm1(-x)))
        axes.set_xlim(min(levels[0], 0.9) - 0.1, 1 - 0.85 * (1 - levels[-1]))
    ticks = [level for level in levels if levels[-1] <= 0.9 or not 0 < level < 0.5]
    ticks = ticks[:: -1 - len(ticks) // 10]
    axes.set_xticks(ticks, [percent(level)[:-1] for level in ticks])
    axes.set_xlabel("weights removed, %")


def _curve(axes: Axes, points: dict[float, Mean], label: str, style: Any) -> None:
    y = np.array([point.value for point in points.values()])
    margins = np.array([point.margin or 0 for point in points.values()])
    axes.plot(list(points), y, label=label, markersize=4, linewidth=1.3, **style)
    if style is _SCRATCH_STYLE or len(y) == 1:
        axes.vlines(list(points), y - margins, y + margins, color=style["color"], linewidth=0.6)
    else:
        band: Any = {"color": style["color"], "alpha": 0.13, "linewidth": 0}
        axes.fill_between(list(points), y - margins, y + margins, **band)


def _baseline_lines(axes: Axes, panel: Panel, figure: str) -> None:
    for name in filter(panel.baselines.__contains__, _DASHES):
        level = mean(panel.baselines[name][0], figure).value
        axes.axhline(level, color="#666666", linestyle=_DASHES[name], linewidth=0.9, label=name)


def curves(panel: Panel) -> Figure:
    figure, both = _figure(2, 4)
    for axes, measure in zip(both, ("ccc", "worst_tenth_ccc"), strict=True):
        for name, style in _styles(panel).items():
            if levels := (panel.pruners | panel.baselines).get(name):
                _curve(axes, {s: mean(rows, measure) for s, rows in levels.items()}, name, style)
        _baseline_lines(axes, panel, measure)
        _sparsity_axis(axes, panel.levels)
        axes.set_ylabel(f"test {TITLES[measure]}")
    return _with_legend(figure)


def differences(panel: Panel, reference: str) -> Figure:
    figure, both = _figure(2)
    for axes, measure in zip(both, ("ccc", "worst_tenth_ccc"), strict=True):
        for name in (name for name in panel.pruners if name != reference):
            found = {s: panel.difference(name, reference, s, measure) for s in panel.levels}
            _curve(axes, {s: m for s, m in found.items() if m}, name, _styles(panel)[name])
        axes.axhline(0, color="#222222", linewidth=0.6)
        _sparsity_axis(axes, panel.levels)
        axes.set_ylabel(f"{TITLES[measure]}, less {reference}'s")
    return _with_legend(figure)


def spread(panel: Panel) -> Figure:
    """Plot the players' CCC at each model's sparsest level, beside dense and the baselines."""
    dense = [panel.players[name][0] for name in panel.pruners if 0 in panel.pruners[name]]
    groups = {("", "dense"): dense[0]} if dense else {}
    for name in (*panel.pruners, *panel.baselines):
        level = max(panel.players[name])
        if level or name in _DASHES:
            label = f"{name}, {percent(level)}" if level else name
            groups[name, label] = panel.players[name][level]
    figure, (axes,) = _figure(1, 1 + 0.3 * len(groups))
    for place, ((name, _), rows) in enumerate(groups.items()):
        scores = [row["ccc"] for row in rows]
        low, lower, middle, upper, high = np.quantile(scores, [0.05, 0.25, 0.5, 0.75, 0.95])
        colour = _styles(panel).get(name, {"color": "#777777"})["color"]
        axes.hlines([place] * 2, [low, lower], [high, upper], colour, linewidth=[1, 9])
        axes.plot(middle, place, "o", color="white", markeredgecolor="#222222", markersize=5)
    axes.axvline(0, color="#222222", linewidth=0.6, zorder=0)
    axes.set_yticks(range(len(groups)), [label for _, label in groups])
    axes.invert_yaxis()
    axes.set_xlabel("a test player's CCC")
    return figure


def pareto_front(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Return the (cost, score) pairs that no other beats on both."""
    best: list[tuple[float, float]] = []
    for cost, score in sorted(points, key=lambda point: (point[0], -point[1])):
        if not best or score > best[-1][1]:
            best.append((cost, score))
    return best


def fronts(panel: Panel, costs: dict[str, str]) -> Figure:
    """Plot CCC against each cost, with its Pareto front. `costs` maps columns to axis titles."""
    figure, each = _figure(len(costs), 4, sharey=True)
    for axes, (cost, title) in zip(each, costs.items(), strict=True):
        everything = []
        for name, style in _styles(panel).items():
            levels = (panel.pruners | panel.baselines).get(name, {}).values()
            known = [[row for row in rows if cost in row] for rows in levels]
            points = [
                (float(np.median([row[cost] or 1 for row in rows])), mean(rows, "ccc").value)
                for rows in filter(None, known)
            ]
            if points:
                axes.plot(*zip(*points, strict=True), label=name, linewidth=0.6, ms=5, **style)
            everything += points
        edge: Any = {"color": "#bbbbbb", "linewidth": 5, "alpha": 0.6, "zorder": 0}
        x, y = zip(*pareto_front(everything), strict=True)
        axes.step([*x, max(everything)[0]], [*y, y[-1]], where="post", label="front", **edge)
        _baseline_lines(axes, panel, "ccc")
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:,.10g}")
        axes.xaxis.set_minor_formatter("")
        low, high = axes.get_xlim()
        if high < 50 * low:  # too few powers of ten to read the scale by
            multiples = [1, 2, 5] if high > 4 * low else range(1, 10)
            ticks = np.outer(10.0 ** np.arange(-2, 9), multiples)
            axes.set_xticks(ticks[(ticks >= low) & (ticks <= high)])
        axes.set_xlabel(title)
    each[0].set_ylabel("test CCC")
    return _with_legend(figure)
