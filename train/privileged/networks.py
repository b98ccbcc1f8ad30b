"""This module holds the networks and the losses of Makantasis, Melhart, Liapis and Yannakakis."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...edge import Dense, Floats, Ints, Network
from ..data.dataset import TraceData
from ..data.scaling import input_scaling
from ..nn.convolution import BATCH
from ..nn.layers import he_layers, with_output
from ..nn.loop import Schedule, descend, epochs, stop_early
from ..nn.stack import Stack
from .data import PairedSplit
from .protocol import MAX_EPOCHS, PATIENCE

TRAIN, VALIDATION, TEST = range(3)

# The part and which of its windows, then their penultimate layer and their outputs.
Loss = Callable[[int, Ints, Tensor, Tensor], Tensor]


@dataclass(frozen=True, eq=False)
class Branch:
    """A Branch reads one kind of information about the training, validation and test windows."""

    parts: Sequence[Callable[[Ints], Floats]]  # which windows -> what the stream reads
    stream: Callable[[np.random.Generator], Stack]  # untrained, up to the penultimate layer
    front: Network | None = None  # what prepares the stream's input, if a device can
    dropout: float = 0.0


MakeBranch = Callable[[TraceData, Sequence[int]], Branch]  # takes the hidden widths


def summary_branch(data: TraceData, hidden: Sequence[int] = (128,)) -> Branch:
    """Make a branch that reads each column's mean and mean gradient over the window."""
    inputs = input_scaling(data)

    def summary(windows: Floats) -> Floats:
        x = inputs(windows, np.float32).reshape(len(windows), inputs.window_ticks, -1)
        return np.hstack([x.mean(axis=1), x[:, -1] - x[:, 0]])

    parts = [samples.predict_with(summary) for samples in data.parts.values()]
    widths = [parts[0].shape[1], *hidden]
    return Branch([x.__getitem__ for x in parts], lambda rng: Stack(he_layers(widths, rng)))


def window_branch(data: TraceData, hidden: Sequence[int]) -> Branch:
    """Make a branch that reads every tick of the window, as a game gives it."""
    inputs, windows = input_scaling(data), [part.windows for part in data.parts.values()]
    parts = [lambda which, w=w: inputs(w[which], np.float32) for w in windows]
    return Branch(parts, lambda rng: Stack(he_layers([inputs.outputs, *hidden], rng)), inputs)


class BranchedNetwork:
    """A BranchedNetwork joins the last hidden layers of its branches, which feed the outputs."""

    def __init__(
        self, branches: Sequence[Branch], data: TraceData, outputs: int, seed: Sequence[int]
    ) -> None:
        """Draw the weights. One `seed` gives the same weights and batches, pairing comparisons."""
        self._branches, self._rng = branches, np.random.default_rng(seed)
        self._counts = list(map(len, data.parts.values()))
        self._streams = [branch.stream(self._rng) for branch in branches]
        (head,) = he_layers([sum(len(s.biases[-1]) for s in self._streams), outputs], self._rng)
        self._head = Stack([replace(head, weight=head.weight * 0.1)])
        self.epochs = 0

    def _forward(self, part: int, which: Ints, dropping: bool = False) -> tuple[Tensor, Tensor]:
        hidden, dropped = [], []
        for branch, stream in zip(self._branches, self._streams, strict=True):
            hidden.append(x := stream(branch.parts[part](which)).relu())
            if dropping and branch.dropout:
                kept = self._rng.random(x.shape, np.float32) >= branch.dropout
                x = x * torch.from_numpy(kept) / (1 - branch.dropout)
            dropped.append(x)
        return torch.cat(hidden, dim=1), self._head(torch.cat(dropped, dim=1))

    @torch.no_grad()
    def __call__(self, part: int) -> tuple[Tensor, Tensor]:
        """Return the penultimate layer and the outputs for all of TRAIN, VALIDATION or TEST."""
        batches = np.split(np.arange(self._counts[part]), range(BATCH, self._counts[part], BATCH))
        found = [self._forward(part, batch) for batch in batches]
        hidden, outputs = map(torch.cat, zip(*found, strict=True))
        return hidden, outputs

    def fit(self, loss: Loss, max_epochs: int = MAX_EPOCHS) -> Self:
        """Train until PATIENCE epochs bring no lower validation loss, and keep the best weights."""
        parameters = [p for stack in (*self._streams, self._head) for p in stack.parameters]
        rows, every = self._counts[TRAIN], np.arange(self._counts[VALIDATION])

        def training_loss(batch: Ints) -> Tensor:
            return loss(TRAIN, batch, *self._forward(TRAIN, batch, dropping=True))

        def checkpoints() -> Iterator[tuple[float, list[Tensor]]]:
            batches = epochs(rows, BATCH, max_epochs, self._rng)
            for step in descend(parameters, training_loss, batches, Schedule(1e-3)):
                if step % math.ceil(rows / BATCH) == 0:
                    self.epochs += 1
                    found = loss(VALIDATION, every, *self(VALIDATION)).item()
                    yield -found, [tensor.detach().clone() for tensor in parameters]

        for tensor, kept in zip(parameters, stop_early(checkpoints(), PATIENCE), strict=True):
            tensor.detach().copy_(kept)
        return self

    def network(self) -> Network:
        """Export a one-branch model. Two classes become one output: the second's probability."""
        (branch,), (stream,), (last,) = self._branches, self._streams, self._head.layers()
        assert branch.front
        if len(last.bias) == 2:
            last = Dense(np.diff(last.weight, axis=0), np.diff(last.bias), "sigmoid")
        return branch.front.with_dense([*with_output(stream.layers(), "relu"), last])


def class_loss(labels: Sequence[Floats], taught: Sequence[Tensor] = (), alpha: float = 0.0) -> Loss:
    """Return (1 - alpha) * cross-entropy + alpha * KL(student || teacher), given its logits."""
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
    """Return (1 - alpha) * MSE + alpha * (1 - cosine), given the teacher's penultimate layer."""

    def loss(part: int, which: Ints, hidden: Tensor, outputs: Tensor) -> Tensor:
        hard = functional.mse_loss(outputs[:, 0], torch.from_numpy(labels[part][which]))
        if not alpha:
            return hard
        soft = 1 - torch.cosine_similarity(hidden, taught[part][which]).mean()
        return (1 - alpha) * hard + alpha * soft

    return loss


def trace_student(
    split: PairedSplit, make_branch: MakeBranch, hidden: Sequence[int], alpha: float, seed: int
) -> Network:
    """Train by the authors' later method (arXiv 2305.10919), on windows every half second."""
    every = max(1, round(0.5 / split.teacher.framing.tick_seconds))
    split = split.take([np.arange(0, len(part), every) for part in split.student.parts.values()])
    data, taught = split.student, []
    labels = [part.labels for part in data.parts.values()]
    if alpha:
        privileged = summary_branch(split.privileged_only, hidden[-1:])
        teacher = BranchedNetwork([privileged], data, 1, [seed, 13]).fit(trace_loss(labels))
        taught = [teacher(part)[0] for part in (TRAIN, VALIDATION)]
    student = BranchedNetwork([make_branch(data, hidden)], data, 1, [seed, 12])
    return student.fit(trace_loss(labels, taught, alpha)).network()


class FoldClassifiers:
    """FoldClassifiers trains one fold's classifiers, and stops each on its validation players."""

    def __init__(
        self, split: PairedSplit, student: Branch, seed: Sequence[int], max_epochs: int = MAX_EPOCHS
    ) -> None:
        self.data, self._seed, self._max_epochs = split.student, [*seed, 9], max_epochs
        self._student, self._privileged = student, summary_branch(split.privileged_only)

    def _fitted(self, *branches: Branch, alpha: float = 0.0) -> BranchedNetwork:
        taught = [self.teacher(part)[1] for part in (TRAIN, VALIDATION) if alpha]
        loss = class_loss([part.labels for part in self.data.parts.values()], taught, alpha)
        return BranchedNetwork(branches, self.data, 2, self._seed).fit(loss, self._max_epochs)

    @cached_property
    def teacher(self) -> BranchedNetwork:
        """Train the teacher, which sees only the privileged columns."""
        return self._fitted(self._privileged)

    def student(self, alpha: float) -> BranchedNetwork:
        """Train a student. With an alpha of 0, it has no teacher."""
        return self._fitted(self._student, alpha=alpha)

    def fusion(self) -> BranchedNetwork:
        return self._fitted(self._student, self._privileged)
