"""These functions make the tables of a study of states. The first row of each is its header."""

from collections.abc import Iterable, Mapping, Sequence

from ...train.defaults import BALANCES, CLASSIFIERS, SELECTIONS
from ...train.findings import METRICS, Agreement, Detection, DetectorStudy, Trial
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
    alone = f" {found.alone:,} more were noted by only one, and are kept." if found.alone else ""
    return (
        f"The observers' kappa is {kappa}: they agree on {found.agreed:,} of the {found.both:,} "
        f"moments that both noted, and the rest are left out.{alone}"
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


def auc_table(results: Results) -> TextTable:
    """Tabulate each model's test AUC. Three states or more leave no room for the intervals."""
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
    """Tabulate the AUC without each modality. The table is empty if there is only one."""
    found = results.detection[shipped]
    lost = list(next(iter(found.values())).without)

    def row(scores: Detection) -> list[str]:
        whole = scores.values["auc"]
        return [f"{whole:.3f}", *(f"{a:.3f} ({a - whole:+.3f})" for a in scores.without.values())]

    header = ["state", "all modalities", *(f"without {name}" for name in lost)]
    return [header, *([name, *row(scores)] for name, scores in found.items())] if lost else []


def _best_of_each(
    study: DetectorStudy, part: str, heading: str, titles: Mapping[str, str], metrics: Sequence[str]
) -> TextTable:
    """Tabulate the best classifier for each value of one part of the recipe.

    The other parts stay fixed: the winner's view, and the selection and balance of the first trial.
    """
    table = [["state", heading, "model", *_titles(metrics)]]
    for name, state in study.states.items():
        first, view = state.trials[0].recipe, state.winner.recipe.view
        fixed = {"view": view, "selection": first.selection, "balance": first.balance}
        del fixed[part]
        groups: dict[str, list[Trial]] = {}
        for trial in state.trials:
            if all(getattr(trial.recipe, other) == value for other, value in fixed.items()):
                groups.setdefault(getattr(trial.recipe, part), []).append(trial)
        for place, (value, trials) in enumerate(groups.items()):
            best = max(trials, key=lambda trial: trial.scores[study.chosen_by])
            model = CLASSIFIERS[best.recipe.classifier]
            figures = (f"{best.scores[metric]:.3f}" for metric in metrics)
            table.append(["" if place else name, titles.get(value, value), model, *figures])
    return table


def fusions(study: DetectorStudy) -> TextTable:
    """Make the fusion paper's table: the best classifier of each modality and each fusion."""
    return _best_of_each(study, "view", "modalities", {}, ("auc", "kappa", "accuracy", "f1"))


def balances(study: DetectorStudy) -> TextTable:
    """Make the AC-GAN paper's table: the best classifier of each balancing method."""
    metrics = ("auc", "accuracy", "f1", "precision", "recall")
    return _best_of_each(study, "balance", "balancing", BALANCES, metrics)


def selections(study: DetectorStudy) -> TextTable:
    metrics = ("auc", "kappa", "accuracy", "f1")
    return _best_of_each(study, "selection", "selection", SELECTIONS, metrics)


def whole_session(study: DetectorStudy) -> TextTable:
    """Tabulate what whole-session statistics add. The table is empty unless they were asked for."""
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
    return [*agreed, as_text(winners(study)), as_text(auc_table(results)), *left_out]
