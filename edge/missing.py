"""This check finds the features that a game never gives, which are most likely typos."""

import difflib
from collections.abc import Iterable

from .errors import InputError
from .framing import Framing


class MissingFeatureCheck:
    def __init__(self, framing: Framing) -> None:
        self._features = framing.features
        self._modality = dict(zip(framing.features, framing.modalities, strict=False))
        self._absent = set(framing.features)
        self._unknown: list[str] = []

    def record(self, names: Iterable[str]) -> None:
        if self._absent:
            self._absent.difference_update(names)
        if self._absent:
            self._unknown = [str(name) for name in names if name not in self._features]

    @property
    def only_unknown_names(self) -> bool:
        """Return whether names have come but none was a feature's, so that no window can fill."""
        return bool(self._unknown) and len(self._absent) == len(self._features)

    def check(self) -> None:
        """Refuse an absent feature, unless its whole modality is absent and another is present."""
        present = {self._modality.get(name) for name in self._features if name not in self._absent}
        missed = [n for n in self._absent if not present or self._modality.get(n) in present]
        if missed:
            missed.sort()
            close = difflib.get_close_matches(missed[0], self._unknown, n=1)
            hint = f" (is {close[0]!r} meant to be {missed[0]!r}?)" if close else ""
            raise InputError(
                f"push was never given {', '.join(map(repr, missed))}{hint}; "
                "pass every name in Predictor.features, with None where there is no value"
            )
