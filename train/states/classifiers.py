"""This module balances the classes, fits the classifiers, and calibrates them to the true rates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from imblearn.over_sampling import SMOTE, RandomOverSampler
from scipy import optimize, special
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from ...edge import Bools, Floats
from ..nn.layers import forward
from .acgan import Gan

TREES = 80
FINAL_TREES = 320  # a smoother forest is easier for a network to follow

Classifier = Callable[[Floats], Floats]  # [n, features] -> [n] log-odds, so that 0 is undecided


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A TrainingSet holds real rows, scaled and selected, and the one GAN fitted to them."""

    x: Floats
    y: Bools
    seed: int
    trees: int = TREES

    @cached_property
    def gan(self) -> Gan:
        return Gan.train(self.x, self.y.astype(int), np.random.default_rng([self.seed, 5]))

    def balanced(self, how: str) -> tuple[Floats, Bools]:
        """Return the real rows, followed by as many new ones as the rarer class lacks."""
        x, y, rng = self.x, self.y, np.random.default_rng([self.seed, 6])
        rare = bool(y.mean() < 0.5)
        real = x[y == rare]
        lacking = len(x) - 2 * len(real)
        if how == "none" or not lacking:
            return x, y
        if how == "acgan":
            made = self.gan.generate(int(rare), lacking, rng)
        elif how == "acgan-w":
            made = self.gan.filtered(int(rare), lacking, real, rng)
        else:
            sampler = RandomOverSampler(random_state=self.seed)
            if how == "smote" and len(real) > 1:
                sampler = SMOTE(random_state=self.seed, k_neighbors=min(5, len(real) - 1))
            made = sampler.fit_resample(x, y)[0][len(x) :]
        return np.vstack([x, made]), np.append(y, np.full(lacking, rare))

    def fit(self, classifier: str, balance: str) -> Classifier:
        x, y = self.balanced(balance)
        if classifier == "discriminator":
            layers = self.gan.classifier(x, y.astype(int), np.random.default_rng([self.seed, 7]))
            return lambda rows: np.diff(forward(layers, rows))[:, 0]
        fit = partial(_forest, trees=self.trees) if classifier == "forest" else _FITS[classifier]
        return fit(x.astype(np.float64), y, self.seed)


def _svm(x: Floats, y: Bools, seed: int) -> Classifier:
    model: Classifier = SVC(C=0.3, gamma=1 / x.shape[1]).fit(x, y).decision_function
    return model


def _forest(x: Floats, y: Bools, seed: int, trees: int) -> Classifier:
    # A player's windows are alike, so trees that saw many rows would learn players, not states.
    forest = RandomForestClassifier(
        trees,
        max_features=min(2, x.shape[1]),
        max_samples=min(500, max(len(x) // 2, min(len(x), 50))),
        min_samples_leaf=int(np.clip(len(x) // 40, 1, 5)),
        random_state=seed,
    ).fit(x, y)
    return lambda rows: special.logit(0.01 + 0.98 * forest.predict_proba(rows)[:, 1])


def _bayes(x: Floats, y: Bools, seed: int) -> Classifier:
    # The noise keeps a feature that is constant in one class from deciding alone.
    blurred = x + np.random.default_rng(seed).normal(0, 0.02, x.shape)
    model = GaussianNB().fit(blurred, y)
    return lambda rows: np.diff(model.predict_joint_log_proba(rows))[:, 0]


def _logistic(x: Floats, y: Bools, seed: int) -> Classifier:
    model: Classifier = LogisticRegression(max_iter=300).fit(x, y).decision_function
    return model


def _mlp(x: Floats, y: Bools, seed: int) -> Classifier:
    epochs = int(np.clip(80_000 // len(x), 10, 60))
    model = MLPClassifier(
        (32,),
        alpha=0.1,
        batch_size=min(200, len(x)),
        learning_rate_init=1e-2,
        tol=1e9,  # no epoch counts as progress, so it stops after this many, without a warning
        n_iter_no_change=epochs,
        random_state=seed,
    ).fit(x, y)
    return lambda rows: special.logit(model.predict_proba(rows)[:, 1].clip(1e-12, 1 - 1e-12))


_FITS = {"svm": _svm, "bayes": _bayes, "logistic": _logistic, "mlp": _mlp}


def vote(log_odds: Sequence[Floats]) -> Floats:
    """Return the log-odds of the members' mean confidence, which is Late Fusion."""
    members = np.array(log_odds, np.float64)
    yes, no = (special.logsumexp(special.log_expit(x), axis=0) for x in (members, -members))
    return np.asarray(yes - no)


@dataclass(frozen=True)
class Calibration:
    """Calibration is Platt scaling, from a model of balanced rows to log-odds among real ones."""

    slope: float
    offset: float

    @classmethod
    def fit(cls, log_odds: Floats, y: Bools) -> Self:
        """Fit to the log-odds of real rows, from models that never saw those rows' players."""
        x = _compress(log_odds)
        spread = float(x.std()) or 1.0
        fitted = LogisticRegression().fit(x[:, None] / spread, y).coef_.item()
        slope = max(fitted, 0.05) / spread  # a detector at chance still keeps its order

        def excess(offset: float) -> float:
            return float(special.expit(slope * x + offset).mean() - y.mean())

        reach = 40 + slope * np.abs(x).max()
        return cls(slope, optimize.brentq(excess, -reach, reach))

    def __call__(self, log_odds: Floats) -> Floats:
        return self.slope * _compress(log_odds) + self.offset


def _compress(log_odds: Floats) -> Floats:
    """Compress extreme log-odds, such as naive Bayes's billion to one, and keep their order."""
    return 4 * np.arcsinh(np.asarray(log_odds, np.float64) / 4)
