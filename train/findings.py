"""These records hold what training and pruning found, in the form that results.json keeps."""

from dataclasses import dataclass, field

from .defaults import BALANCES, CLASSIFIERS, SELECTIONS

METRICS = ("auc", "kappa", "accuracy", "f1", "precision", "recall")


@dataclass(frozen=True)
class Accuracy:
    """Accuracy says how well one model follows a trace."""

    ccc: float  # pooled over the test players
    interval: tuple[float, float] | None  # 95%, over those players
    by_player: list[float]  # in the order of Results.players["test"]
    validation_ccc: float
    test_measures: dict[str, float] = field(default_factory=dict)  # those of scoring.TITLES
    validation_measures: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Candidate:
    sparsity: float  # as asked of the pruner
    shape: str
    weights: int
    ccc_drop: float  # from the dense network's, on validation players; for states, in mean AUC
    agreement: float  # CCC between its predictions and the dense network's, on the same players


@dataclass(frozen=True)
class DetectorRecipe:
    """A DetectorRecipe names the four choices that make a detector."""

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
    recipe: DetectorRecipe
    scores: dict[str, float]  # METRICS, cross-validated on the development players


@dataclass(frozen=True)
class Detection:
    """A Detection holds one model's scores for one state, on the test players."""

    values: dict[str, float]  # METRICS
    intervals: dict[str, tuple[float, float]]  # 95%, over players; empty if there is only one
    roc: list[float]  # the true positive rate, at evenly spaced false positive rates
    calibration: list[tuple[float, float]]  # in bins of equal size: predicted and observed rate
    without: dict[str, float] = field(default_factory=dict)  # a network's AUC, with a modality lost


@dataclass(frozen=True)
class Agreement:
    """An Agreement says how often two observers noted the same state."""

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


@dataclass(frozen=True)
class DetectorStudy:
    states: dict[str, StateStudy]
    passed_over: dict[str, str]  # the states that have no detector, and why
    agreement: Agreement | None
    observations: int
    folds: int
    chosen_by: str

    @property
    def thresholds(self) -> dict[str, float]:
        return {name: state.threshold for name, state in self.states.items()}


Score = Accuracy | dict[str, Detection]  # of one model: for a trace, or for each state
