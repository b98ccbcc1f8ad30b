"""`sweep --protocol privileged`: the paper's experiment, as a plan of tasks."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ....edge.arrays import Floats
from ....edge.metrics import interval, resamples
from ....train.privileged import protocol
from ....train.privileged.lab import Lab
from ....train.simulation.arena import any_simulated
from ..running import Rows, Sweep
from ..tasks import Result, Task, key

MAJORITY, TEACHER, FUSION, STUDENT = "majority class", "teacher", "fusion", "student"
NO_TEACHER, PIXEL_ONLY = "no teacher", "pixel-only"

Model = tuple[str, float | None]  # and its alpha
Fold = tuple[float, int, int]  # the window's seconds, the repeat, and which of the five


@dataclass(frozen=True)
class Source:
    name: str
    lab: Lab
    identity: str  # the same only for the same rows and videos, read in the same way

    @property
    def untaught(self) -> str:
        """The student's network with no teacher."""
        return NO_TEACHER if self.lab.films is None else PIXEL_ONLY


@dataclass(frozen=True)
class Privileged:
    sources: Sequence[Source]
    windows: Sequence[float] = protocol.WINDOWS
    alphas: Sequence[float] = protocol.ALPHAS
    repeats: Sequence[int] = range(protocol.REPEATS)
    label_delay: float = 0.0
    max_epochs: int = protocol.MAX_EPOCHS

    def folds(self) -> Iterator[tuple[Source, Fold]]:
        return product(self.sources, product(self.windows, self.repeats, range(protocol.FOLDS)))

    def pieces(self, source: Source, fold: Fold) -> dict[str, Model]:
        models: list[Model] = [(n, None) for n in (MAJORITY, TEACHER, source.untaught, FUSION)]
        models += [(STUDENT, alpha) for alpha in self.alphas]
        causes = "privileged", source.identity, self.label_delay, self.max_epochs
        return {key(*causes, fold, model): model for model in models}

    def tasks(self) -> list[Task]:
        return [
            Task(
                f"{source.name}, {fold[0]:g} s, repeat {fold[1]}, fold {fold[2]}",
                functools.partial(_fold, source.lab, fold, self.label_delay, self.max_epochs),
                self.pieces(source, fold),
            )
            for source, fold in self.folds()
        ]

    def tables(self, found: Mapping[str, Result]) -> dict[str, Rows]:
        rows = []
        for source, fold in self.folds():
            simulated = any_simulated(source.lab.players)
            own: Rows = [
                {"dataset": source.name, "simulated": simulated}
                | dict(zip(("window", "repeat", "fold"), fold, strict=True))
                | {"model": model, "alpha": alpha, "chosen": False}
                | {**found[name].figures, "error": found[name].error}
                for name, (model, alpha) in self.pieces(source, fold).items()
                if name in found
            ]
            students = [row for row in own if row["model"] == STUDENT and not row["error"]]
            if len(students) == len(self.alphas):
                best = max(
                    students, key=lambda r: (r["validation_accuracy"], -r["validation_loss"])
                )
                best["chosen"] = True
            rows += own
        return {"results": rows, **summarise(rows)}

    def report(self, sweep: Sweep) -> dict[str, bytes]:
        from .report import report

        return report(sweep, {source.name: source.lab.privileged for source in self.sources})


def _fold(lab: Lab, fold: Fold, label_delay: float, max_epochs: int) -> Callable[[Model], Result]:
    from ....train.nn.fit import one_thread
    from ....train.privileged.networks import TEST, VALIDATION, Experiment

    experiment = Experiment(protocol.fold(lab, *fold, label_delay), fold[1:], max_epochs)
    train, validation, test = experiment.data.parts.values()

    def scored(high: Sequence[Floats]) -> dict[str, Any]:
        """`high` is the probabilities for the validation and for the test windows."""
        checked, right = (
            (found > 0.5) == part.labels[:, 0]
            for found, part in zip(high, (validation, test), strict=True)
        )
        likelihood = np.where(validation.labels[:, 0], high[0], 1 - high[0])
        return {
            "accuracy": float(right.mean()),
            "validation_accuracy": float(checked.mean()),
            "validation_loss": float(-np.log(np.maximum(likelihood, 1e-7)).mean()),
            "training_windows": len(train),
            "players": list(test.names),
            "right": np.bincount(test.players, right, len(test.names)).tolist(),
            "counts": np.bincount(test.players, minlength=len(test.names)).tolist(),
        }

    def work(piece: Model) -> Result:
        name, alpha = piece
        if name == MAJORITY:
            return Result(
                scored([np.full(len(p), train.labels.mean()) for p in (validation, test)])
            )
        with one_thread():
            others = {TEACHER: lambda: experiment.teacher, FUSION: experiment.fusion}
            model = others[name]() if name in others else experiment.student(alpha or 0.0)
            figures = scored([model(p)[1].softmax(dim=1)[:, 1].numpy() for p in (VALIDATION, TEST)])
        # A pixel student is kept, so that it can be pruned without being trained again.
        kept = model.network().to_bytes() if lab.films and name == STUDENT else b""
        return Result({**figures, "epochs": model.epochs}, kept)

    return work


def _title(row: Mapping[str, Any]) -> str:
    return str(row["model"]) + ("" if row["alpha"] is None else f", alpha {row['alpha']:g}")


def by_player(rows: Rows) -> Floats:
    """[2, players]: each one's right answers and windows, over every fold that tested them."""
    totals = defaultdict[str, Floats](lambda: np.zeros(2))
    for row in rows:
        for player, *counts in zip(row["players"], row["right"], row["counts"], strict=True):
            totals[player] += counts
    return np.array([totals[player] for player in sorted(totals)]).T


def estimate(right: Floats, counts: Floats) -> tuple[float, float, float]:
    """A pooled share, and its 95% interval from resampling players."""
    draws = resamples(len(counts))
    return float(right.sum() / counts.sum()), *interval(
        draws @ right / np.maximum(draws @ counts, 1)
    )


def summarise(rows: Rows) -> dict[str, Rows]:
    """Accuracies, and the chosen student's paired differences, on folds where every model ended."""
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
