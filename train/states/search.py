"""This module cross-validates ways to detect a state. Everything is fitted inside the fold."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np

from ...edge import Bools, Floats, Ints
from ..data.splits import fold_pairs, stratified_folds
from ..defaults import FUSIONS
from ..findings import DetectorRecipe, Trial
from .classifiers import TREES, Calibration, Classifier, TrainingSet, vote
from .features import Channel
from .options import GANS, SearchOptions
from .scores import cross_validated
from .selection import SELECTORS

Pick = tuple[tuple[int, ...], int]  # some of the table's columns, and how many of them to select
Member = tuple[Pick, ...]  # what one classifier sees
View = tuple[Member, ...]  # several members vote


def views(channels: Sequence[Channel], search: SearchOptions) -> dict[str, View]:
    """Return a view for each modality alone and each fusion, given the channel of each column.

    Posture has two channels, so the full grid also fuses within it, as the paper does.
    """

    def columns(*wanted: Channel) -> tuple[int, ...]:
        return tuple(index for index, channel in enumerate(channels) if channel in wanted)

    def fused(voters: Sequence[Sequence[Channel]]) -> dict[str, View]:
        every = [channel for voter in voters for channel in voter]
        share = max(1, search.select // len(every))
        return {
            "early1": (((columns(*every), search.select),),),
            "early2": (tuple((columns(channel), share) for channel in every),),
            "late": tuple(((columns(*voter), search.select),) for voter in voters),
        }

    by_modality: dict[str, list[Channel]] = {}
    for channel in sorted(set(channels)):
        by_modality.setdefault(channel[0], []).append(channel)
    found: dict[str, View] = {}
    for modality, own in by_modality.items():
        within = fused([[channel] for channel in own])
        found[alone(modality)] = within.pop("early1")
        if len(own) > 1 and (search.grid == "full" or len(by_modality) == 1):
            found |= {f"{modality}, {FUSIONS[n]}": within[n] for n in search.fusion if n in within}
    if len(by_modality) > 1:
        across = fused(list(by_modality.values()))
        found |= {FUSIONS[name]: across[name] for name in search.fusion}
    return found


def alone(modality: str) -> str:
    return f"{modality} alone"


@dataclass(eq=False)
class FoldTrainer:
    """A FoldTrainer fits one state's training rows, and caches the work that recipes share."""

    x: Floats  # [rows, columns], in -1..1
    y: Bools
    players: Ints
    unseen: Floats  # the rows to score; only finished models are given them
    select: int
    seed: int
    trees: int = TREES
    _ranked: dict[tuple[tuple[int, ...], str], Ints] = field(default_factory=dict)
    _training: dict[tuple[int, ...], TrainingSet] = field(default_factory=dict)
    _found: dict[tuple[tuple[int, ...], str, str], Floats] = field(default_factory=dict)

    def selected(self, member: Member, selection: str) -> tuple[int, ...]:
        def inner() -> list[tuple[Ints, Ints]]:
            count, rng = min(4, len(np.unique(self.players))), np.random.default_rng([self.seed, 8])
            return fold_pairs(stratified_folds(self.y * 1.0, self.players, count, rng))

        chosen: list[int] = []
        for among, count in member:
            if (among, selection) not in self._ranked:
                order = SELECTORS[selection](self.x[:, among], self.y, self.select, inner)
                self._ranked[among, selection] = np.array(among)[order]
            chosen += self._ranked[among, selection][:count].tolist()
        return tuple(chosen)

    def fit(self, columns: tuple[int, ...], recipe: DetectorRecipe) -> Classifier:
        if columns not in self._training:
            self._training[columns] = TrainingSet(self.x[:, columns], self.y, self.seed, self.trees)
        model = self._training[columns].fit(recipe.classifier, recipe.balance)
        return lambda x: model(x[:, columns])

    def score(self, view: View, recipe: DetectorRecipe) -> Floats:
        """Return the log-odds of the unseen rows."""
        found = []
        for member in view:
            key = self.selected(member, recipe.selection), recipe.balance, recipe.classifier
            if key not in self._found:
                self._found[key] = self.fit(key[0], recipe)(self.unseen)
            found.append(self._found[key])
        return vote(found)


@dataclass(frozen=True, eq=False)
class Detector:
    """A Detector is a vote of models, calibrated to the state's true rate."""

    models: tuple[Classifier, ...]
    columns: tuple[int, ...]  # that they read
    calibration: Calibration

    def __call__(self, x: Floats) -> Floats:
        """Map scaled rows, [n, the table's columns], to [n] log-odds."""
        return self.calibration(vote([model(x) for model in self.models]))


class DetectorSearch:
    """A DetectorSearch cross-validates recipes for one state, and keeps every result."""

    def __init__(
        self,
        scaled: Callable[[int], Floats],
        channels: Sequence[Channel],
        present: Bools,
        players: Ints,
        folds: Ints,
        search: SearchOptions,
        seed: int,
    ) -> None:
        """Set up the folds. `scaled(fold)` is the table as the other folds would scale it."""
        self.views = views(channels, search)
        self.trials: dict[DetectorRecipe, Trial] = {}
        self.log_odds: dict[DetectorRecipe, Floats] = {}  # each row's, from the fold that omits it
        self._present, self._fold_of, self._search = present, folds, search
        self._folds, select = [], search.select
        for fold in np.unique(folds).tolist():
            x, seen = scaled(fold), folds != fold
            trainer = FoldTrainer(x[seen], present[seen], players[seen], x[~seen], select, seed)
            self._folds.append(trainer)

    def run(self, pool: Executor) -> Trial:
        """Return the winner. The quick grid finds the best view, then varies the rest on it."""
        search = self._search
        selections, balances, classifiers = search.selection, search.balance, search.classifier
        if search.grid == "full":
            self.add(product(self.views, selections, balances, classifiers), pool)
        else:
            self.add(product(self.views, selections[:1], balances[:1], classifiers), pool)
            best = self.best().recipe.view
            # Late Fusion fits each modality's classifier anyway, so those cost nothing more.
            kept = [name for name, view in self.views.items() if {*view} <= {*self.views[best]}]
            self.add(product(kept, selections[:1], balances, classifiers), pool)
            self.add(product(kept, selections, balances[:1], classifiers), pool)
        return self.best()

    def add(self, recipes: Iterable[Sequence[str]], pool: Executor) -> None:
        order = np.argsort(self._fold_of, kind="stable")
        for recipe in (DetectorRecipe(*names) for names in recipes):
            possible = recipe.classifier != "discriminator" or recipe.balance in GANS
            if possible and recipe not in self.trials:
                score = partial(FoldTrainer.score, view=self.views[recipe.view], recipe=recipe)
                # A forest holds the GIL, and swaps the process's warning filters for each tree.
                each = map if recipe.classifier == "forest" else pool.map
                found = self.log_odds[recipe] = np.empty(len(order))
                found[order] = np.concatenate(list(each(score, self._folds)))
                scores = cross_validated(found, self._present, self._fold_of)
                self.trials[recipe] = Trial(recipe, scores)

    def best(self, view: str | None = None) -> Trial:
        trials = (t for t in self.trials.values() if view in (None, t.recipe.view))
        return max(trials, key=lambda trial: trial.scores[self._search.choose_by])

    def refit(self, recipe: DetectorRecipe, whole: FoldTrainer) -> Detector:
        chosen = [whole.selected(member, recipe.selection) for member in self.views[recipe.view]]
        models = tuple(whole.fit(columns, recipe) for columns in chosen)
        read = tuple(column for columns in chosen for column in columns)
        return Detector(models, read, Calibration.fit(self.log_odds[recipe], self._present))

    def late_fusion(self, detectors: dict[DetectorRecipe, Detector]) -> Detector:
        """Combine detectors that each have one member into one that votes."""
        voted = vote([self.log_odds[recipe] for recipe in detectors])
        models = tuple(model for part in detectors.values() for model in part.models)
        columns = tuple(column for part in detectors.values() for column in part.columns)
        return Detector(models, columns, Calibration.fit(voted, self._present))
