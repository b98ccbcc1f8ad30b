"""The whole routes from a dense network to a small one that a user might take instead."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

import numpy as np
import torch
from torch.nn.utils import prune

from ...edge import Network, Predictor, backends
from ...edge.metrics import ccc
from ...export.onnx import to_onnx
from ...export.quantise import quantise
from ...train import defaults
from ...train.fit import Stack, absorb, ccc_loss, one_thread
from . import common, peers, speed
from .common import SEEDS, Figure, one_by_one, timed_windows


def _to_torch(network: Network) -> torch.nn.Sequential:
    model = torch.nn.Sequential()
    for layer in network.dense:
        model.append(torch.nn.Linear(layer.weight.shape[1], len(layer.bias)))
        state = {"weight": torch.tensor(layer.weight), "bias": torch.tensor(layer.bias)}
        model[-1].load_state_dict(state)
        model.append(torch.nn.ReLU())
    return model


def _linear(model: torch.nn.Sequential) -> list[torch.nn.Linear]:
    return [module for module in model if isinstance(module, torch.nn.Linear)]


def _from_torch(model: torch.nn.Sequential, like: Network) -> Network:
    return like.with_dense(
        replace(layer, weight=module.weight.detach().numpy(), bias=module.bias.detach().numpy())
        for layer, module in zip(like.dense, _linear(model), strict=True)
    )


def torch_prune(dense: Network, sparsity: float) -> Network:
    model = _to_torch(dense)
    weights = [(module, "weight") for module in _linear(model)]
    prune.global_unstructured(weights, prune.L1Unstructured, amount=sparsity)
    return _from_torch(model, dense)


def torch_pruning(dense: Network, units: int, seed: int) -> Network:
    """Fine-tuned on the CCC loss, keeping the rate and the step that do best on validation."""
    library, model, data = import_module("torch_pruning"), _to_torch(dense), common.data(seed)
    library.pruner.MagnitudePruner(
        model,
        torch.zeros(1, dense.front.outputs),
        importance=library.importance.MagnitudeImportance(),
        pruning_ratio=1 - (units + 0.5) / len(dense.dense[0].bias),
        ignored_layers=_linear(model)[-1:],
    ).step()
    first, *rest = _from_torch(model, dense).dense
    x = data.train.through(lambda windows: dense.front(windows, np.float32))
    centre, labels = x.mean(axis=0), torch.from_numpy(data.train.labels)
    one, rng, found = np.ones_like(centre), np.random.default_rng(seed), []
    for rate in (1e-3, 3e-3, 1e-2):
        stack = Stack([absorb(first, -centre, one), *rest], rate, decay=1.0)
        for step in range(1, 401):
            batch = rng.integers(len(x), size=256)
            stack.descend(ccc_loss(stack(x[batch] - centre)[:, 0], labels[batch]))
            if step % 50 == 0:
                tuned = stack.layers()
                found.append(dense.with_dense([absorb(tuned[0], centre, one), *tuned[1:]]))
    return max(found, key=lambda n: ccc(data.validation.through(n), data.validation.labels))


def _routes(seed: int) -> dict[str, Network]:
    dense = common.trained("default", defaults.HIDDEN, seed)
    small = common.chosen(dense, seed)
    with one_thread():
        return {
            "affectedge build": small,
            "dense": dense,
            "torch.nn.utils.prune, 80%": torch_prune(dense, 0.8),
            "torch.nn.utils.prune, 99%": torch_prune(dense, 0.99),
            "Torch-Pruning, 12 units": torch_pruning(dense, 12, seed),
            "Torch-Pruning, as many units": torch_pruning(dense, len(small.dense[0].bias), seed),
        }


def compare() -> Iterator[Figure]:
    scores = defaultdict(list)
    for seed in SEEDS:
        for name, network in _routes(seed).items():
            scores[name].append(common.held_out_ccc(network, seed))
    common.show_means("test CCC, seeds 0-14", scores)

    routes, calibration = _routes(0), common.calibration()
    bundle = common.bundled(routes.pop("affectedge build"))
    model = Predictor(bundle, "native")
    sizes = {"affectedge build": len(bundle.read(backends.artifact("native")))}
    bursts = {("affectedge build", ""): one_by_one(model.predict, timed_windows())}
    for name, network in routes.items():
        plain = speed.in_order(network)
        sizes[name] = len(to_onnx(plain))
        for precision, set_up, run in peers.onnx_runtime(
            plain, quantise(plain, calibration), calibration
        ):
            if precision == "float32":
                bursts[name, set_up] = one_by_one(run, timed_windows())
    times = common.interleaved(bursts)
    best = {name: min(us for (n, _), us in times.items() if n == name) for name in sizes}
    rows = ([name, f"{sizes[name] / 1000:.1f}", f"{best[name]:.2f}"] for name in sizes)
    common.show(["seed 0; the others in ONNX Runtime", "kB", "us from Python"], rows)
    mine = best.pop("affectedge build")
    yield common.at_least("against the fastest other route", min(best.values()) / mine, 2)
