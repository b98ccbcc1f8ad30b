"""What a network has to beat. Both are variance matched, as a CCC loss would make them."""

from collections.abc import Callable

import numpy as np

from ..edge.arrays import Floats
from ..edge.metrics import ccc
from ..edge.samples import Samples
from .data import Data
from .scaling import front

Baseline = Callable[[Samples], Floats]  # -> [n]


def _matching(fitted: Floats, labels: Floats) -> Callable[[Floats], Floats]:
    gain = labels.std() / fitted.std() if fitted.std() > 1e-12 else 0.0
    centre, level = fitted.mean(), labels.mean()
    return lambda raw: (raw - centre) * gain + level


def clock(data: Data) -> Baseline:
    """A straight line in the time since the session began."""
    seconds, labels = data.train.seconds, data.train.labels
    sign = np.sign((seconds - seconds.mean()) @ labels)
    match = _matching(sign * seconds, labels)
    return lambda samples: match(sign * samples.seconds)


def ridge(data: Data) -> Baseline:
    """Ridge regression on the scaled window, with its penalty chosen on validation players."""
    inputs = front(data)
    train = data.train.at_most(2**24 // inputs.outputs)
    x, y = train.through(inputs), train.labels - train.labels.mean()
    x -= x.mean(axis=0)
    wide = x.shape[1] > len(x)  # solve in whichever space is smaller
    values, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    penalties = len(x) * np.logspace(-5, 1, 13)
    projected = vectors.T @ (y if wide else x.T @ y)
    solved = vectors @ (projected[:, None] / (values[:, None] + penalties))
    weights = x.T @ solved if wide else solved  # [inputs, penalties]

    def raw(samples: Samples) -> Floats:
        return samples.through(lambda windows: inputs(windows) @ weights).T

    matches = [_matching(fitted, train.labels) for fitted in raw(train)]
    scores = [
        ccc(match(found), data.validation.labels)
        for match, found in zip(matches, raw(data.validation), strict=True)
    ]
    best = int(np.argmax(scores))
    return lambda samples: matches[best](raw(samples)[best])
