"""What several test files need: made-up networks, logs, and ways to run the product."""

import csv
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from affectedge.edge import Bundle, Framing, Manifest, Network
from affectedge.edge.backends import KnownAnswers
from affectedge.edge.network import Dense, Scale, Select
from affectedge.edge.storage import write_files
from affectedge.export.bundle import make_bundle

ROOT = Path(__file__).resolve().parents[1]
DEVICE_PYTHON = ROOT / ".venv/device/bin/python"
QUICK = ("--hidden", "16", "--no-bench")


def unless(available, what):
    """Skip where something is missing, except in CI, which installs it."""
    return pytest.mark.skipif(not available and not os.environ.get("CI"), reason=f"needs {what}")


def needs(*programs):
    return unless(all(map(shutil.which, programs)), ", ".join(programs))


def random_network(
    seed=0, ticks=3, features=5, hidden=(7,), outputs=1, sparsity=0.0, select=False, block=(1, 1)
):
    """Raw features whose scales differ by thousands, as a game's do."""
    rng = np.random.default_rng(seed)
    span = np.tile(10 ** rng.uniform(-2, 3, features), ticks)
    low = span * np.tile(rng.uniform(-3, 3, features), ticks)
    keep = np.arange(ticks * features)
    layers = []
    if select:
        keep = rng.permutation(keep)[: max(1, 2 * len(keep) // 3)]
        layers.append(Select(keep))
    layers.append(Scale(low[keep], 1 / span[keep]))
    widths = [len(keep), *hidden, outputs]
    for index, (before, after) in enumerate(pairwise(widths)):
        weight = rng.normal(0, (max(1, before * (1 - sparsity))) ** -0.5, (after, before))
        weight *= np.kron(rng.random(weight.shape) >= sparsity, np.ones(block))[:after, :before]
        activation = "relu" if index < len(hidden) else "linear"
        layers.append(Dense(weight, rng.normal(0.1, 0.2, after), activation))
    names = tuple(f"f{index}" for index in range(features))
    medians = (low + span / 2)[:features].astype(np.float32)
    framing = Framing(names, tuple(medians.tolist()), (), 0.25, ticks)
    manifest = Manifest(framing, tuple(f"out{i}" for i in range(outputs)), {"events": []}, False)
    windows = (low + span * rng.uniform(-0.3, 1.3, (40, len(low)))).astype(np.float32)
    return Network(ticks, features, tuple(layers)), manifest, windows.reshape(-1, ticks, features)


def bundle_of(case, **options):
    network, manifest, windows = case
    return make_bundle(network, manifest, windows, **options)


def save(bundle, folder):
    write_files(folder, bundle.contents())
    return folder


def with_wrong_library(run, folder, target):
    """A copy of a run's bundle whose hashes are right, and whose libraries for `target` are not."""
    bundle = Bundle.open(run)
    network = Network.from_bytes(bundle.read("network.npz"))
    *hidden, last = network.dense
    wrong = network.with_dense([*hidden, replace(last, weight=last.weight * 0.8)])
    files = make_bundle(
        wrong, bundle.manifest, KnownAnswers.of(bundle).windows, targets=[target]
    ).files
    libraries = {name: content for name, content in files.items() if name.startswith("lib/")}
    return save(replace(bundle, files={**bundle.files, **libraries}), folder)


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def snapshot(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def python(*arguments, executable=sys.executable, **options):
    command = [executable, "-P", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def assert_refused(result, *words, status=2):
    """One line that holds these words, and no traceback."""
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    (line,) = [line for line in result.stderr.splitlines() if line.startswith("affectedge:")]
    assert result.stderr.endswith(line + "\n")
    for word in words:
        assert word in line


def in_whole_numbers(network, windows):
    """An int8 network's outputs, from int32 sums."""
    x = windows.reshape(len(windows), -1)
    *selects, scale = network.front.layers
    for select in selects:
        x = x[:, select.indices]
    with np.errstate(over="ignore"):
        real = (x - scale.low) * scale.gain
    for layer in network.dense:
        levels = np.rint(real.clip(0, 127)).astype(np.int32)
        sums = levels @ layer.weight.T.astype(np.int32) + layer.bias
        real = sums.astype(np.float32) * np.float32(layer.step)
    return real


def trained(data, recipe, hidden, seed=0):
    from affectedge.train.traces.estimator import TraceEstimator  # torch is slow to import

    return TraceEstimator(recipe, tuple(hidden), seed).fit(data).network


def pruner_for(name, network, data, variance=None):
    """A function from a sparsity to the network with its zeros in place."""
    from affectedge.train.pruning.pruners import Pruning

    return Pruning(network, data.train, data.validation, 0).prepare(name, variance)
