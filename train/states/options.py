"""What may be asked of a study of states. The command line reads this, so it imports little."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...edge import InputError
from ..logs import columns

WINDOW_SECONDS = 20.0
LABELS = ("state", "affect", "emotion", "label")  # the label column's usual names
CLASSIFIERS = {
    "svm": "SVM",
    "forest": "random forest",
    "bayes": "naive Bayes",
    "logistic": "logistic regression",
    "mlp": "MLP",
    "discriminator": "discriminator",
}
FUSIONS = {"early1": "Early Fusion 1", "early2": "Early Fusion 2", "late": "Late Fusion"}
SELECTIONS = {"forward": "forward", "chi2": "chi-squared"}
BALANCES = {
    "smote": "SMOTE",
    "none": "none",
    "clone": "cloning",
    "acgan": "AC-GAN",
    "acgan-w": "AC-GAN-W",
}
GANS = ("acgan", "acgan-w")
OTHER = "other"  # the modality of the features that --modality doesn't name


@dataclass(frozen=True)
class Search:
    """The detectors to compare. The first selection and the first balance are the ones to beat."""

    classifier: tuple[str, ...] = tuple(CLASSIFIERS)
    fusion: tuple[str, ...] = tuple(FUSIONS)
    selection: tuple[str, ...] = tuple(SELECTIONS)
    balance: tuple[str, ...] = tuple(BALANCES)
    grid: str = "quick"  # or "full"
    select: int = 12
    choose_by: str = "auc"  # or "kappa"

    def __post_init__(self) -> None:
        for name in ("classifier", "selection", "balance"):
            if not getattr(self, name):
                raise InputError(f"--{name} is empty; name at least one")
        if self.classifier == ("discriminator",) and self.balance[0] not in GANS:
            raise InputError("the discriminator comes from an AC-GAN; add --balance acgan")


def modalities(
    features: Sequence[str], given: Sequence[str], streams: Sequence[Sequence[str]] = ()
) -> tuple[str, ...]:
    """Each feature's modality, from 'NAME=GLOB,...' texts. With none, each stream is one."""
    if not given:
        kept = ([name for name in stream if name in features] for stream in streams)
        named = {name: _title(stream) for stream in kept for name in stream}
        return tuple(named.get(name, OTHER) for name in features)
    found: dict[str, str] = {}
    for modality, _, patterns in (text.partition("=") for text in given):
        for pattern in patterns.split(","):
            if not (fitting := [name for name in features if columns.matches(name, [pattern])]):
                raise InputError(
                    f"--modality {modality}={pattern} matches no feature; check its spelling "
                    "against `affectedge inspect`"
                )
            for name in fitting:
                if found.setdefault(name, modality) != modality:
                    raise InputError(
                        f"--modality puts {name!r} in both {found[name]!r} and {modality!r}; "
                        "narrow one of the patterns"
                    )
    return tuple(found.get(name, OTHER) for name in features)


def _title(stream: Sequence[str]) -> str:
    return "+".join(stream) if len(stream) < 3 else f"{stream[0]} and {len(stream) - 1} more"
