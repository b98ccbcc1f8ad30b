"""What a study of states found, as results.json holds it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .options import BALANCES, CLASSIFIERS, SELECTIONS

METRICS = ("auc", "kappa", "accuracy", "f1", "precision", "recall")


@dataclass(frozen=True)
class Recipe:
    """One way to make a detector."""

    view: str  # a modality alone, or a fusion
    selection: str
    balance: str
    classifier: str

    def __str__(self) -> str:
        balance = "unbalanced" if self.balance == "none" else BALANCES[self.balance]
        selection = f"{SELECTIONS[self.selection]} selection"
        return f"{self.view}, {CLASSIFIERS[self.classifier]}, {selection}, {balance}"


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    scores: dict[str, float]  # METRICS, cross-validated on the development players

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Trial:
        return cls(Recipe(**content["recipe"]), content["scores"])


@dataclass(frozen=True)
class Scores:
    """One model's, for one state, on the test players."""

    values: dict[str, float]  # METRICS
    intervals: dict[str, tuple[float, float]]  # 95%, over players; empty if there is only one
    roc: list[float]  # the true positive rate, at evenly spaced false positive rates
    calibration: list[tuple[float, float]]  # in bins of equal size: predicted and observed rate
    without: dict[str, float] = field(default_factory=dict)  # a network's AUC, with a modality lost


@dataclass(frozen=True)
class Agreement:
    """Between two observers."""

    kappa: float | None  # None if they only ever noted one state, or never the same moment
    both: int  # the moments that both observed
    agreed: int
    alone: int  # the observations that only one made


@dataclass(frozen=True)
class StateStudy:
    observations: int  # in which the state is present
    players: int  # who have it
    rate: float  # among the development players' observations
    winner: Trial
    features: list[str]  # the winner's
    threshold: float  # the probability above which the state is called: the best for kappa
    trials: list[Trial]
    baselines: dict[str, float]  # cross-validated AUC
    with_session: Trial | None = None  # the best, given whole-session statistics too

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> StateStudy:
        nested: dict[str, Any] = {
            "winner": Trial.from_json(content["winner"]),
            "trials": list(map(Trial.from_json, content["trials"])),
            "with_session": content["with_session"] and Trial.from_json(content["with_session"]),
        }
        return cls(**{**content, **nested})


@dataclass(frozen=True)
class Study:
    states: dict[str, StateStudy]
    passed_over: dict[str, str]  # the states that have no detector, and why
    agreement: Agreement | None
    observations: int
    folds: int
    chosen_by: str

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Study:
        nested: dict[str, Any] = {
            "states": {name: StateStudy.from_json(s) for name, s in content["states"].items()},
            "agreement": content["agreement"] and Agreement(**content["agreement"]),
        }
        return cls(**{**content, **nested})
