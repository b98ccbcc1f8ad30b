"""This plan splits the paper's experiment on privileged information into tasks, one a fold."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ....edge import Floats
from ....train.data.dataset import TraceData
from ....train.defaults import PIXEL_HIDDEN
from ....train.privileged import protocol
from ....train.privileged.data import PairedData
from ..running import Rows, Sweep
from ..tasks import Result, Task, key
from .summary import FUSION, MAJORITY, NO_TEACHER, PIXEL_ONLY, STUDENT, TEACHER, summarise

Model = tuple[str, float | None]  # the model's name, and a student's alpha
FoldIndex = tuple[float, int, int]  # the window's seconds, the repeat, and which of the five


@dataclass(frozen=True)
class PairedSweepData:
    name: str
    paired: PairedData
    identity: str  # the same only for the same rows and videos, read in the same way
    example: TraceData  # the student's windows in any one fold

    @property
    def untaught(self) -> str:
        """Return the name of the student's network when it has no teacher."""
        return PIXEL_ONLY if self.example.screen else NO_TEACHER


@dataclass(frozen=True)
class PrivilegedPlan:
    sources: Sequence[PairedSweepData]
    windows: Sequence[float] = protocol.WINDOWS
    alphas: Sequence[float] = protocol.ALPHAS
    repeats: Sequence[int] = range(protocol.REPEATS)
    label_delay: float = 0.0
    max_epochs: int = protocol.MAX_EPOCHS

    def folds(self) -> Iterator[tuple[PairedSweepData, FoldIndex]]:
        return product(self.sources, product(self.windows, self.repeats, range(protocol.FOLDS)))

    def pieces(self, source: PairedSweepData, fold: FoldIndex) -> dict[str, Model]:
        models: list[Model] = [(n, None) for n in (MAJORITY, TEACHER, source.untaught, FUSION)]
        models += [(STUDENT, alpha) for alpha in self.alphas]
        causes = "privileged", source.identity, self.label_delay, self.max_epochs
        return {key(*causes, fold, model): model for model in models}

    def tasks(self) -> list[Task]:
        return [
            Task(
                f"{source.name}, {fold[0]:g} s, repeat {fold[1]}, fold {fold[2]}",
                partial(_prepare_fold, source.paired, fold, self.label_delay, self.max_epochs),
                self.pieces(source, fold),
            )
            for source, fold in self.folds()
        ]

    def tables(self, found: Mapping[str, Result]) -> dict[str, Rows]:
        rows = []
        for source, fold in self.folds():
            own: Rows = [
                {"dataset": source.name, "simulated": source.example.manifest.simulated}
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

        return report(sweep, {source.name: source.paired.privileged for source in self.sources})


def _prepare_fold(
    paired: PairedData, fold: FoldIndex, label_delay: float, max_epochs: int
) -> Callable[[Model], Result]:
    from ....train.nn.loop import one_thread
    from ....train.pixels.estimator import screen_branch
    from ....train.privileged.networks import TEST, VALIDATION, FoldClassifiers, summary_branch

    split = protocol.fold(paired, *fold, label_delay)
    data = split.student
    student = screen_branch(data, PIXEL_HIDDEN) if data.screen else summary_branch(data)
    classifiers = FoldClassifiers(split, student, fold[1:], max_epochs)
    train, validation, test = data.parts.values()

    def scored(high: Sequence[Floats]) -> dict[str, Any]:
        """Score the probabilities of the high class, for the validation and the test windows."""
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
            base_rate = train.labels.mean()
            return Result(scored([np.full(len(part), base_rate) for part in (validation, test)]))
        with one_thread():
            others = {TEACHER: lambda: classifiers.teacher, FUSION: classifiers.fusion}
            model = others[name]() if name in others else classifiers.student(alpha or 0.0)
            figures = scored([model(p)[1].softmax(dim=1)[:, 1].numpy() for p in (VALIDATION, TEST)])
        # A pixel student is kept, so that it can be pruned without being trained again.
        kept = model.network().to_bytes() if data.screen and name == STUDENT else b""
        return Result({**figures, "epochs": model.epochs}, kept)

    return work
