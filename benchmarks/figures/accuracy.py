"""These parts measure the test CCC over fifteen splits."""

from collections import defaultdict
from collections.abc import Iterator

from ...edge import Network
from ...edge.bundle import NETWORK, at_precision
from ...edge.metrics import ccc
from ...export.bundle import make_bundle
from ...train.defaults import DEEP, HIDDEN
from ...train.estimator import Fitted, shrink
from ...train.logs import datasets
from ...train.pruning.options import Budget
from ...train.pruning.pruners import PRUNERS
from ...train.traces.baselines import BASELINES
from ...train.traces.estimator import TraceEstimator
from . import common
from .common import SEEDS, Figure, held_out, show_means


def _lost_to_int8(model: Fitted, network: Network) -> float:
    bundle = make_bundle(network, model.data.manifest, model.calibration.windows[:], targets=[])
    int8 = Network.from_bytes(bundle.read(at_precision(NETWORK, "int8")))
    return held_out(model, network) - held_out(model, int8)


def _int8_figures(title: str, means: dict[str, float]) -> Iterator[Figure]:
    for name, lost in means.items():
        if name.endswith("int8"):
            yield Figure(f"{title}: {name}", f"{lost:.4f}", "<= 0.005", lost <= 0.005)


def default_build() -> Iterator[Figure]:
    for name in datasets.DATA_SETS:
        found = defaultdict(list)
        for seed in SEEDS:
            data = common.data(seed, name)
            default, paper = (TraceEstimator(r, seed=seed).fit(data) for r in ("default", "paper"))
            small = shrink(default).network
            scratch = TraceEstimator(hidden=(len(small.dense[0].bias),), seed=seed).fit(data)
            networks = {"default build": small, "dense": default.network, "paper": paper.network}
            for model, network in networks.items():
                found[model].append(held_out(default, network))
                found[f"{model}, lost to int8"].append(_lost_to_int8(default, network))
            found["scratch"].append(held_out(scratch))
            for model, baseline in BASELINES.items():
                found[model].append(ccc(baseline(data)(data.test), data.test.labels))
            for model in (*BASELINES, "scratch", "dense"):
                found[f"lead over {model}"].append(found["default build"][-1] - found[model][-1])
            found["weights removed"].append(1 - small.weights / default.network.weights)
        mean = show_means(f"{name}, test CCC, seeds 0-14", found)
        lead = min(mean[f"lead over {model}"] for model in (*BASELINES, "scratch"))
        lost, least = -mean["lead over dense"], min(found["weights removed"])
        yield Figure(f"{name}: lead over the best baseline", f"{lead:+.3f}", "> 0", lead > 0)
        yield Figure(f"{name}: the same, as an aim", f"{lead:+.3f}", ">= 0.02", lead >= 0.02)
        yield common.at_least(f"{name}: against paper", mean["default build"] / mean["paper"], 1.8)
        yield Figure(f"{name}: CCC lost to pruning", f"{lost:.4f}", "<= 0.01", lost <= 0.01)
        if name == common.DATA_SET:
            yield Figure("weights removed, worst seed", f"{least:.1%}", ">= 95%", least >= 0.95)
            yield from _int8_figures(name, mean)


def paper_recipe() -> Iterator[Figure]:
    for hidden in (HIDDEN, DEEP):
        found, shape = defaultdict(list), common.joined(hidden)
        for seed in SEEDS:
            model = common.fitted("paper", hidden, seed)
            found["dense"].append(held_out(model))
            for name in PRUNERS:
                network = shrink(model, name, Budget(sparsity=0.8)).network
                found[name].append(held_out(model, network))
                if name in ("cp-vr", "bp-vr"):
                    found[f"{name}, lost to int8"].append(_lost_to_int8(model, network))
            found["cp-vr's lead over cp-g"].append(found["cp-vr"][-1] - found["cp-g"][-1])
        mean = show_means(f"paper recipe, {shape}, 80%", found)
        lead = mean["cp-vr"] - max(mean["cp-g"], mean["cp-l"])
        yield Figure(f"cp-vr's lead over cp-g and cp-l, {shape}", f"{lead:+.3f}", "> 0", lead > 0)
        yield from _int8_figures(shape, mean)
