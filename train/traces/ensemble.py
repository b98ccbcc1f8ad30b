"""The default recipe's teacher is the average of ridge regression and extremely randomised trees.

Both learn from labels that are standardised within each session. How high a trace sits, and how
far it swings, is mostly the labeller's habit, and a model that fits it learns to tell players
apart.
"""

from dataclasses import replace

import numpy as np

from ...edge import Floats, Samples
from ..data.dataset import TraceData
from ..data.scaling import input_scaling, window_means
from ..nn.layers import VarianceMatch
from .baselines import ridge
from .scoring import Predict

_TREES = 40
_LEAF_SHARE = 0.03  # of the windows; smaller leaves learn single players


def standardised(samples: Samples) -> Samples:
    """Shift and scale each session's labels to the mean and variance of all the labels."""
    session = np.unique(samples.sessions, return_inverse=True)[1]

    def mean(values: Floats) -> Floats:
        return (np.bincount(session, values) / np.bincount(session))[session]

    centred = samples.labels - mean(samples.labels)
    # The floor keeps a session that barely moves from being blown up.
    scores = centred / np.maximum(np.sqrt(mean(centred**2)), max(centred.std() / 4, 1e-12))
    labels = VarianceMatch.fit(scores, samples.labels)(scores)
    return replace(samples, labels=labels.astype(np.float32))


def _trees(data: TraceData, seed: int) -> Predict:
    from sklearn.ensemble import ExtraTreesRegressor

    means, train = window_means(input_scaling(data)), data.train.at_most(8192)
    x = train.predict_with(means)
    forest = ExtraTreesRegressor(
        _TREES, min_samples_leaf=_LEAF_SHARE, max_features=min(64, x.shape[1]), random_state=seed
    ).fit(x, train.labels)
    match = VarianceMatch.fit(forest.predict(x), train.labels)
    return lambda samples: match(forest.predict(samples.predict_with(means)))


def ensemble(data: TraceData, seed: int) -> Predict:
    data = replace(data, train=standardised(data.train))
    members = ridge(data), _trees(data, seed)
    return lambda samples: np.mean([member(samples) for member in members], axis=0)
