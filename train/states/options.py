"""These are the options of a study of states. The command line reads them, so imports are few."""

from dataclasses import dataclass

from ...edge import InputError
from ..defaults import BALANCES, CLASSIFIERS, FUSIONS, SELECTIONS

WINDOW_SECONDS = 20.0
LABELS = ("state", "affect", "emotion", "label")  # the label column's usual names
GANS = ("acgan", "acgan-w")


@dataclass(frozen=True)
class SearchOptions:
    """SearchOptions lists what to compare. The first selection and balance are the ones to beat."""

    classifier: tuple[str, ...] = tuple(CLASSIFIERS)
    fusion: tuple[str, ...] = tuple(FUSIONS)
    selection: tuple[str, ...] = tuple(SELECTIONS)
    balance: tuple[str, ...] = tuple(BALANCES)
    grid: str = "quick"  # or "full"
    select: int = 12
    choose_by: str = "auc"  # or "kappa"

    def check(self) -> None:
        for name in ("classifier", "selection", "balance"):
            if not getattr(self, name):
                raise InputError(f"--{name} is empty; name at least one")
        if self.classifier == ("discriminator",) and self.balance[0] not in GANS:
            raise InputError("the discriminator comes from an AC-GAN; add --balance acgan")
