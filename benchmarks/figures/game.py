"""This part measures a frame's cost from Python, C and JavaScript, on the default 32 features."""

import json
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np

from ...edge import Bundle, CheckFailed, Floats, Framing, Network, Predictor, Recorder
from ...edge.backends.native import host, library_file
from ...edge.bundle import at_precision
from ...edge.compact import compact
from ...edge.inputs import Inference
from ...edge.storage import write_files
from ...edge.stream import Frame
from ...export.c.libraries import WEB, ZIG, host_targets
from ...train.estimator import shrink
from . import common, peers
from .common import Figure, at_least, interleaved, pushing, show

RATE = 60
PACED_FRAMES = 1200
PUSHES = 1_000_000
_BUDGET_US = 0.001 * 1e6 / RATE
_BURST_TICKS = 100
_ORT_WEB = "onnxruntime-web@1.31.1"

Push = Callable[[Frame, float], object]


def ring_buffer(framing: Framing, run: Inference, packed: bool) -> Push:
    """Return the fastest push that a user would write. It has no checks, gaps or events."""
    ticks, tick_seconds = framing.window_ticks, framing.tick_seconds
    features = len(framing.features)
    rows = np.zeros((RATE, features), np.float32)
    ring = np.zeros((1, 2 * ticks, features), np.float32)  # twice over, so that no window wraps
    means = [np.full(size, 1 / max(size, 1), np.float32) for size in range(RATE)]
    pick, pack = itemgetter(*framing.features), struct.Struct(f"{features}f").pack_into
    memory, row_bytes = rows.data.cast("B"), rows[0].nbytes
    filled, closed, end, latest = 0, 0, tick_seconds - 1e-6, None

    def push(values: Frame, t: float) -> object:
        nonlocal filled, closed, end, latest
        if t >= end:
            at = closed % ticks
            ring[0, at] = ring[0, at + ticks] = means[filled].dot(rows[:filled])
            filled, closed, end = 0, closed + 1, end + tick_seconds
            if closed >= ticks:
                latest = run(ring[:, at + 1 : at + 1 + ticks]).item()
        if packed:
            pack(memory, filled * row_bytes, *pick(values))
        else:
            rows[filled] = pick(values)
        filled += 1
        return latest

    return push


def _ticks() -> Floats:
    """Return unseen players' values. Each lasts 15 frames, as the data has four rows a second."""
    return common.data().test.windows.ticks[:_BURST_TICKS]


def _frames(bundle: Bundle) -> list[Frame]:
    """Make frames as a game's dict literal would: interned names, in the game's own order."""
    names = [sys.intern(name) for name in bundle.manifest.framing.features]
    ticks = [dict(sorted(zip(names, row, strict=True))) for row in _ticks().tolist()]
    return [frame for frame in ticks for _ in range(RATE // 4)]


def from_python(bundle: Bundle, network: Network) -> Iterator[Figure]:
    framing, frames = bundle.manifest.framing, _frames(bundle)
    runs = peers.set_ups(network, common.calibration())
    alone = {key: common.one_by_one(run, common.timed_windows()) for key, run in runs.items()}
    ranking = interleaved(alone, rounds=7)
    fastest = min(ranking, key=ranking.__getitem__)
    print("The fastest peer is", ", ".join(fastest), end="\n\n")

    ours, fallback = "push", "push, numpy backend"
    makers: dict[str, Callable[[], Push]] = {
        ours: lambda: Predictor(bundle, "native").push,
        fallback: lambda: Predictor(bundle, "numpy").push,
        "ring buffer, rows assigned": partial(ring_buffer, framing, runs[fastest], False),
        "ring buffer, rows packed by struct": partial(ring_buffer, framing, runs[fastest], True),
    }
    times = np.arange(len(frames)) / RATE
    traces = [np.array(list(map(make(), frames, times)), float) for make in makers.values()]
    tolerance = 1e-4 if fastest[1] == bundle.manifest.native_precision == "float32" else 0.05
    if not np.allclose(traces, traces[0], atol=tolerance, equal_nan=True):
        raise CheckFailed("the ring buffer and push give different answers")

    json_frames = [json.loads(json.dumps(frame)) for frame in frames[:: RATE // 4]]
    bursts = {name: pushing(make(), frames, RATE) for name, make in makers.items()}
    for name, changed in (
        ("push, one value None", [{**frame, framing.features[9]: None} for frame in frames]),
        ("push, new key objects each frame", json_frames * (RATE // 4)),
    ):
        bursts[name] = pushing(makers[ours](), changed, RATE)
    with tempfile.TemporaryDirectory() as scratch:
        found = interleaved(bursts, rounds=61)
        with Recorder(scratch, "timed") as recorder:
            recording = pushing(recorder.record, frames, RATE)
            found |= interleaved({"Recorder.record": recording}, rounds=9)
    show(["from Python", "us a frame"], ([name, f"{us:.2f}"] for name, us in found.items()))
    theirs = min(us for name, us in found.items() if name.startswith("ring"))
    yield at_least("push from Python, against a NumPy ring buffer", theirs / found[ours], 2)


# This runs in its own process, where nothing else allocates. Each frame is a dict of new floats.
_MEMORY = """
import gc, sys
import numpy as np
from affectedge.edge import Predictor

model = Predictor.load(".", sys.argv[1])
rows = np.fromfile("frames.f32", np.float32).reshape(-1, len(model.features))
sizes = np.zeros((2, 2), int)

def play(start, stop):
    for number in range(start, stop):
        model.push(dict(zip(model.features, rows[number % len(rows)].tolist())), number / 60)
    with open("/proc/self/smaps_rollup") as file:
        kb = int(file.read().partition("Anonymous:")[2].split()[0])
    sys._clear_type_cache()  # it keeps the names that opening a file looks up
    gc.collect()
    sizes[int(start >= 60_000)] = kb, sys.getallocatedblocks()

for start, pushes in ((0, 20_000), (20_000, 20_000), (40_000, 20_000), (60_000, int(sys.argv[2]))):
    play(start, start + pushes)
print(*sizes[1] - sizes[0])
"""


def memory(folder: Path) -> Iterator[Figure]:
    for backend in ("native", "numpy"):
        command = [sys.executable, "-c", _MEMORY, backend, str(PUSHES)]
        kb, blocks = map(int, subprocess.check_output(command, cwd=folder).split())
        grown = f"{kb:+} kB, {blocks:+} objects"
        yield Figure(f"a million pushes, {backend}", grown, "no growth", max(kb, blocks) <= 0)


def from_c(bundle: Bundle, folder: Path) -> Iterator[Figure]:
    precision = bundle.manifest.native_precision
    ways = {
        "source": at_precision("c/affect.c", precision),
        "library": str(folder / at_precision(library_file(host()), precision)),
    }
    rows = []
    for way, file in ways.items():
        search = f"-Wl,-rpath,{Path(file).parent}"
        command = [str(ZIG), "cc", "-O2", "-mcpu=baseline", "-Ic", "paced.c", file, search]
        subprocess.run([*command, "-o", way], cwd=folder, check=True)
        printed = subprocess.check_output([f"./{way}", str(PACED_FRAMES)], cwd=folder, text=True)
        micros, ran = np.loadtxt(printed.splitlines(), unpack=True)
        figures = [*np.percentile(micros, [50, 99]), np.median(micros[ran == 1]), micros.max()]
        rows.append([way, *(f"{figure:.2f}" for figure in figures)])
        name, p99 = f"push from C ({way}), paced p99", figures[1]
        yield Figure(name, f"{p99:.1f} us", f"< {_BUDGET_US:.1f} us", p99 < _BUDGET_US)
    show(["from C, us", "p50", "p99", "p50 of frames that run the model", "worst"], rows)


def from_javascript(bundles: Mapping[str, Bundle], folder: Path) -> Iterator[Figure]:
    quietly = ("--silent", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", ".")
    subprocess.run(["npm", "install", *quietly, _ORT_WEB], cwd=folder, check=True)
    for index, (title, bundle) in enumerate(bundles.items()):
        write_files(folder / f"web{index}", bundle.files)
        command = ["node", "race.mjs", f"web{index}"]
        found = json.loads(subprocess.check_output(command, cwd=folder))
        rows = ([name, f"{us:.2f}"] for name, us in found.items())
        show([f"in Node, {title} ({bundle.manifest.native_precision})", "us a call"], rows)
        theirs = min(us for name, us in found.items() if name.startswith("onnxruntime-web"))
        yield at_least(f"WebAssembly, {title}", theirs / found["predict"], 2)
    shipped = next(iter(bundles.values())).files
    kb = (len(shipped["web/affect.wasm"]) + len(shipped["web/affect.mjs"])) / 1000
    yield Figure("WebAssembly with its module", f"{kb:.1f} kB", "< 64 kB", kb < 64)


def in_the_game() -> Iterator[Figure]:
    dense, network = common.fitted().network, shrink(common.fitted()).network
    bundle = common.bundled(network, [*host_targets(), WEB])
    yield from from_python(bundle, compact(network))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        inputs = {
            "frames.f32": np.repeat(_ticks(), RATE // 4, axis=0).tobytes(),
            "windows.f32": common.timed_windows()[::4].tobytes(),
        }
        write_files(folder, {**bundle.contents(), **inputs})
        for name in ("paced.c", "race.mjs"):
            shutil.copy(Path(__file__).parent / "templates" / name, folder)
        yield from memory(folder)
        yield from from_c(bundle, folder)
        unpruned = common.bundled(dense, [WEB])
        yield from from_javascript({"default build": bundle, "unpruned": unpruned}, folder)
