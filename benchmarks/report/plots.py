"""These functions draw the report's figures, and return them as SVG text."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ...edge import Floats, Samples
from .results import Results
from .tables import MODEL_NAMES

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = {"pruned": "#0072b2", "dense": "#56b4e9", "ridge": "#e69f00", "clock": "#999999"}
_NAMED_PLAYERS = 40  # beyond this, names don't fit under the axis
_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "affectedge",
    "text.parse_math": False,  # a player's name may hold a dollar sign
    "text.usetex": False,
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        yield


def svg(figure: Figure) -> str:
    text = io.StringIO()
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(text, format="svg", metadata=metadata)
    return "<svg" + text.getvalue().partition("<svg")[2]


def _short(name: str) -> str:
    return name if len(name) <= 14 else name[:6] + "…" + name[-6:]


def traces(test: Samples, predicted: Floats, by_player: list[float], output: str) -> str:
    """Plot one session each of up to six players, evenly spaced from the best fit to the worst."""
    ranked = np.argsort(by_player)[::-1]
    shown = ranked[np.linspace(0, len(ranked) - 1, min(6, len(ranked))).round().astype(int)]
    columns = min(2, len(shown))
    rows, ends = -(-len(shown) // columns), (test.labels.min(), test.labels.max())
    figure = Figure((9, 0.6 + 1.9 * rows), layout="constrained")
    for place, player in enumerate(shown):
        axes = figure.add_subplot(rows, columns, place + 1)
        session = np.flatnonzero(test.sessions == test.sessions[test.players == player][0])
        session = session[:: 1 + len(session) // 2000]
        seconds = test.seconds[session]
        labels = test.labels[session].reshape(len(session), -1)[:, 0]
        lines = axes.plot(seconds, labels, color="#222222", linewidth=1.2)
        lines += axes.plot(seconds, predicted[session], color=COLOURS["pruned"], linewidth=1.2)
        axes.set_title(f"{_short(test.names[player])}: CCC {by_player[player]:.2f}", loc="left")
        axes.set_ylabel(output if place % columns == 0 else "")
        axes.set_xlabel("seconds" if place >= len(shown) - columns else "")
        axes.update_datalim([(seconds[0], end) for end in ends])
    figure.legend(lines, ["labelled", "predicted"], loc="outside upper right", ncols=2)
    return svg(figure)


def players(results: Results, shipped: str) -> str:
    order = np.argsort(results.accuracy[shipped].by_player)[::-1]
    figure = Figure((9, 3.6), layout="constrained")
    axes, places = figure.add_subplot(), np.arange(len(order))
    for name, marker in zip(MODEL_NAMES, " _Dx", strict=True):
        if name in results.accuracy:
            scores = np.array(results.accuracy[name].by_player)[order]
            look: Any = {"color": COLOURS[name], "label": MODEL_NAMES[name]}
            if name == shipped:
                axes.bar(places, scores, 0.6, **look)
            else:
                axes.plot(places, scores, marker, markersize=12 if marker == "_" else 4, **look)
    axes.axhline(0, color="#222222", linewidth=0.6)
    axes.set_ylabel("CCC")
    if len(order) <= _NAMED_PLAYERS:
        names = [_short(results.players["test"][player]) for player in order]
        axes.set_xticks(places, names, rotation=50, ha="right", fontsize=7)
    figure.legend(loc="outside upper right", ncols=4)
    return svg(figure)


def costs(results: Results) -> str:
    figure = Figure((9, 2.5), layout="constrained")
    size, time = figure.subplots(1, 2, sharey=True)
    places = np.arange(len(results.float32_rows))
    series = ("pruned", results.float32_rows, -0.2), ("dense", results.dense_rows, 0.2)
    for name, rows, shift in series:
        kilobytes = [(row.bytes or 0) / 1000 for row in rows]
        for axes, values in ((size, kilobytes), (time, [row.latency_p50_us for row in rows])):
            label = MODEL_NAMES[name] if axes is size else None
            bars = axes.barh(places + shift, values, 0.38, color=COLOURS[name], label=label)
            axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
            axes.margins(x=0.12)
    size.set_yticks(places, [row.backend for row in results.float32_rows])
    size.invert_yaxis()
    size.set_xlabel("file size, kB")
    time.set_xlabel("median call from Python, µs")
    figure.legend(loc="outside upper right", ncols=2)
    return svg(figure)
