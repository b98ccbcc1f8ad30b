"""These functions draw the ROC and calibration plots of a study of states, as SVG text."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .plots import COLOURS, svg
from .results import Results
from .state_tables import MODEL_NAMES

_COLOURS = {**COLOURS, "winner": "#222222", "logistic": COLOURS["ridge"]}


def _panels(figure: Figure, states: list[str], x: str, y: str) -> Iterator[tuple[str, Any]]:
    columns = min(3, len(states))
    rows = -(-len(states) // columns)
    figure.set_size_inches(9, 0.4 + 2.9 * rows)
    for place, state in enumerate(states):
        axes = figure.add_subplot(rows, columns, place + 1, box_aspect=1 if columns < 3 else None)
        axes.axline((0, 0), slope=1, color="#cccccc", linewidth=0.8)
        axes.set_title(state[:30], loc="left")
        axes.set(xlabel=x, ylabel="" if place % columns else y)
        yield state, axes


def _legend(figure: Figure) -> str:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return svg(figure)


def roc(results: Results, shipped: str) -> str:
    figure, states = Figure(layout="constrained"), list(results.detection[shipped])
    for state, axes in _panels(figure, states, "false positive rate", "true positive rate"):
        for name in ("clock", "logistic", "winner", shipped):
            true = results.detection[name][state].roc
            look = {"color": _COLOURS[name], "label": MODEL_NAMES[name], "linewidth": 1.2}
            axes.plot([0, *np.linspace(0, 1, len(true))], [0, *true], **look)
    return _legend(figure)


def calibration(results: Results, shipped: str) -> str:
    figure, states = Figure(layout="constrained"), list(results.detection[shipped])
    for state, axes in _panels(figure, states, "predicted probability", "observed rate"):
        bins = {n: np.array(results.detection[n][state].calibration) for n in ("winner", shipped)}
        for name, points in bins.items():
            look = {"color": _COLOURS[name], "label": MODEL_NAMES[name], "linewidth": 1.2}
            axes.plot(*points.T, "o-", markersize=3, clip_on=False, **look)
        top = min(1, 1.1 * max(points.max() for points in bins.values()))
        axes.set(xlim=(0, top), ylim=(0, top))
    return _legend(figure)
