"""Test CCC over fifteen splits."""

from collections import defaultdict
from collections.abc import Iterator

from ...edge.metrics import ccc
from ...train import baselines, defaults, pruners
from . import common
from .common import DEEP, SEEDS, Figure, as_int8, held_out_ccc, show_means


def _int8_figure(name: str, lost: float) -> Figure:
    return Figure(f"CCC lost to int8, {name}", f"{lost:.4f}", "<= 0.005", lost <= 0.005)


def default_build() -> Iterator[Figure]:
    found = defaultdict(list)
    for seed in SEEDS:
        data, dense = common.data(seed), common.trained("default", defaults.HIDDEN, seed)
        small, paper = common.chosen(dense, seed), common.trained("paper", defaults.HIDDEN, seed)
        for name, network in (("default build", small), ("dense", dense), ("paper", paper)):
            found[name].append(held_out_ccc(network, seed))
            lost = found[name][-1] - held_out_ccc(as_int8(network, seed), seed)
            found[f"{name}, lost to int8"].append(lost)
        for baseline in (baselines.ridge, baselines.clock):
            found[baseline.__name__].append(ccc(baseline(data)(data.test), data.test.labels))
        found["lead over ridge"].append(found["default build"][-1] - found["ridge"][-1])
        found["lost to pruning"].append(found["dense"][-1] - found["default build"][-1])
        found["weights removed"].append(1 - small.weights / dense.weights)
    mean = show_means("test CCC, seeds 0-14", found)
    lost, least = mean["lost to pruning"], min(found["weights removed"])
    yield common.at_least("default against paper", mean["default build"] / mean["paper"], 1.4)
    yield Figure("weights removed, worst seed", f"{least:.1%}", ">= 95%", least >= 0.95)
    yield Figure("CCC lost to pruning", f"{lost:.4f}", "<= 0.01", lost <= 0.01)
    for name in ("default build", "dense", "paper"):
        yield _int8_figure(name, mean[f"{name}, lost to int8"])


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
