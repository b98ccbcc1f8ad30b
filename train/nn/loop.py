"""Every network in the package is trained by the one loop here, `descend`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from ...edge import Ints

Batch = TypeVar("Batch")
Checkpoint = TypeVar("Checkpoint")


@dataclass(frozen=True)
class Schedule:
    """A Schedule holds AdamW's settings."""

    rate: float
    ramp_steps: int = 0  # the rate warms up, and decays to nothing by then; with 0 it is constant
    decay: float = 0.0  # of the weights; biases don't decay
    momentum: float = 0.9

    def rate_at(self, step: int) -> float:
        ramp = min((step + 1) / 20, 1 - step / self.ramp_steps) if self.ramp_steps else 1
        return self.rate * ramp


def descend(
    parameters: Sequence[Tensor],
    loss: Callable[[Batch], Tensor],
    batches: Iterable[Batch],
    schedule: Schedule,
) -> Iterator[int]:
    """Take a step of AdamW on each batch, and after it yield the number of steps so far."""
    # Each group costs time in every step, so the biases have their own only where weights decay.
    exempt = [p for p in parameters if p.ndim == 1] if schedule.decay else []
    others = [p for p in parameters if p.ndim > 1] if schedule.decay else parameters
    betas = schedule.momentum, 0.999
    optimiser = torch.optim.AdamW(others, betas=betas, weight_decay=schedule.decay, fused=True)
    if exempt:
        optimiser.add_param_group({"params": exempt, "weight_decay": 0})
    for step, batch in enumerate(batches):
        for group in optimiser.param_groups:
            group["lr"] = schedule.rate_at(step)
        optimiser.zero_grad()
        torch.autograd.backward(loss(batch), inputs=parameters)
        optimiser.step()
        yield step + 1


def run_to_end(steps: Iterable[object]) -> None:
    deque(steps, maxlen=0)


def stop_early(
    checkpoints: Iterator[tuple[float, Checkpoint]], patience: int, min_gain: float = 0.0
) -> Checkpoint:
    """Take scored checkpoints until `patience` in a row gain nothing, and return the best."""
    (best_score, best), waited = next(checkpoints), 0
    for score, checkpoint in checkpoints:
        if score > best_score + min_gain:
            best_score, best, waited = score, checkpoint, 0
        elif (waited := waited + 1) == patience:
            break
    return best


@contextmanager
def one_thread() -> Iterator[None]:
    """Compute on one thread, so that the order of sums doesn't depend on the number of cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Adam's averages for a dead neuron decay into slow arithmetic
    try:
        with threadpool_limits(1), torch.inference_mode(False):  # a caller may have gradients off
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


def ccc_loss(predicted: Tensor, labelled: Tensor) -> Tensor:
    x, y = predicted - predicted.mean(), labelled - labelled.mean()
    spread = (x * x).mean() + (y * y).mean() + (predicted.mean() - labelled.mean()) ** 2
    loss: Tensor = 1 - 2 * (x * y).mean() / (spread + 1e-8)
    return loss


def epochs(rows: int, batch: int, count: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Yield the batches of `count` passes over the rows, each pass in a new order."""
    for _ in range(count):
        yield from np.split(rng.permutation(rows), range(batch, rows, batch))
