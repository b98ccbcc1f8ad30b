"""An auxiliary classifier GAN (AC-GAN) for tables serves here as a sampler and as a classifier.

The paper gives the procedure, but no sizes or training settings, so those are ours.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import torch
from imblearn.over_sampling.base import BaseOverSampler
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ...edge import Dense, Floats, Ints
from ..nn.layers import forward, he_layers
from ..nn.loop import Schedule, descend, run_to_end
from ..nn.stack import Stack

STEPS = 600
BATCH = 50  # the paper's: rows in each candidate batch
CANDIDATES = 10  # the paper's: batches from which the filter keeps one
_NOISE = 16
_HIDDEN = (64, 64)
_TRAINING_BATCH = 128
_Round = tuple[Ints, torch.Tensor, torch.Tensor]  # real rows, generated rows, and noise for both
_CRITIC_RATE, _GENERATOR_RATE = 1e-2, 4e-3  # the discriminator has to keep ahead
_CLASS_WEIGHT = 0.1  # with more, the generator exaggerates what tells the classes apart
_INSTANCE_NOISE = (
    0.05  # noise on what the discriminator sees, so that it can't learn a few rows by heart
)
_GRADIENT_PENALTY = (
    0.2  # a penalty on the discriminator's gradient; without it the pair circle for ever
)


@dataclass(frozen=True, eq=False)
class Gan:
    """A Gan is a trained pair of networks, for rows in -1..1 and classes numbered from 0."""

    generator: Sequence[Dense]  # noise, then the class one-hot -> a row, before its tanh
    discriminator: Sequence[Dense]  # a row -> the logit that it is real, then each class's

    @classmethod
    def train(cls, x: Floats, y: Ints, rng: np.random.Generator, steps: int = STEPS) -> Self:
        classes, width, size = int(y.max()) + 1, x.shape[1], _TRAINING_BATCH
        middle = np.arctanh(0.95 * x.mean(axis=0))
        generator = _stack([_NOISE + classes, *_HIDDEN, width], middle, rng)
        critic = _stack([width, *_HIDDEN, 1 + classes], np.zeros(1 + classes), rng)
        # Each class is drawn equally often, or the rare one would hardly be learnt.
        batches = rng.choice(len(x), (steps, size), p=1 / (classes * np.bincount(y)[y]))
        rows, labels = torch.tensor(x, dtype=torch.float32), torch.tensor(y, dtype=torch.int64)
        is_real = torch.cat([torch.ones(size), torch.zeros(size)])

        def loss(found: torch.Tensor, real: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
            source = binary_cross_entropy_with_logits(found[:, 0], real)
            return source + _CLASS_WEIGHT * cross_entropy(found[:, 1:], wanted)

        def rounds() -> Iterator[_Round]:
            for batch in batches:
                noise = torch.from_numpy(rng.standard_normal((2 * size, width), np.float32))
                fake = generator(_latents(y[batch], classes, rng)).tanh()
                yield batch, fake, _INSTANCE_NOISE * noise

        def critic_loss(drawn: _Round) -> torch.Tensor:
            batch, fake, noise = drawn
            both = (torch.cat([rows[batch], fake.detach()]) + noise).requires_grad_()
            found = critic(both)
            (slopes,) = torch.autograd.grad(found[:, 0].sum(), both, create_graph=True)
            penalty = _GRADIENT_PENALTY * slopes.square().sum(dim=1).mean()
            return loss(found, is_real, labels[batch].repeat(2)) + penalty

        def generator_loss(drawn: _Round) -> torch.Tensor:
            batch, fake, noise = drawn
            return loss(critic(fake + noise[size:]), is_real[:size], labels[batch])

        schedule, (first, second) = Schedule(_CRITIC_RATE, steps, momentum=0.0), tee(rounds())
        critic_steps = descend(critic.parameters, critic_loss, first, schedule)
        schedule = replace(schedule, rate=_GENERATOR_RATE)
        generator_steps = descend(generator.parameters, generator_loss, second, schedule)
        run_to_end(zip(critic_steps, generator_steps, strict=True))  # they take turns on each round
        return cls(generator.layers(), critic.layers())

    def generate(self, label: int, count: int, rng: np.random.Generator) -> Floats:
        classes = len(self.discriminator[-1].bias) - 1
        return np.tanh(forward(self.generator, _latents(np.full(count, label), classes, rng)))

    def filtered(
        self,
        label: int,
        count: int,
        real: Floats,
        rng: np.random.Generator,
        batch: int = BATCH,
        candidates: int = CANDIDATES,
    ) -> Floats:
        """Generate batches that are each the closest of several to `real`, the class's own rows."""
        real, kept = np.sort(real, axis=0), [real[:0]]
        for _ in range(0, count, batch):
            drawn = self.generate(label, candidates * batch, rng).reshape(candidates, batch, -1)
            kept.append(drawn[wasserstein(drawn, real).argmin()])
        return np.vstack(kept)[:count]

    def classifier(self, x: Floats, y: Ints, rng: np.random.Generator) -> list[Dense]:
        """Return the discriminator with only its class outputs, trained further on these rows."""
        *body, last = self.discriminator
        stack = Stack([*body, replace(last, weight=last.weight[1:], bias=last.bias[1:])])
        rows, labels = torch.tensor(x, dtype=torch.float32), torch.tensor(y, dtype=torch.int64)

        def loss(batch: Ints) -> torch.Tensor:
            return cross_entropy(stack(rows[batch]), labels[batch])

        batches = rng.integers(len(x), size=(100, _TRAINING_BATCH))
        schedule = Schedule(1e-3, len(batches), decay=1.0)
        run_to_end(descend(stack.parameters, loss, batches, schedule))
        return stack.layers()


def _stack(widths: Sequence[int], bias: Floats, rng: np.random.Generator) -> Stack:
    """Draw a network whose outputs start close to `bias`."""
    *body, last = he_layers(widths, rng)
    return Stack([*body, replace(last, weight=last.weight * 0.2, bias=bias)])


def _latents(labels: Ints, classes: int, rng: np.random.Generator) -> Floats:
    noise = rng.standard_normal((len(labels), _NOISE), np.float32)
    return np.hstack([noise, 2 * np.eye(classes, dtype=np.float32)[labels]])


def wasserstein(batches: Floats, real: Floats) -> Floats:
    """Return each batch's Wasserstein distance from sorted `real`, averaged over features.

    `batches` is [batches, rows, features]. The distance is the area between two quantile
    functions, which step at the same places for every feature.
    """
    n, m = batches.shape[1], len(real)
    edges = np.union1d(np.arange(n + 1) * m, np.arange(m + 1) * n)
    apart = np.sort(batches, axis=1)[:, edges[:-1] // m] - real[edges[:-1] // n]
    distances: Floats = np.abs(apart).mean(axis=2) @ np.diff(edges) / (n * m)
    return distances


def _rng_from(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(check_random_state(random_state).randint(2**31))


_COUNT = [Interval(Integral, 1, None, closed="left")]


class ACGAN(BaseOverSampler):  # type: ignore[misc]
    """ACGAN over-samples with an AC-GAN, wherever imbalanced-learn's SMOTE could stand.

    With `wasserstein`, each batch of `batch_size` new rows is the closest of `candidates` to the
    class's real rows. New rows follow the old ones, and stay within each column's range.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseOverSampler._parameter_constraints,
        "wasserstein": ["boolean"],
        **dict.fromkeys(("batch_size", "candidates", "steps"), _COUNT),
    }

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: Any = None,
        wasserstein: bool = True,
        batch_size: int = BATCH,
        candidates: int = CANDIDATES,
        steps: int = STEPS,
    ) -> None:
        super().__init__(sampling_strategy=sampling_strategy)
        self.random_state = random_state
        self.wasserstein = wasserstein
        self.batch_size = batch_size
        self.candidates = candidates
        self.steps = steps

    def _fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        rng, rows = _rng_from(self.random_state), X.toarray() if sparse.issparse(X) else X
        self.scaler_ = MinMaxScaler((-1, 1), clip=True).fit(rows)
        self.classes_, codes = np.unique(y, return_inverse=True)
        x = self.scaler_.transform(rows)
        self.gan_ = Gan.train(x, codes, rng, self.steps)

        made, labels = [rows], [y]
        for label, count in self.sampling_strategy_.items():
            if count:
                code = int(np.searchsorted(self.classes_, label))
                sizes = self.batch_size, self.candidates if self.wasserstein else 1
                new = self.gan_.filtered(code, count, x[codes == code], rng, *sizes)
                new = self.scaler_.inverse_transform(new.astype(x.dtype))
                new = new.clip(self.scaler_.data_min_, self.scaler_.data_max_)
                made.append((new if X.dtype.kind == "f" else new.round()).astype(X.dtype))
                labels.append(np.full(count, label, y.dtype))
        resampled = np.vstack(made)
        return type(X)(resampled) if sparse.issparse(X) else resampled, np.hstack(labels)


class ACGANClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """This classifier is an AC-GAN's discriminator, trained further on the rows it balanced."""

    def __init__(
        self, *, random_state: Any = None, wasserstein: bool = True, steps: int = STEPS
    ) -> None:
        self.random_state = random_state
        self.wasserstein = wasserstein
        self.steps = steps

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.sampler_ = ACGAN(**self.get_params())
        X, codes = self.sampler_.fit_resample(X, codes)
        x, rng = self.sampler_.scaler_.transform(X), _rng_from(self.random_state)
        self.layers_ = self.sampler_.gan_.classifier(x, codes, rng)
        return self

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        x = self.sampler_.scaler_.transform(validate_data(self, X, reset=False))
        probabilities: Floats = special.softmax(forward(self.layers_, x), axis=1)
        return probabilities

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
