"""A detector has to beat these baselines."""

from collections.abc import Callable

import numpy as np
from scipy import special
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ...edge import Bools, Floats, Samples

StateBaseline = Callable[[Samples], Floats]  # -> [n] log-odds


def clock(train: Samples, present: Bools) -> StateBaseline:
    """Fit a forest that knows only the time since the session began, and so finds any schedule."""
    leaf = max(10, len(train) // 100)
    forest = RandomForestClassifier(30, min_samples_leaf=leaf, random_state=0)
    forest.fit(train.seconds[:, None], present)
    return lambda samples: special.logit(
        forest.predict_proba(samples.seconds[:, None])[:, 1].clip(1e-3, 1 - 1e-3)
    )


def logistic(train: Samples, present: Bools) -> StateBaseline:
    """Fit logistic regression to each feature's mean, deviation and slope over the window."""
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300))
    model.fit(train.predict_with(_summary), present)
    return lambda samples: model.decision_function(samples.predict_with(_summary))


def _summary(windows: Floats) -> Floats:
    x, steps = windows.astype(np.float64), np.linspace(-1, 1, windows.shape[1])
    return np.hstack([x.mean(axis=1), x.std(axis=1), steps @ x])


BASELINES = {"clock": clock, "logistic": logistic}
