"""These functions make the tables and the figure of `sweep --protocol privileged`."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from ...report import plots
from ...text import TextTable, as_text
from .. import page
from ..running import Rows, Sweep
from .summary import FUSION, MAJORITY, NO_TEACHER, PIXEL_ONLY, STUDENT, TEACHER

_COLOURS = {
    MAJORITY: "#999999",
    NO_TEACHER: "#56b4e9",
    PIXEL_ONLY: "#56b4e9",
    STUDENT: "#0072b2",
    FUSION: "#009e73",
    TEACHER: "#e69f00",
}


def _rows_of(sweep: Sweep, table: str, dataset: str) -> Rows:
    return [row for row in sweep.tables[table] if row["dataset"] == dataset]


def _by_window(rows: Rows, name: str, value: str, title: str, sign: str = "") -> TextTable:
    """Tabulate percentage points, with a row for each `name` and a column for each window."""
    windows = list(dict.fromkeys(row["window"] for row in rows))
    cells = {
        (row[name], row["window"]): "{:{s}.1f} ({:{s}.1f} to {:{s}.1f})".format(
            *(100 * row[column] for column in (value, "low", "high")), s=sign
        )
        for row in rows
    }
    return [[title, *(f"{window:g} s" for window in windows)]] + [
        [model, *(cells.get((model, window), "-") for window in windows)]
        for model in dict.fromkeys(row[name] for row in rows)
    ]


def accuracies(sweep: Sweep, dataset: str) -> TextTable:
    return _by_window(_rows_of(sweep, "summary", dataset), "model", "accuracy", "accuracy, %")


def differences(sweep: Sweep, dataset: str) -> TextTable:
    rows = _rows_of(sweep, "differences", dataset)
    return _by_window(rows, "student_minus", "difference", "student minus", "+")


def _datasets(sweep: Sweep) -> list[str]:
    return list(dict.fromkeys(row["dataset"] for row in sweep.tables["summary"]))


def summary(sweep: Sweep) -> list[str]:
    return [
        f"{dataset}\n{as_text(table(sweep, dataset))}"
        for dataset in _datasets(sweep)
        for table in (accuracies, differences)
    ]


def _bars(rows: Rows) -> Figure:
    figure = Figure((9, 3.8), layout="constrained")
    axes, windows = figure.add_subplot(), list(dict.fromkeys(row["window"] for row in rows))
    models = [model for model in _COLOURS if any(row["model"] == model for row in rows)]
    for index, model in enumerate(models):
        own = [row for row in rows if row["model"] == model]
        mean, low, high = 100 * np.array([[r[n] for r in own] for n in ("accuracy", "low", "high")])
        places = [windows.index(row["window"]) + (index - 2) * 0.17 for row in own]
        errors = np.maximum([mean - low, high - mean], 0)
        axes.bar(places, mean, 0.15, yerr=errors, color=_COLOURS[model], label=model, capsize=3)
    axes.set_xticks(range(len(windows)), [f"{window:g} s windows" for window in windows])
    axes.set(ylabel="test accuracy, %", ylim=(0, 100))
    figure.legend(loc="outside lower center", ncols=len(models))
    return figure


def _section(sweep: Sweep, dataset: str, privileged: Sequence[str]) -> page.Section:
    rows, means = _rows_of(sweep, "results", dataset), _rows_of(sweep, "summary", dataset)
    chosen = Counter(row["alpha"] for row in rows if row["chosen"])
    players = len({player for row in rows for player in row.get("players", ())})
    about = (
        f"High against low, on five folds of {players} players, repeated "
        f"{len({row['repeat'] for row in rows})} time(s). The teacher reads only "
        f"{', '.join(privileged)}; the student reads none of those; fusion reads everything. "
        "The intervals are 95%, from resampling players."
    )
    choice = ", ".join(f"{alpha:g} in {count} fold(s)" for alpha, count in sorted(chosen.items()))
    paired = (
        "In points, on the same windows. The student has the alpha that each fold's validation "
        f"players chose: {choice}."
    )
    parts = [
        page.Part("Accuracy", about, _bars(means), accuracies(sweep, dataset)),
        page.Part("Paired differences", paired, table=differences(sweep, dataset)),
    ]
    return page.Section(dataset, means[0]["simulated"], parts)


def report(sweep: Sweep, privileged: Mapping[str, Sequence[str]]) -> dict[str, bytes]:
    with plots.style():
        sections = [_section(sweep, name, privileged[name]) for name in _datasets(sweep)]
        if sweep.failed:
            names = ["dataset", "window", "repeat", "fold", "model", "error"]
            table = [names, *([str(row[name]) for name in names] for row in sweep.failed)]
            failures = page.Part("Models", "Their folds are left out above.", table=table)
            sections.append(page.Section("Failures", False, [failures]))
        return page.files("Learning with privileged information", sweep, sections)
