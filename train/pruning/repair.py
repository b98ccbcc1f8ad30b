"""The np-vr and bp-vr pruners share this repair: player weights, and knowledge distillation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...edge import Floats, Ints, Network, Samples
from ..nn.layers import fold_scaling, forward, with_output
from ..nn.loop import Schedule
from ..nn.stack import Stack
from .options import Variance

RIDGE = 1e-4  # of the mean variance; neighbouring ticks are all but collinear


@dataclass(frozen=True, eq=False)
class Teacher:
    """A Teacher holds the dense network and its activations on training players, but no labels."""

    network: Network
    values: list[Floats]  # each Dense layer's input, then the unclipped output; [n, width]
    players: Ints  # [n], from 0 with no number skipped

    @classmethod
    def observe(cls, network: Network, samples: Samples) -> Self:
        samples = samples.at_most(min(8192, 2**25 // max(network.widths())))
        values = [samples.predict_with(lambda windows: network.front(windows, np.float32))]
        for layer in with_output(network.dense, "linear"):
            values.append(layer(values[-1]))
        return cls(network, values, np.unique(samples.players, return_inverse=True)[1])

    def _inputs(self, student: Network) -> Floats:
        """Return the student's inputs. Its front is the teacher's and one more Select."""
        return student.front.layers[-1](self.values[0])

    def imitated_by(self, student: Network) -> Floats:
        """Return the student's unclipped outputs for the teacher's rows."""
        return forward(with_output(student.dense, "linear"), self._inputs(student))

    def distil(
        self, student: Network, weights: Floats, steps: int, rng: np.random.Generator
    ) -> Network:
        """Train the student briefly on the teacher's outputs. A weight that is zero stays zero."""
        x = self._inputs(student)
        centre, one = weights @ x, np.ones(x.shape[1], np.float32)
        x, centred = x - centre, [fold_scaling(student.dense[0], -centre, one), *student.dense[1:]]
        stack = Stack(Stack(centred).equalised(x))
        stack.hold_zeros()
        # Adam moves every weight alike, so a neuron with more inputs needs smaller steps.
        widest = max(np.count_nonzero(layer.weight, axis=1).max() for layer in student.dense[1:])
        schedule = Schedule(1e-2 * min(1, 64 / max(int(widest), 1)), ramp_steps=steps)
        batches = rng.choice(len(x), (steps, 256), p=weights / weights.sum(dtype=np.float64))
        first, *rest = stack.regress(x, self.values[-1], batches, schedule)
        return student.with_dense([fold_scaling(first, centre, one), *rest])

    def player_weights(self, errors: Floats | None = None, power: float = 1.0) -> Floats:
        """Return [n] weights that sum to 1. Players weigh alike, unless their error is above usual.

        Those weigh their ratio to the usual, up to four, raised to `power`.
        """
        counts = np.bincount(self.players)
        shares = np.ones(len(counts))
        if errors is not None:
            by_player = np.bincount(self.players, errors) / counts
            ratios = np.clip(by_player / max(by_player.mean(), 1e-30), 1, 4)
            shares = ratios ** np.clip(power, -16, 16)
        weights: Floats = (shares / counts / shares.sum())[self.players].astype(np.float32)
        return weights


def reweighted(
    teacher: Teacher, refit: Callable[[Floats], Network], variance: Variance
) -> tuple[Network, Floats]:
    """Refit with sample weights that favour no player, and return the network and the weights.

    A first pass weighs players alike. The second weighs up those whom the first served worst.
    """
    first = refit(alike := teacher.player_weights())
    if not variance.weight:
        return first, alike
    errors = (np.abs(teacher.imitated_by(first) - teacher.values[-1]) ** variance.power).sum(axis=1)
    weights = teacher.player_weights(errors, variance.weight)
    return refit(weights), weights
