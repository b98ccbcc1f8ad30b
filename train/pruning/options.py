"""These are the settings of a pruner and of the search. Importing them needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass

from ...edge import Network
from ..defaults import SCORE_FORM, SCORE_FORMS, VARIANCE_WEIGHT


@dataclass(frozen=True)
class Variance:
    """Variance holds the settings of the *-vr pruners' term for variance between players."""

    weight: float = VARIANCE_WEIGHT  # lambda
    form: str = SCORE_FORM

    @property
    def power(self) -> int:
        return SCORE_FORMS[self.form]


@dataclass(frozen=True)
class Budget:
    """A Budget limits the search. With `sparsity`, only that level is tried."""

    sparsity: float | None = None
    max_ccc_drop: float | None = None
    max_kb: float | None = None
    kilobytes: Callable[[Network], float] = lambda network: 0.004 * network.weights
