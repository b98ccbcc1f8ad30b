"""This script is the peer of `sweep --protocol paper`, written as a researcher would write it.

It borrows the reader, the baselines and the metrics, so that only training and pruning differ.
It writes no files and draws nothing. torch takes every core, as it does by default.
"""

import copy
import sys
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import prune

from ...edge import Samples
from ...train import defaults
from ...train.data.dataset import TraceData
from ...train.findings import Accuracy
from ...train.nn.layers import he_layers
from ...train.pruning import masks
from ...train.traces.baselines import BASELINES
from ...train.traces.recipes import paper_examples
from ...train.traces.scoring import score as score_trace
from . import common

LEVELS = [tenths / 10 for tenths in range(1, 9)]


def linear(model: nn.Sequential) -> list[nn.Linear]:
    return [module for module in model if isinstance(module, nn.Linear)]


def network(widths: list[int]) -> nn.Sequential:
    model = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        model.extend([layer := nn.Linear(inputs, outputs), nn.ReLU()])
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.zeros_(layer.bias)
    del model[-1]
    return model


def trained(widths: list[int], x: Tensor, y: Tensor) -> nn.Sequential:
    model = network(widths)
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(100):
        for batch in torch.split(torch.randperm(len(x)), 200):
            optimiser.zero_grad()
            nn.functional.mse_loss(model(x[batch]), y[batch]).backward()  # type: ignore[no-untyped-call]
            optimiser.step()
    return model


def variance_scores(model: nn.Sequential, x: Tensor, validation: Samples) -> list[Tensor]:
    inputs, sums = [], []
    for module in model:
        before, x = x, module(x)
        if isinstance(module, nn.Linear):
            inputs.append(before.detach())
            sums.append(x)
    loss = (x[:, 0] - torch.from_numpy(validation.labels)).square().sum()
    players = [torch.from_numpy(validation.players == p) for p in np.unique(validation.players)]
    scores = []
    for layer, a, d in zip(linear(model), inputs, torch.autograd.grad(loss, sums), strict=True):
        own = torch.stack([d[p].square().mean(0).outer(a[p].square().mean(0)) for p in players])
        pooled = d.square().mean(0).outer(a.square().mean(0))
        scores.append(layer.weight.detach().square() * (pooled + own.std(0, correction=0)) / 2)
    return scores


@torch.no_grad()
def pruned(
    model: nn.Sequential, scores: list[Tensor], widths: list[int], level: float
) -> Iterator[nn.Sequential]:
    """Prune by cp-g, cp-vr, cp-l and np-in. `widths` are the hidden ones that np-in leaves."""
    for importance in (None, scores):
        small = copy.deepcopy(model)
        weights = [(layer, "weight") for layer in linear(small)]
        given = importance and dict(zip(weights, importance, strict=True))
        prune.global_unstructured(weights, prune.L1Unstructured, given, amount=level)
        yield small
    small = copy.deepcopy(model)
    for layer in linear(small):
        prune.l1_unstructured(layer, "weight", level)  # type: ignore[no-untyped-call]
    yield small
    kept = torch.arange(linear(model)[0].in_features)
    small = network([len(kept), *widths, 1])
    for old, new in zip(linear(model), linear(small), strict=True):
        keep = old.weight.norm(dim=1).topk(new.out_features).indices
        new.load_state_dict({"weight": old.weight[keep][:, kept], "bias": old.bias[keep]})
        kept = keep
    yield small


def study(data: TraceData) -> Iterator[Accuracy]:
    for baseline in BASELINES.values():
        yield score_trace(baseline(data), data.validation, data.test)
    front, *examples = paper_examples(data)
    x, y = map(torch.from_numpy, examples)
    unseen = {
        part: torch.from_numpy(part.predict_with(lambda windows: front(windows, np.float32)))
        for part in (data.validation, data.test)
    }

    @torch.no_grad()
    def score(model: nn.Sequential) -> Accuracy:
        return score_trace(lambda part: model(unseen[part]).numpy(), data.validation, data.test)

    for hidden in (defaults.HIDDEN, defaults.DEEP):
        widths = [front.outputs, *hidden, 1]
        model, shapes = trained(widths, x, y), he_layers(widths, np.random.default_rng(0))
        yield score(model)
        scores = variance_scores(model, unseen[data.validation], data.validation)
        for level in LEVELS:
            left = masks.hidden_widths(shapes, level)
            yield from map(score, pruned(model, scores, left, level))
        yield score(trained([front.outputs, *left, 1], x, y))


if __name__ == "__main__":
    for seed in range(int(sys.argv[1])):
        torch.manual_seed(seed)
        print(*(f"{found.ccc:.3f}" for found in study(common.data(seed))))
