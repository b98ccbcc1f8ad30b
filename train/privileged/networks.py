"""The networks and the losses of Makantasis, Melhart, Liapis and Yannakakis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...edge import Network
from ...edge.arrays import Floats, Ints
from ...edge.network import Dense
from ...edge.screen import Clips
from ..data.scaling import front
from ..data.windows import Data
from ..nn.convolution import BATCH, ConvStack, levels, papers_network
from ..nn.fit import AdamW, Stack, he_layers, with_output
from . import PIXEL_UNITS
from .lab import Views
from .protocol import MAX_EPOCHS, PATIENCE

RATE = 1e-3
DROPOUT = 0.1
COLUMN_UNITS = 128
TRAIN, VALIDATION, TEST = range(3)

# The part and which of its windows, then their penultimate layer and their outputs.
Loss = Callable[[int, Ints, Tensor, Tensor], Tensor]


@dataclass(frozen=True, eq=False)
class View:
    """One kind of information about the training, validation and test windows."""

    parts: Sequence[Callable[[Ints], Floats]]  # which windows -> what the stream reads
    stream: Callable[[np.random.Generator], Stack]  # untrained, up to the penultimate layer
    front: Network | None = None  # what prepares the stream's input, if a device can
    dropout: float = 0.0


def summary_view(data: Data, units: int = COLUMN_UNITS) -> View:
    """Each column's mean and mean gradient over the window, into one hidden layer."""
    inputs = front(data)

    def summary(windows: Floats) -> Floats:
        x = inputs(windows, np.float32).reshape(len(windows), inputs.window_ticks, -1)
        return np.hstack([x.mean(axis=1), x[:, -1] - x[:, 0]])

    parts = [samples.through(summary) for samples in data.parts.values()]
    widths = [parts[0].shape[1], units]
    return View([x.__getitem__ for x in parts], lambda rng: Stack(he_layers(widths, rng), 0))


def window_view(data: Data, hidden: Sequence[int]) -> View:
    """The window as a game gives it: pixels, or columns."""
    windows = [part.windows for part in data.parts.values()]
    if not isinstance(clips := data.train.windows, Clips):
        inputs = front(data)
        parts = [lambda which, w=w: inputs(w[which], np.float32) for w in windows]
        return View(parts, lambda rng: Stack(he_layers([inputs.outputs, *hidden], rng), 0), inputs)

    def stream(rng: np.random.Generator) -> Stack:
        network = papers_network(clips.frames, hidden, 2, rng)
        body = network.with_dense(network.dense[:-1])
        return ConvStack(body, standard=levels(body, clips))

    pixels = papers_network(clips.frames, hidden, 2, np.random.default_rng(0)).front
    return View([w.__getitem__ for w in windows], stream, pixels, DROPOUT)


class Model:
    """A stream for each view. Their last hidden layers are joined, and feed the outputs."""

    def __init__(
        self, views: Sequence[View], data: Data, outputs: int, seed: Sequence[int]
    ) -> None:
        """The same `seed` gives the same first weights and batches, so comparisons are paired."""
        self._views, self._rng = views, np.random.default_rng(seed)
        self._counts = list(map(len, data.parts.values()))
        self._streams = [view.stream(self._rng) for view in views]
        (head,) = he_layers([sum(len(s.biases[-1]) for s in self._streams), outputs], self._rng)
        self._head = Stack([replace(head, weight=head.weight * 0.1)], 0)
        self.epochs = 0

    def _forward(self, part: int, which: Ints, dropping: bool = False) -> tuple[Tensor, Tensor]:
        hidden, thinned = [], []
        for view, stream in zip(self._views, self._streams, strict=True):
            hidden.append(x := stream(view.parts[part](which)).relu())
            if dropping and view.dropout:
                kept = self._rng.random(x.shape, np.float32) >= view.dropout
                x = x * torch.from_numpy(kept) / (1 - view.dropout)
            thinned.append(x)
        return torch.cat(hidden, dim=1), self._head(torch.cat(thinned, dim=1))

    @torch.no_grad()
    def __call__(self, part: int) -> tuple[Tensor, Tensor]:
        """The penultimate layer and the outputs, for every window of TRAIN, VALIDATION or TEST."""
        found = [self._forward(part, batch) for batch in _batches(np.arange(self._counts[part]))]
        hidden, outputs = map(torch.cat, zip(*found, strict=True))
        return hidden, outputs

    def fit(self, loss: Loss, max_epochs: int = MAX_EPOCHS) -> Model:
        """Until the validation loss has not fallen for PATIENCE epochs. Keeps the best weights."""
        stacks = [*self._streams, self._head]
        parameters = [tensor for stack in stacks for tensor in (*stack.weights, *stack.biases)]
        optimiser, every = AdamW(parameters, RATE), np.arange(self._counts[VALIDATION])
        best, best_loss, best_epoch = parameters, np.inf, 0
        while self.epochs < min(max_epochs, best_epoch + PATIENCE):
            for batch in _batches(self._rng.permutation(self._counts[TRAIN])):
                optimiser.descend(loss(TRAIN, batch, *self._forward(TRAIN, batch, dropping=True)))
            self.epochs += 1
            if (found := loss(VALIDATION, every, *self(VALIDATION)).item()) < best_loss:
                best, best_loss = [tensor.detach().clone() for tensor in parameters], found
                best_epoch = self.epochs
        for tensor, kept in zip(parameters, best, strict=True):
            tensor.detach().copy_(kept)
        return self

    def network(self) -> Network:
        """Of a model with one view. Two classes become one output: the second's probability."""
        (view,), (stream,), (last,) = self._views, self._streams, self._head.layers()
        assert view.front
        if len(last.bias) == 2:
            last = Dense(np.diff(last.weight, axis=0), np.diff(last.bias), "sigmoid")
        return view.front.with_dense([*with_output(stream.layers(), "relu"), last])


def _batches(order: Ints) -> list[Ints]:
    return np.split(order, range(BATCH, len(order), BATCH))


def class_loss(labels: Sequence[Floats], taught: Sequence[Tensor] = (), alpha: float = 0.0) -> Loss:
    """(1 - alpha) * cross-entropy + alpha * KL(student || teacher). `taught` is its logits."""
    high = [torch.from_numpy(part[:, 0]).long() for part in labels]

    def loss(part: int, which: Ints, hidden: Tensor, logits: Tensor) -> Tensor:
        own = logits.log_softmax(dim=1)
        hard = functional.nll_loss(own, high[part][which])
        if not alpha:
            return hard
        soft = (own.exp() * (own - taught[part][which].log_softmax(dim=1))).sum(dim=1).mean()
        return (1 - alpha) * hard + alpha * soft

    return loss


def trace_loss(labels: Sequence[Floats], taught: Sequence[Tensor] = (), alpha: float = 0.0) -> Loss:
    """(1 - alpha) * MSE + alpha * (1 - cosine). `taught` is the teacher's penultimate layer."""

    def loss(part: int, which: Ints, hidden: Tensor, outputs: Tensor) -> Tensor:
        hard = functional.mse_loss(outputs[:, 0], torch.from_numpy(labels[part][which]))
        if not alpha:
            return hard
        soft = 1 - torch.cosine_similarity(hidden, taught[part][which]).mean()
        return (1 - alpha) * hard + alpha * soft

    return loss


def trace_student(views: Views, hidden: Sequence[int], alpha: float, seed: int) -> Network:
    """The authors' later method for a trace (arXiv 2305.10919), on windows every half second."""
    every = max(1, round(0.5 / views.teacher.framing.tick_seconds))
    views = views.take([np.arange(0, len(part), every) for part in views.student.parts.values()])
    data, taught = views.student, []
    labels = [part.labels for part in data.parts.values()]
    if alpha:
        teacher = Model([summary_view(views.privileged_only, hidden[-1])], data, 1, [seed, 13])
        teacher.fit(trace_loss(labels))
        taught = [teacher(part)[0] for part in (TRAIN, VALIDATION)]
    student = Model([window_view(data, hidden)], data, 1, [seed, 12])
    return student.fit(trace_loss(labels, taught, alpha)).network()


class Experiment:
    """The classifiers of one fold. Each learns from its training players, and stops by the next."""

    def __init__(self, views: Views, seed: Sequence[int], max_epochs: int = MAX_EPOCHS) -> None:
        self.data, self._seed, self._max_epochs = views.student, [*seed, 9], max_epochs
        filmed = isinstance(self.data.train.windows, Clips)
        self._lab = summary_view(views.privileged_only)
        self._wild = window_view(self.data, [PIXEL_UNITS]) if filmed else summary_view(self.data)

    def _fitted(self, *views: View, alpha: float = 0.0) -> Model:
        taught = [self.teacher(part)[1] for part in (TRAIN, VALIDATION) if alpha]
        loss = class_loss([part.labels for part in self.data.parts.values()], taught, alpha)
        return Model(views, self.data, 2, self._seed).fit(loss, self._max_epochs)

    @cached_property
    def teacher(self) -> Model:
        """It sees only the privileged columns."""
        return self._fitted(self._lab)

    def student(self, alpha: float) -> Model:
        """With an alpha of 0, it has no teacher."""
        return self._fitted(self._wild, alpha=alpha)

    def fusion(self) -> Model:
        return self._fitted(self._wild, self._lab)
