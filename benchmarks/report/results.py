"""Results holds what a run found, in the form that results.json stores."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from ...train.findings import Accuracy, Candidate, Detection, DetectorStudy, Score
from ..measure.rows import Row


@dataclass(frozen=True)
class Results:
    """Each step of a build fills in its own fields of the Results."""

    # train
    simulated: bool
    credits: list[str]
    players: dict[str, list[str]]  # train, validation, test; for states, development, test
    left_out: dict[str, str]
    fingerprint: str  # of the windows and labels, so that a later step knows they are the same
    imported: bool = False  # the network is a user's own, so it can't be trained or pruned again
    # A trace has these, for clock, ridge and dense; then pruned; then int8.
    accuracy: dict[str, Accuracy] = field(default_factory=dict)
    # States have these instead: model -> state, for clock, logistic, winner, dense and so on.
    detection: dict[str, dict[str, Detection]] = field(default_factory=dict)
    study: DetectorStudy | None = None
    alphas: dict[str, float] = field(default_factory=dict)  # each output's, if it had a teacher
    # prune
    pruner: str | None = None
    chosen: Candidate | None = None
    candidates: list[Candidate] = field(default_factory=list)
    weights_removed: float = 0.0
    # export
    parity: dict[str, float] = field(default_factory=dict)  # file -> largest error
    rows: list[Row] = field(default_factory=list)
    dense_rows: list[Row] = field(default_factory=list)

    @property
    def float32_rows(self) -> list[Row]:
        return [row for row in self.rows if row.precision == "float32"]

    def with_scores(self, scores: Mapping[str, Score]) -> Self:
        """Add each model's scores under its name."""
        traces = {name: found for name, found in scores.items() if isinstance(found, Accuracy)}
        states = {name: found for name, found in scores.items() if isinstance(found, dict)}
        return replace(self, accuracy=self.accuracy | traces, detection=self.detection | states)

    def after_training(self) -> Self:
        """Return a copy without what the steps after training filled in."""
        later = ("pruned", "int8")
        return replace(
            self,
            accuracy={name: found for name, found in self.accuracy.items() if name not in later},
            detection={name: found for name, found in self.detection.items() if name not in later},
            pruner=None,
            chosen=None,
            candidates=[],
            weights_removed=0.0,
            parity={},
            rows=[],
            dense_rows=[],
        )
