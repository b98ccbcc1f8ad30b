"""These parts compare the other routes that a user might take from a dense to a small network."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import count

import numpy as np
import torch
from torch.nn.utils import prune

from ...edge import Floats, Ints, Network, Predictor, backends
from ...edge.metrics import ccc
from ...export.onnx import to_onnx
from ...export.quantise import quantise
from ...train import defaults
from ...train.estimator import shrink
from ...train.nn.layers import fold_scaling, forward
from ...train.nn.loop import Schedule, ccc_loss, descend, one_thread
from ...train.nn.stack import Stack
from ...train.pruning.options import Budget
from . import common, peers, speed
from .common import SEEDS, Figure, one_by_one, timed_windows
from .plain_torch import linear

LossFunction = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def _to_torch(network: Network) -> torch.nn.Sequential:
    model = torch.nn.Sequential()
    for layer in network.dense:
        model.append(torch.nn.Linear(layer.weight.shape[1], len(layer.bias)))
        state = {"weight": torch.tensor(layer.weight), "bias": torch.tensor(layer.bias)}
        model[-1].load_state_dict(state)
        model.append(torch.nn.ReLU())
    return model


def _from_torch(model: torch.nn.Sequential, like: Network) -> Network:
    return like.with_dense(
        replace(layer, weight=module.weight.detach().numpy(), bias=module.bias.detach().numpy())
        for layer, module in zip(like.dense, linear(model), strict=True)
    )


def torch_prune(dense: Network, sparsity: float) -> Network:
    model = _to_torch(dense)
    weights = [(module, "weight") for module in linear(model)]
    prune.global_unstructured(weights, prune.L1Unstructured, amount=sparsity)
    return _from_torch(model, dense)


def _by_torch_pruning(dense: Network, units: int) -> Network:
    """Leave this many units in the first layer, and the same share in each of the others."""
    library, model = import_module("torch_pruning"), _to_torch(dense)
    library.pruner.MagnitudePruner(
        model,
        torch.zeros(1, dense.front.outputs),
        importance=library.importance.MagnitudeImportance(),
        pruning_ratio=1 - (units + 0.5) / len(dense.dense[0].bias),
        ignored_layers=linear(model)[-1:],
    ).step()
    return _from_torch(model, dense)


def _fine_tuned(
    start: Network, seed: int, targets: Floats, loss: LossFunction, seconds: float | None = None
) -> Network:
    """Fine-tune for 400 steps, or for `seconds` of CPU time, at each of three learning rates.

    Validation players pick among eight checkpoints of each, and that takes none of the time.
    """
    (first, *rest), data = start.dense, common.data(seed)
    x = data.train.predict_with(lambda windows: start.front(windows, np.float32))
    centre, wanted = x.mean(axis=0), torch.from_numpy(targets.ravel())
    x, one, rng, found = x - centre, np.ones_like(centre), np.random.default_rng(seed), []
    for rate in (1e-3, 3e-3, 1e-2):
        stack = Stack([fold_scaling(first, -centre, one), *rest])

        def batch_loss(batch: Ints, stack: Stack = stack) -> torch.Tensor:
            return loss(stack(x[batch])[:, 0], wanted[batch])

        batches = (rng.integers(len(x), size=256) for _ in count())
        steps = descend(stack.parameters, batch_loss, batches, Schedule(rate, decay=1.0))
        for _ in range(8):
            end = time.thread_time() + (seconds or 0) / 8
            next(s for s in steps if (time.thread_time() >= end if seconds else s % 50 == 0))
            tuned = stack.layers()
            found.append(start.with_dense([fold_scaling(tuned[0], centre, one), *tuned[1:]]))
    unseen = data.validation.predict_with(lambda windows: start.front(windows, np.float32))
    return max(found, key=lambda n: ccc(forward(n.dense, unseen), data.validation.labels))


def torch_pruning(dense: Network, units: int, seed: int) -> Network:
    labels = common.data(seed).train.labels
    return _fine_tuned(_by_torch_pruning(dense, units), seed, labels, ccc_loss)


def deep() -> Iterator[Figure]:
    """Compare np-vr with Torch-Pruning, which may fine-tune for as long as all of np-vr takes."""
    mse = torch.nn.functional.mse_loss
    for recipe, own_loss in (("default", ccc_loss), ("paper", mse)):
        found = defaultdict(list)
        for seed in SEEDS:
            model = common.fitted(recipe, defaults.DEEP, seed)
            dense, train = model.network, common.data(seed).train
            start = time.thread_time()
            ours = shrink(model, "np-vr", Budget(sparsity=0.99)).network
            found["seconds"].append(seconds := time.thread_time() - start)
            with one_thread():
                cut = _by_torch_pruning(dense, len(ours.dense[0].bias))
                taught = train.predict_with(partial(dense, dtype=np.float32))
                rivals = {
                    "on the labels": _fine_tuned(cut, seed, train.labels, own_loss, seconds),
                    "distilled": _fine_tuned(cut, seed, taught, mse, seconds),
                }
            found["np-vr"].append(common.held_out(model, ours))
            for name, network in {"dense": dense, **rivals}.items():
                found[name].append(common.held_out(model, network))
                found[f"lead over {name}"].append(found["np-vr"][-1] - found[name][-1])
        mean = common.show_means(f"{recipe} recipe, 99% removed, beside Torch-Pruning", found)
        lead, ahead = mean["lead over dense"], min(mean[f"lead over {name}"] for name in rivals)
        yield Figure(f"np-vr less dense, {recipe}", f"{lead:+.4f}", ">= -0.01", lead >= -0.01)
        yield Figure(f"np-vr less Torch-Pruning, {recipe}", f"{ahead:+.4f}", ">= 0", ahead >= 0)


def _routes(seed: int) -> dict[str, Network]:
    model = common.fitted(seed=seed)
    dense, small = model.network, shrink(model).network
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
            scores[name].append(common.held_out(common.fitted(seed=seed), network))
    common.show_means("test CCC, seeds 0-14", scores)

    routes, calibration = _routes(0), common.calibration()
    bundle = common.bundled(routes.pop("affectedge build"))
    model = Predictor(bundle, "native")
    sizes = {"affectedge build": len(bundle.read(backends.artifact("native")))}
    bursts = {("affectedge build", ""): one_by_one(model.predict, timed_windows())}
    for name, network in routes.items():
        plain = speed.in_order(network)
        sizes[name] = len(to_onnx(plain))
        set_ups = peers.onnx_runtime(plain, quantise(plain, calibration), calibration)
        for precision, set_up, run in set_ups:
            if precision == "float32":
                bursts[name, set_up] = one_by_one(run, timed_windows())
    times = common.interleaved(bursts)
    best = {name: min(us for (n, _), us in times.items() if n == name) for name in sizes}
    rows = ([name, f"{sizes[name] / 1000:.1f}", f"{best[name]:.2f}"] for name in sizes)
    common.show(["seed 0; the others in ONNX Runtime", "kB", "us from Python"], rows)
    mine = best.pop("affectedge build")
    yield common.at_least("against the fastest other route", min(best.values()) / mine, 2)
