"""What a run found, as results.json holds it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...edge.arrays import Floats
from ...edge.metrics import ccc, ccc_by_player, ccc_interval
from ...edge.samples import Samples
from ...train.pruning.search import Candidate
from ...train.states.findings import Scores, Study
from ..measure.rows import Row


@dataclass(frozen=True)
class Accuracy:
    ccc: float  # pooled over the test players
    interval: tuple[float, float] | None  # 95%, over those players
    by_player: list[float]  # in the order of Results.players["test"]
    validation_ccc: float

    @classmethod
    def of(cls, model: Callable[[Samples], Floats], validation: Samples, test: Samples) -> Accuracy:
        found = model(test)
        return cls(
            ccc(found, test.labels),
            ccc_interval(found, test.labels, test.players),
            ccc_by_player(found, test.labels, test.players).tolist(),
            ccc(model(validation), validation.labels),
        )


@dataclass(frozen=True)
class Results:
    """Each step fills in its own fields."""

    # train
    simulated: bool
    credits: list[str]
    players: dict[str, list[str]]  # train, validation, test; for states, development, test
    left_out: dict[str, str]
    fingerprint: str  # of the windows and labels, so that a later step knows they are the same
    # A trace has these, for clock, ridge and dense; then pruned; then int8.
    accuracy: dict[str, Accuracy] = field(default_factory=dict)
    # States have these instead: model -> state, for clock, logistic, winner, dense and so on.
    detection: dict[str, dict[str, Scores]] = field(default_factory=dict)
    study: Study | None = None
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

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Results:
        nested: dict[str, Any] = {
            "accuracy": {name: Accuracy(**found) for name, found in content["accuracy"].items()},
            "detection": {
                name: {state: Scores(**found) for state, found in states.items()}
                for name, states in content["detection"].items()
            },
            "study": content["study"] and Study.from_json(content["study"]),
            "chosen": content["chosen"] and Candidate(**content["chosen"]),
            "candidates": [Candidate(**found) for found in content["candidates"]],
            "rows": [Row(**found) for found in content["rows"]],
            "dense_rows": [Row(**found) for found in content["dense_rows"]],
        }
        return cls(**{name: content[name] for name in cls.__dataclass_fields__} | nested)

    def after_training(self) -> Results:
        """Without what the later steps filled in."""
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
