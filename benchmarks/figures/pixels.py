"""These parts measure models of pixels, on the example game's footage of simulated players."""

import functools
import os
import subprocess
import sys
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ...edge import Bundle, Network, Predictor
from ...edge.screen import FRAMES, SIZE, Bytes, scale
from ...export.bundle import make_bundle
from ...export.onnx import to_onnx
from ...pipeline import reading
from ...pipeline.config import Config
from ...train import defaults
from ...train.cache import cache
from ...train.data.dataset import TraceData
from ...train.estimator import shrink
from ...train.findings import Accuracy
from ...train.pixels.estimator import PixelEstimator
from ...train.privileged import protocol
from ...train.privileged.data import PairedData
from ...train.pruning.options import Budget
from ..sweep import running, store
from ..sweep.privileged import report
from ..sweep.privileged.plan import PairedSweepData, PrivilegedPlan
from ..sweep.privileged.summary import STUDENT, estimate
from ..text import SIMULATED
from .common import Figure, at_least, held_out, interleaved, one_by_one, pushing, show
from .peers import onnx_call
from .privileged import DEFAULT, UNTAUGHT, compared
from .startup import metered

PLAYERS, SECONDS = 25, 45
_GAME = Path(__file__).resolve().parents[2] / "examples/arena/play.py"


def _cache_folder(name: str) -> Path:
    """Return a folder that keeps slow work between runs. Delete it to measure afresh."""
    return cache() / "figures" / name


def _footage() -> Path:
    if not (folder := _cache_folder(f"footage-{PLAYERS}x{SECONDS}")).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch, players = tempfile.mkdtemp(dir=folder.parent), range(1, PLAYERS + 1)
        options = ["--bot", "--headless", "--seconds", str(SECONDS), "--out", scratch, "--player"]
        command = [sys.executable, str(_GAME), *options, *(f"{player:02}" for player in players)]
        subprocess.run(command, check=True, capture_output=True)
        Path(scratch).rename(folder)
    return folder


@functools.cache
def _videos() -> PairedData:
    config = Config(logs=(str(_footage()),), video=str(_footage()))
    return reading.paired_data(config, reading.read_logs(config))


def _fold(index: int) -> TraceData:
    return protocol.fold(_videos(), 1.0, 0, index).student


@functools.cache
def _experiment() -> tuple[running.Sweep, list[Network]]:
    """Run the five folds once on 1 s windows, and return the student that each fold chose too."""
    source = PairedSweepData("example game", _videos(), _footage().name, _fold(0))
    plan = PrivilegedPlan([source], windows=[1.0], repeats=[0])
    sweep = running.run(plan, _cache_folder("protocol"), running.Placement(), b"", [])
    students, chosen = [], [row for row in sweep.rows if row["chosen"]]
    with store.opened(_cache_folder("protocol")) as opened:
        for (_, fold), row in zip(plan.folds(), chosen, strict=True):
            keys = {model: key for key, model in plan.pieces(source, fold).items()}
            result = opened.get(keys[STUDENT, row["alpha"]])
            assert result
            students.append(Network.from_bytes(result.content))
    return sweep, students


@functools.cache
def _shipped(index: int) -> Bundle:
    """Bundle a fold's student with a quarter of its filters, which `build` tries first."""
    fitted = PixelEstimator().restore(_fold(index), _experiment()[1][index])
    pruned = shrink(fitted, budget=Budget(sparsity=fitted.pruning.ladder()[0])).network
    return make_bundle(pruned, fitted.data.manifest, fitted.calibration.windows[:])


def experiment() -> Iterator[Figure]:
    sweep, students = _experiment()
    print(SIMULATED, *report.summary(sweep), "", sep="\n\n")
    counts, right, size_ratios = [], dict[str, list[float]](), []
    for index, dense in enumerate(students):
        test, files = _fold(index).test, _shipped(index).files
        models = {"dense": to_onnx(dense), "pruned": files["model.onnx"]}
        models["pruned int8"] = files["model.int8.onnx"]
        for name, model in models.items():
            correct = (test.predict_with(onnx_call(model)) > 0.5) == test.labels
            right.setdefault(name, []).extend(np.bincount(test.players, correct[:, 0]))
        counts += np.bincount(test.players).tolist()
        size_ratios.append(len(models["dense"]) / len(models["pruned int8"]))

    def points(found: Any) -> tuple[float, ...]:
        return tuple(100 * share for share in estimate(np.array(found), np.array(counts)))

    changes = {name: points(np.subtract(own, right["dense"])) for name, own in right.items()}
    rows = [
        [name, f"{points(right[name])[0]:.1f}", "{:+.1f} ({:+.1f} to {:+.1f})".format(*change)]
        for name, change in changes.items()
    ]
    show(["student (simulated)", "accuracy, %", "minus dense"], rows)
    change = changes["pruned int8"][0]
    yield Figure("pruned int8 student, points of accuracy", f"{change:+.2f}", ">= -1", change >= -1)
    yield at_least("pruned int8 student, smaller in ONNX", min(size_ratios), 10)


def default_student() -> Iterator[Figure]:
    alphas, scores = list[float](), defaultdict(list)
    for seed in range(5):
        data = _videos().split(seed, defaults.WINDOW_SECONDS, defaults.LABEL_DELAY_SECONDS)
        fitted = PixelEstimator(hidden=defaults.PIXEL_HIDDEN, seed=seed).with_teacher().fit(data)
        alphas += fitted.alphas.values()
        found = {n: s.ccc for n, s in fitted.baselines().items() if isinstance(s, Accuracy)}
        found[DEFAULT] = held_out(fitted)
        found[UNTAUGHT] = found.pop("untaught", found[DEFAULT])
        for name, value in found.items():
            scores[name].append(value)
    yield compared("example game (simulated), test CCC", scores, alphas)


def _screens(channels: int) -> list[Bytes]:
    import av

    with av.open(str(min(_footage().glob("*.webm")))) as file:
        frames, layout = islice(file.decode(video=0), 200, 240, 10), {3: "rgb24", 4: "rgba"}
        large = (frame.reformat(1280, 720, layout[channels]) for frame in frames)
        return [np.array(frame.to_ndarray(), np.uint8) for frame in large]


def _with_pillow(shrink: Callable[[Any], Any], run: Callable[[Any], Any]) -> Callable[..., Any]:
    from PIL import Image

    frames = deque([np.zeros((3, *SIZE), np.uint8)] * FRAMES, maxlen=FRAMES)

    def push(screen: Bytes, seconds: float) -> Any:
        if screen.shape[2] == 4:  # Pillow can use four channels where they lie
            image = Image.frombuffer("RGBX", screen.shape[1::-1], screen, "raw", "RGBX", 0, 1)
        else:
            image = Image.fromarray(screen)
        frames.append(np.asarray(shrink(image)).transpose(2, 0, 1)[:3].copy())
        return run(np.concatenate(frames)[None])

    return push


def speed() -> Iterator[Figure]:
    from PIL import Image

    bundle, dense = _shipped(0), onnx_call(to_onnx(_experiment()[1][0]))
    windows = _fold(0).test.at_most(8).windows[:]
    runs = {"dense": dense}
    runs |= {name: onnx_call(bundle.files[name]) for name in ("model.onnx", "model.int8.onnx")}
    runs |= {f"LiteRT {p}": Predictor(bundle, "tflite", p).predict for p in bundle.precisions}
    times = interleaved({name: one_by_one(run, windows) for name, run in runs.items()}, 41)
    shape = Network.from_bytes(bundle.read("network.npz")).shape
    show([f"one window, pruned to {shape}", "us"], ([n, f"{us:.0f}"] for n, us in times.items()))
    yield at_least("pruned int8 student, faster", times["dense"] / times["model.int8.onnx"], 4)

    box, size = Image.Resampling.BOX, SIZE[::-1]
    peers: dict[str, Callable[[Any], Any]] = {
        "Pillow resize, as it comes": lambda image: image.resize(size),
        "Pillow resize, box filter": lambda image: image.resize(size, box),
        "Pillow resize, reducing first": lambda image: image.resize(size, box, reducing_gap=1.0),
    }
    for channels, layout in ((3, "RGB"), (4, "RGBA")):
        screens = _screens(channels)
        theirs = peers["Pillow resize, reducing first"](Image.fromarray(screens[0][:, :, :3]))
        assert np.abs(np.asarray(theirs, int).transpose(2, 0, 1) - scale(screens[0])).max() <= 1
        pushes = {name: _with_pillow(shrink, dense) for name, shrink in peers.items()}
        pushes["push"] = Predictor(bundle, "onnx", "int8").push
        # At four screens a second each begins a tick, so each is scaled and runs the model.
        bursts = {name: pushing(push, screens, rate=4) for name, push in pushes.items()}
        interleaved(bursts, rounds=1)  # to warm up
        times = interleaved(bursts, 31)
        show([f"1280x720 {layout}", "us"], ([name, f"{us:.0f}"] for name, us in times.items()))
        ours = times.pop("push")
        yield at_least(f"push of an {layout} screen", min(times.values()) / ours, 2)


def memory() -> Iterator[Figure]:
    """Measure training on copies of the footage. Each is a file, decoded and cached on its own."""
    peaks = []
    for copies in (1, 10):
        with tempfile.TemporaryDirectory(dir=_footage().parent) as scratch:
            (folder := Path(scratch) / "sessions").mkdir()
            for file in _footage().iterdir():
                for copy in range(copies):
                    new = folder / file.name.replace("simulated-", f"simulated-{copy}-")
                    if file.suffix == ".csv":
                        new.write_text(file.read_text().replace("simulated-", f"simulated-{copy}-"))
                    else:
                        os.link(file, new)
            options = ("--video", str(folder), "--alpha", "0.8", "--out", f"{scratch}/run")
            command = ("-m", "affectedge", "train", str(folder), *options)
            peaks.append(metered(*command, AFFECTEDGE_CACHE=scratch)[1])
    minutes = PLAYERS * SECONDS / 60
    rows = ([f"{minutes * n:.0f} min", f"{gb:.2f}"] for n, gb in zip((1, 10), peaks, strict=True))
    show(["footage (simulated)", "peak GB of train"], rows)
    ratio = peaks[1] / peaks[0]
    yield Figure("memory on ten times the footage", f"{ratio:.2f}x", "< 1.5x", ratio < 1.5)
