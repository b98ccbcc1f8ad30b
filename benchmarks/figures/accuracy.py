"""Test CCC over fifteen splits."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import starmap

from ...edge.metrics import ccc
from ...train import defaults
from ...train.defaults import DEEP
from ...train.logs import datasets
from ...train.pruning import pruners
from ...train.traces import baselines, recipes
from . import common
from .common import SEEDS, Figure, as_int8, held_out_ccc, show_means


def _int8_figure(name: str, lost: float) -> Figure:
    return Figure(f"CCC lost to int8, {name}", f"{lost:.4f}", "<= 0.005", lost <= 0.005)


def _against_baselines(name: str) -> Iterator[Figure]:
    found = defaultdict(list)
    for seed in SEEDS:
        data = common.data(seed, name)
        dense, paper = (common.trained(r, defaults.HIDDEN, seed, name) for r in recipes.RECIPES)
        small = common.chosen(dense, seed, name)
        scratch = common.trained("default", (len(small.dense[0].bias),), seed, name)
        networks = {"default build": small, "dense": dense, "paper": paper, "scratch": scratch}
        for model, network in networks.items():
            found[model].append(held_out_ccc(network, seed, name))
        for model, baseline in baselines.BASELINES.items():
            found[model].append(ccc(baseline(data)(data.test), data.test.labels))
        for model in (*baselines.BASELINES, "scratch", "dense"):
            found[f"lead over {model}"].append(found["default build"][-1] - found[model][-1])
        found["weights removed"].append(1 - small.weights / dense.weights)
    mean = show_means(f"{name}, test CCC, seeds 0-14", found)
    lead = min(mean[f"lead over {model}"] for model in (*baselines.BASELINES, "scratch"))
    lost, least = -mean["lead over dense"], min(found["weights removed"])
    yield Figure(f"{name}: lead over the best baseline", f"{lead:+.3f}", "> 0", lead > 0)
    yield Figure(f"{name}: the same, as an aim", f"{lead:+.3f}", ">= 0.02", lead >= 0.02)
    yield common.at_least(f"{name}: against paper", mean["default build"] / mean["paper"], 1.8)
    yield Figure(f"{name}: CCC lost to pruning", f"{lost:.4f}", "<= 0.01", lost <= 0.01)
    if name == common.DATA_SET:
        yield Figure("weights removed, worst seed", f"{least:.1%}", ">= 95%", least >= 0.95)


def default_build() -> Iterator[Figure]:
    for name in datasets.DATA_SETS:
        if name.startswith("again"):
            yield from _against_baselines(name)
    found = defaultdict(list)
    for seed in SEEDS:
        dense, paper = (common.trained(r, defaults.HIDDEN, seed) for r in recipes.RECIPES)
        networks = {"default build": common.chosen(dense, seed), "dense": dense, "paper": paper}
        for name, network in networks.items():
            lost = held_out_ccc(network, seed) - held_out_ccc(as_int8(network, seed), seed)
            found[name].append(lost)
    yield from starmap(_int8_figure, show_means("CCC lost to int8", found).items())


def paper_recipe() -> Iterator[Figure]:
    for hidden in (defaults.HIDDEN, DEEP):
        found, shape = defaultdict(list), common.joined(hidden)
        for seed in SEEDS:
            dense = common.trained("paper", hidden, seed)
            found["dense"].append(held_out_ccc(dense, seed))
            for name in pruners.PRUNERS:
                network = common.pruned(dense, name, 0.8, seed)
                found[name].append(held_out_ccc(network, seed))
                if name in ("cp-vr", "bp-vr"):
                    lost = found[name][-1] - held_out_ccc(as_int8(network, seed), seed)
                    found[f"{name}, lost to int8"].append(lost)
            found["cp-vr's lead over cp-g"].append(found["cp-vr"][-1] - found["cp-g"][-1])
        mean = show_means(f"paper recipe, {shape}, 80%", found)
        lead = mean["cp-vr"] - max(mean["cp-g"], mean["cp-l"])
        yield Figure(f"cp-vr's lead over cp-g and cp-l, {shape}", f"{lead:+.3f}", "> 0", lead > 0)
        for name in ("cp-vr", "bp-vr"):
            yield _int8_figure(f"{shape} {name}", mean[f"{name}, lost to int8"])
