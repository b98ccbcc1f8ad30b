"""A network has to beat these baselines. All are variance matched, as a CCC loss would do."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from ...edge import Floats, Samples
from ...edge.metrics import ccc
from ..data.dataset import TraceData
from ..data.scaling import input_scaling
from ..nn.layers import VarianceMatch
from .scoring import Predict


def _best(raw: Callable[[Samples], Floats], train: Samples, validation: Samples) -> Predict:
    """Pick the best on validation players of the models that `raw` evaluates, [models, n]."""
    matches = [VarianceMatch.fit(fitted, train.labels) for fitted in raw(train)]
    predicted = zip(matches, raw(validation), strict=True)
    best = int(np.argmax([ccc(match(found), validation.labels) for match, found in predicted]))
    return lambda samples: matches[best](raw(samples)[best])


def clock(data: TraceData) -> Predict:
    """Fit a straight line in the time since the session began."""
    seconds, labels = data.train.seconds, data.train.labels
    sign = np.sign((seconds - seconds.mean()) @ labels)
    match = VarianceMatch.fit(sign * seconds, labels)
    return lambda samples: match(sign * samples.seconds)


def ridge(data: TraceData) -> Predict:
    """Fit ridge regression to the scaled window. Validation players choose the penalty."""
    inputs = input_scaling(data)
    train = data.train.at_most(2**24 // inputs.outputs)
    x, y = train.predict_with(inputs), train.labels - train.labels.mean()
    x -= x.mean(axis=0)
    wide = x.shape[1] > len(x)  # solve in whichever space is smaller
    values, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    penalties = len(x) * np.logspace(-5, 1, 13)
    projected = vectors.T @ (y if wide else x.T @ y)
    solved = vectors @ (projected[:, None] / (values[:, None] + penalties))
    weights = x.T @ solved if wide else solved  # [inputs, penalties]
    return _best(lambda s: s.predict_with(lambda w: inputs(w) @ weights).T, train, data.validation)


def boosting(data: TraceData) -> Predict:
    """Fit gradient boosting to the scaled window. Validation players choose depth and rounds."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    inputs = input_scaling(data)
    train = data.train.at_most(min(8192, 2**22 // inputs.outputs))
    x = train.predict_with(inputs)
    models = [
        HistGradientBoostingRegressor(
            learning_rate=0.05,
            max_iter=160,
            max_depth=depth,
            min_samples_leaf=max(5, len(x) // 100),
            max_features=0.3,
            max_bins=63,
            early_stopping=False,
            random_state=0,
        ).fit(x, train.labels)
        for depth in (2, 4)
    ]

    def every_twentieth(windows: Floats) -> Floats:
        scaled = inputs(windows)
        stages = [islice(model.staged_predict(scaled), 19, None, 20) for model in models]
        return np.stack([found for model in stages for found in model], axis=1)

    return _best(lambda samples: samples.predict_with(every_twentieth).T, train, data.validation)


Baseline = Callable[[TraceData], Predict]
# A build shows only the quick ones. Boosting would take as long as the training.
QUICK_BASELINES: dict[str, Baseline] = {"clock": clock, "ridge": ridge}
BASELINES: dict[str, Baseline] = {**QUICK_BASELINES, "boosting": boosting}
