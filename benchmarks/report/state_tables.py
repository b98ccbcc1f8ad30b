"""The tables of a study of states. The first row of each is its header."""

from collections.abc import Callable, Iterable, Sequence

from ...train.defaults import BALANCES, CLASSIFIERS, SELECTIONS
from ...train.findings import (
    METRICS,
    Agreement,
    Detection,
    DetectorRecipe,
    DetectorStudy,
    StateStudy,
    Trial,
)
from ..text import TextTable, as_text
from .results import Results

MODEL_NAMES = {
    "winner": "winner",
    "dense": "dense network",
    "pruned": "pruned network",
    "int8": "int8 network",
    "logistic": "logistic baseline",
    "clock": "clock baseline",
}
_TITLES = {"auc": "AUC", "f1": "F1"}


def _titles(metrics: Iterable[str]) -> list[str]:
    return [_TITLES.get(name, name) for name in metrics]


def agreement(found: Agreement) -> str:
    kappa = "undefined" if found.kappa is None else f"{found.kappa:.3f}"
    return (
        f"The observers' kappa is {kappa}: they agree on {found.agreed:,} of the {found.both:,} "
        "moments that both noted, and the rest are left out."
        + f" {found.alone:,} more were noted by only one, and are kept."
        * bool(found.alone)
    )


def winners(study: DetectorStudy) -> TextTable:
    header = ["state", "observed", "players", "winner", "cross-validated AUC", "logistic", "clock"]
    return [header] + [
        [
            name,
            f"{state.observations:,}",
            str(state.players),
            str(state.winner.recipe),
            f"{state.winner.scores['auc']:.3f}",
            *(f"{state.baselines[kind]:.3f}" for kind in ("logistic", "clock")),
        ]
        for name, state in study.states.items()
    ]


def _models(results: Results) -> dict[str, dict[str, Detection]]:
    found = results.detection
    return {MODEL_NAMES.get(n, n): found[n] for n in {**MODEL_NAMES, **found} if n in found}


def _with_interval(scores: Detection, metric: str) -> str:
    value, ends = f"{scores.values[metric]:.3f}", scores.intervals.get(metric)
    return "{} ({:.2f} to {:.2f})".format(value, *ends) if ends else value


def areas(results: Results) -> TextTable:
    """Each model's test AUC. Several states leave no room for the intervals."""
    states = list(results.detection["winner"])

    def cell(scores: Detection) -> str:
        return _with_interval(scores, "auc") if len(states) < 3 else f"{scores.values['auc']:.3f}"

    rows = ([title, *map(cell, found.values())] for title, found in _models(results).items())
    return [["test AUC", *states], *rows]


def held_out(results: Results, state: str) -> TextTable:
    return [["model", *_titles(METRICS)]] + [
        [title, *(_with_interval(found[state], metric) for metric in METRICS)]
        for title, found in _models(results).items()
    ]


def dropout(results: Results, shipped: str) -> TextTable:
    """Empty for a model of one modality."""
    found = results.detection[shipped]
    lost = list(next(iter(found.values())).without)

    def row(scores: Detection) -> list[str]:
        whole = scores.values["auc"]
        return [f"{whole:.3f}", *(f"{a:.3f} ({a - whole:+.3f})" for a in scores.without.values())]

    header = ["state", "all modalities", *(f"without {name}" for name in lost)]
    return [header, *([name, *row(scores)] for name, scores in found.items())] if lost else []


def _best_of_each(
    study: DetectorStudy,
    heading: str,
    group: Callable[[StateStudy, DetectorRecipe], str | None],
    metrics: Sequence[str],
) -> TextTable:
    table = [["state", heading, "model", *_titles(metrics)]]
    for name, state in study.states.items():
        groups: dict[str | None, list[Trial]] = {}
        for trial in state.trials:
            groups.setdefault(group(state, trial.recipe), []).append(trial)
        for place, title in enumerate(filter(None, groups)):
            best = max(groups[title], key=lambda trial: trial.scores[study.chosen_by])
            model = CLASSIFIERS[best.recipe.classifier]
            figures = (f"{best.scores[metric]:.3f}" for metric in metrics)
            table.append(["" if place else name, title, model, *figures])
    return table


def _first(state: StateStudy, recipe: DetectorRecipe, *names: str) -> bool:
    """Whether these parts of a recipe are those that every view was tried with."""
    return all(getattr(recipe, name) == getattr(state.trials[0].recipe, name) for name in names)


def fusions(study: DetectorStudy) -> TextTable:
    """The fusion paper's table: the best classifier of each modality and each fusion."""
    return _best_of_each(
        study,
        "modalities",
        lambda state, r: r.view if _first(state, r, "selection", "balance") else None,
        ("auc", "kappa", "accuracy", "f1"),
    )


def balances(study: DetectorStudy) -> TextTable:
    """The AC-GAN paper's table: the best classifier of each balancing, on the winner's view."""

    def group(state: StateStudy, recipe: DetectorRecipe) -> str | None:
        alike = recipe.view == state.winner.recipe.view and _first(state, recipe, "selection")
        return BALANCES[recipe.balance] if alike else None

    return _best_of_each(
        study, "balancing", group, ("auc", "accuracy", "f1", "precision", "recall")
    )


def selections(study: DetectorStudy) -> TextTable:
    def group(state: StateStudy, recipe: DetectorRecipe) -> str | None:
        alike = recipe.view == state.winner.recipe.view and _first(state, recipe, "balance")
        return SELECTIONS[recipe.selection] if alike else None

    return _best_of_each(study, "selection", group, ("auc", "kappa", "accuracy", "f1"))


def whole_session(study: DetectorStudy) -> TextTable:
    """Empty unless those statistics were asked for."""
    rows = [
        [name, str(s.with_session.recipe), *(f"{t.scores['auc']:.3f}" for t in trials)]
        for name, s in study.states.items()
        if s.with_session and (trials := (s.with_session, s.winner))
    ]
    return [["state", "best detector", "AUC", "from the window alone"], *rows] if rows else []


def summary(results: Results, study: DetectorStudy) -> list[str]:
    """Return the paragraphs in which the terminal shows the scores."""
    agreed = [agreement(study.agreement)] if study.agreement else []
    left_out = [f"Left out {name!r}: {why}." for name, why in study.passed_over.items()]
    return [*agreed, as_text(winners(study)), as_text(areas(results)), *left_out]
