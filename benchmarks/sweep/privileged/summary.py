"""This module pools the folds' results into accuracies and paired differences, with intervals."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from ....edge import Floats
from ....edge.metrics import bootstrap_counts, interval
from ..running import Rows

MAJORITY, TEACHER, FUSION, STUDENT = "majority class", "teacher", "fusion", "student"
NO_TEACHER, PIXEL_ONLY = "no teacher", "pixel-only"


def _title(row: Mapping[str, Any]) -> str:
    return str(row["model"]) + ("" if row["alpha"] is None else f", alpha {row['alpha']:g}")


def by_player(rows: Rows) -> Floats:
    """Sum each player's right answers and windows over the folds that tested them: [2, players]."""
    totals = defaultdict[str, Floats](lambda: np.zeros(2))
    for row in rows:
        for player, *counts in zip(row["players"], row["right"], row["counts"], strict=True):
            totals[player] += counts
    return np.array([totals[player] for player in sorted(totals)]).T


def estimate(right: Floats, counts: Floats) -> tuple[float, float, float]:
    """Return a pooled share, and its 95% bootstrap interval over players."""
    draws = bootstrap_counts(len(counts))
    resampled = draws @ right / np.maximum(draws @ counts, 1)
    return float(right.sum() / counts.sum()), *interval(resampled)


def summarise(rows: Rows) -> dict[str, Rows]:
    """Pool accuracies and the chosen student's paired differences, over the complete folds."""
    folds = defaultdict(list)
    for row in rows:
        folds[row["dataset"], row["window"], row["repeat"], row["fold"]].append(row)
    grouped = defaultdict[tuple[str, float], dict[str, Rows]](lambda: defaultdict(list))
    for place, own in folds.items():
        others = [row for row in own if row["model"] != STUDENT and not row["error"]]
        if len(others) == 4 and any(row["chosen"] for row in own):
            for row in own:
                grouped[place[:2]][_title(row)].append(row)
            grouped[place[:2]][STUDENT] += [row for row in own if row["chosen"]]

    summary, differences = list[dict[str, Any]](), list[dict[str, Any]]()
    for models in grouped.values():
        common = {name: models[STUDENT][0][name] for name in ("dataset", "simulated", "window")}
        sums = {name: by_player(own) for name, own in models.items()}
        for name, (right, counts) in sums.items():
            found = zip(("accuracy", "low", "high"), estimate(right, counts), strict=True)
            summary.append({**common, "model": name, **dict(found), "folds": len(models[name])})
        for name in filter(sums.__contains__, (NO_TEACHER, PIXEL_ONLY, FUSION, TEACHER, MAJORITY)):
            lead = estimate(sums[STUDENT][0] - sums[name][0], sums[name][1])
            found = zip(("difference", "low", "high"), lead, strict=True)
            differences.append({**common, "student_minus": name, **dict(found)})
    return {"summary": summary, "differences": differences}
