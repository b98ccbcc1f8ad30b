"""This module holds the estimator of a trace from the screen."""

from collections.abc import Sequence

import numpy as np

from ...edge import Network
from ..data.dataset import TraceData
from ..estimator import Fitted
from ..findings import DetectorStudy
from ..nn.convolution import ConvStack, input_moments, untrained_network
from ..nn.stack import Stack
from ..privileged.networks import Branch
from ..privileged.traces import PrivilegedEstimator
from ..traces.baselines import clock
from ..traces.estimator import TraceEstimator, fitted_trace
from . import recipe
from .pruning import FilterPruning


class PixelEstimator(TraceEstimator):
    """A PixelEstimator trains a convolutional network. `with_teacher` adds a teacher."""

    def _train(self, data: TraceData, rng: np.random.Generator) -> Network:
        return recipe.train(data, self.hidden, rng)

    def restore(
        self, data: TraceData, network: Network, study: DetectorStudy | None = None
    ) -> Fitted:
        pruning = FilterPruning(network, data.train, data.validation, self.seed)
        baselines = {"clock": clock, "ridge": recipe.ridge}
        return fitted_trace(data, pruning, baselines, calibration_windows=128)

    def with_teacher(self, alpha: float | None = None) -> PrivilegedEstimator:
        """Return this estimator with a teacher. Each alpha costs a training, so two are tried."""
        return PrivilegedEstimator(self, alpha, (0.0, 0.8), screen_branch)


def screen_branch(data: TraceData, hidden: Sequence[int]) -> Branch:
    """Make a branch that is the paper's convolutional network, with its dropout."""
    frames = data.screen[0]

    def stream(rng: np.random.Generator) -> Stack:
        network = untrained_network(frames, hidden, 2, rng)
        body = network.with_dense(network.dense[:-1])
        return ConvStack(body, standard=input_moments(body, data.train.windows))

    front = untrained_network(frames, hidden, 2, np.random.default_rng(0)).front
    parts = [part.windows.__getitem__ for part in data.parts.values()]
    return Branch(parts, stream, front, dropout=0.1)
