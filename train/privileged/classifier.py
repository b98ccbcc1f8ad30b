"""The networks and the loss of Makantasis, Melhart, Liapis and Yannakakis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...edge import Network
from ...edge.arrays import Floats, Ints
from ...edge.network import Dense
from ...edge.screen import Clips
from ..convolution import BATCH, PAPERS_UNITS, ConvStack, levels, papers_network
from ..data import Data
from ..fit import AdamW, Stack, he_layers
from ..scaling import front
from .lab import Views
from .protocol import MAX_EPOCHS, PATIENCE

RATE = 1e-3
DROPOUT = 0.1
COLUMN_UNITS = 128


@dataclass(frozen=True, eq=False)
class View:
    """One kind of information about the training, validation and test windows."""

    parts: tuple[Callable[[Ints], Floats], ...]  # which windows -> what the stream reads
    stream: Callable[[np.random.Generator], Stack]  # untrained, up to the penultimate layer
    dropout: float = 0.0


def columns_view(data: Data) -> View:
    """Each column's mean and mean gradient over the window, into one hidden layer."""
    inputs = front(data)

    def summary(windows: Floats) -> Floats:
        x = inputs(windows, np.float32).reshape(len(windows), inputs.window_ticks, -1)
        return np.hstack([x.mean(axis=1), x[:, -1] - x[:, 0]])

    parts = [samples.through(summary) for samples in data.parts.values()]
    widths = [parts[0].shape[1], COLUMN_UNITS]
    return View(tuple(x.__getitem__ for x in parts), lambda rng: Stack(he_layers(widths, rng), 0))


def pixels_view(data: Data, frames: int) -> View:
    def stream(rng: np.random.Generator) -> Stack:
        network = papers_network(frames, [PAPERS_UNITS], 2, rng)
        body = network.with_dense(network.dense[:-1])
        return ConvStack(body, standard=levels(body, data.train.windows))

    return View(tuple(part.windows.__getitem__ for part in data.parts.values()), stream, DROPOUT)


def student_loss(logits: Tensor, high: Tensor, taught: Tensor | None, alpha: float) -> Tensor:
    """(1 - alpha) * cross-entropy + alpha * KL(student || teacher). `taught` is logits too."""
    own = logits.log_softmax(dim=1)
    hard = torch.nn.functional.nll_loss(own, high)
    if taught is None:
        return hard
    soft = (own.exp() * (own - taught.log_softmax(dim=1))).sum(dim=1).mean()
    return (1 - alpha) * hard + alpha * soft


class Classifier:
    """A stream for each view. Their last hidden layers are joined, and feed two outputs."""

    def __init__(
        self, views: Sequence[View], labels: Sequence[Floats], seed: Sequence[int]
    ) -> None:
        """The same `seed` gives the same first weights and batches, so comparisons are paired."""
        self._views, self._rng = views, np.random.default_rng(seed)
        self._labels = [torch.from_numpy(part[:, 0]).long() for part in labels]
        self._streams = [view.stream(self._rng) for view in views]
        (head,) = he_layers([sum(len(s.biases[-1]) for s in self._streams), 2], self._rng)
        self._head = Stack([replace(head, weight=head.weight * 0.1)], 0)
        self.epochs = 0

    def _logits(self, part: int, which: Ints, dropping: bool = False) -> Tensor:
        hidden = []
        for view, stream in zip(self._views, self._streams, strict=True):
            x = stream(view.parts[part](which)).relu()
            if dropping and view.dropout:
                kept = self._rng.random(x.shape, np.float32) >= view.dropout
                x = x * torch.from_numpy(kept) / (1 - view.dropout)
            hidden.append(x)
        return self._head(torch.cat(hidden, dim=1))

    @torch.no_grad()
    def logits(self, part: int) -> Tensor:
        """[n, 2] for the training (0), validation (1) or test (2) windows."""
        batches = _batches(np.arange(len(self._labels[part])))
        return torch.cat([self._logits(part, batch) for batch in batches])

    def probabilities(self, part: int) -> Floats:
        """Of high arousal, [n]."""
        return self.logits(part).softmax(dim=1)[:, 1].numpy()

    def fit(
        self, teacher: Classifier | None = None, alpha: float = 0.0, max_epochs: int = MAX_EPOCHS
    ) -> Classifier:
        """Until the validation loss has not fallen for PATIENCE epochs. Keeps the best weights."""
        stacks = [*self._streams, self._head]
        parameters = [tensor for stack in stacks for tensor in (*stack.weights, *stack.biases)]
        optimiser, (high, validation, _) = AdamW(parameters, RATE), self._labels
        taught, checking = (teacher.logits(part) if teacher else None for part in (0, 1))
        best, best_loss, best_epoch = parameters, np.inf, 0
        while self.epochs < min(max_epochs, best_epoch + PATIENCE):
            for batch in _batches(self._rng.permutation(len(high))):
                soft = None if taught is None else taught[batch]
                logits = self._logits(0, batch, dropping=True)
                optimiser.descend(student_loss(logits, high[batch], soft, alpha))
            self.epochs += 1
            if (
                loss := student_loss(self.logits(1), validation, checking, alpha).item()
            ) < best_loss:
                best, best_loss = [tensor.detach().clone() for tensor in parameters], loss
                best_epoch = self.epochs
        for tensor, kept in zip(parameters, best, strict=True):
            tensor.detach().copy_(kept)
        return self

    def network(self) -> Network:
        """A model of pixels alone, whose one output is the probability of high arousal."""
        (stream,), (head,) = self._streams, self._head.layers()
        assert isinstance(stream, ConvStack)
        last = Dense(np.diff(head.weight, axis=0), np.diff(head.bias), "sigmoid")
        return stream.network().with_dense([*stream.layers(), last])


class Experiment:
    """The networks of one fold. Each learns from its training players, and stops by the next."""

    def __init__(self, views: Views, seed: Sequence[int], max_epochs: int = MAX_EPOCHS) -> None:
        self.data, self._seed, self._max_epochs = views.student, [*seed, 9], max_epochs
        clips = self.data.train.windows
        self._lab = columns_view(views.privileged_only)
        self._wild = (
            pixels_view(self.data, clips.frames)
            if isinstance(clips, Clips)
            else columns_view(self.data)
        )

    def _fitted(self, *views: View, alpha: float = 0.0) -> Classifier:
        model = Classifier(views, [part.labels for part in self.data.parts.values()], self._seed)
        return model.fit(self.teacher if alpha else None, alpha, self._max_epochs)

    @cached_property
    def teacher(self) -> Classifier:
        """It sees only the privileged columns."""
        return self._fitted(self._lab)

    def student(self, alpha: float) -> Classifier:
        """With an alpha of 0, it has no teacher."""
        return self._fitted(self._wild, alpha=alpha)

    def fusion(self) -> Classifier:
        return self._fitted(self._wild, self._lab)


def _batches(order: Ints) -> list[Ints]:
    return np.split(order, range(BATCH, len(order), BATCH))
