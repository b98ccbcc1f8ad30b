"""One trace, every runtime: each must give what the offline framing and the network give."""

import csv
import io
import os
import shutil
import subprocess
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from affectedge.edge import Bundle, Network, Predictor, Recorder
from affectedge.edge.backends.native import NativeStream, library_file
from affectedge.edge.bundle import at_precision
from affectedge.edge.framing import frame_session
from affectedge.export.c.libraries import TARGETS, WEB, ZIG, host_targets
from affectedge.export.render import class_name
from browser import chromium, serving
from helpers import bundle_of, needs, random_network, save

DRIVERS = Path(__file__).parent / "drivers"
NONE = -99  # what the drivers write where there is no prediction
DAY = 86_400
AWKWARD = ("a b", "a_b", "A_B_2", '*/ "??/\\\n', "速度", "", "1st", "</script>${x}", "class", "é😀")


def awkward_session(framing, seed=0):
    """Times and rows at 30 to 240 frames a second, with everything that a clock or a game does."""
    rng = np.random.default_rng(seed)
    window = framing.window_ticks * framing.tick_seconds

    def play(windows):
        steps = 1 / rng.uniform(30, 240, round(300 * windows * window))
        return steps[np.cumsum(steps) < windows * window]

    steps = [
        *(play(1.6), np.zeros(200), play(0.3)),  # a pause: frames go on, and the clock doesn't
        *([0.6 * window], play(0.5), [-0.2], play(0.5)),  # a short gap, and jitter
        *([1.5 * window], play(1.4), [DAY], play(1.4)),  # long gaps, and a day-old clock
        *([-DAY], play(1.5), [1.7e9], play(0.2), [-0.26], play(3.2)),  # clocks that start again
    ]
    times = 5 + np.cumsum(np.concatenate(steps))
    low, high = np.array(framing.lows), np.array(framing.highs)
    waves = np.sin(np.arange(len(times))[:, None] * rng.uniform(0.002, 0.03, len(low)))
    rows = low + (high - low) * (0.5 + 0.6 * waves)
    events = np.array(framing.is_event)
    rows[:, events] = rng.random((len(times), events.sum())) < 0.02
    odd = rng.random(rows.shape) < 0.02
    rows[odd] = rng.choice([np.nan, np.inf, -np.inf], odd.sum())
    rows[-len(play(2.5)) : -len(play(1)), 1] = np.nan  # lost for longer than it is held
    rows[300, 0] = 3e38
    return times, rows.astype(np.float32)


def by_the_offline_path(network, framing, times, rows):
    """What the drivers should write, from whole sessions."""
    clock, starts = times.copy(), [0]
    for index in range(1, len(times)):
        if clock[index - 1] - times[index] > 0.25:
            starts.append(index)
        else:
            clock[index] = max(clock[index - 1], times[index])
    scores, clipped = [], 0
    for when, values in zip(np.split(clock, starts[1:]), np.split(rows, starts[1:]), strict=True):
        windows, ends = frame_session(framing, when, values)
        found = dict(zip(ends.tolist(), network(windows[:]), strict=True))
        ticks = ((when - when[0] + 1e-6) // framing.tick_seconds).astype(int)
        last = when[-1] == clock[-1]  # `finish` closes its open tick
        for tick in [*ticks, ticks[-1] + 1][: len(ticks) + last]:
            scores.append(found.get(tick - 1, [NONE] * network.outputs))
        for tick in np.unique(ticks)[: None if last else -1]:
            good = np.ma.masked_invalid(values[ticks == tick].astype(float))
            value = np.ma.where(framing.is_event, good.sum(axis=0), good.mean(axis=0)).astype("f4")
            clipped += ((value < framing.lows) | (value > framing.highs)).filled(False)
    return np.concatenate([np.ravel(scores), clipped])


@dataclass
class Case:
    folder: Path
    bundle: Bundle

    def __post_init__(self):
        manifest = self.bundle.manifest
        self.name, self.precision = manifest.name, manifest.native_precision
        self.network = Network.from_bytes(
            self.bundle.read(at_precision("network.npz", self.precision))
        )
        self.times, self.rows = awkward_session(manifest.framing)
        self.input = np.column_stack([self.times, self.rows]).tobytes()
        self.expected = by_the_offline_path(self.network, manifest.framing, self.times, self.rows)
        self.source = at_precision("c/affect.c", self.precision)
        for driver in DRIVERS.iterdir():
            text = driver.read_text().replace("AffectModel", class_name(self.name))
            text = text.replace("affect_", f"{self.name}_").replace(
                "AFFECT_", f"{self.name.upper()}_"
            )
            (self.folder / driver.name).write_text(text)

    def call(self, *command, **options):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, check=False, **options)
        assert done.returncode == 0, done.stderr + done.stdout[:2000]
        return done.stdout

    def assert_right(self, found):
        np.testing.assert_allclose(found, self.expected, atol=1e-5)

    def assert_plays(self, *command, **options):
        self.assert_right(np.frombuffer(self.call(*command, input=self.input, **options), "f4"))


@pytest.fixture(scope="module")
def states():
    """Several outputs, int8, a slow tick, another prefix, and names that no language would take."""
    network, manifest, windows = random_network(ticks=3, features=10, hidden=(20,), outputs=3)
    framing = replace(
        manifest.framing,
        features=AWKWARD,
        events=AWKWARD[2:3],
        medians=tuple(0 if i == 2 else m for i, m in enumerate(manifest.framing.medians)),
        tick_seconds=0.75,
        lows=tuple(windows.min(axis=(0, 1)).tolist()),
        highs=tuple(windows.max(axis=(0, 1)).tolist()),
    )
    manifest = replace(
        manifest, framing=framing, outputs=AWKWARD[3:6], task="states", native_precision="int8"
    )
    return bundle_of((network, manifest, windows), targets=[*host_targets(), WEB], name="boss_2")


@pytest.fixture(scope="module", params=["trace", "states"])
def case(request, tmp_path_factory):
    trace = request.param == "trace"
    bundle = (
        Bundle.open(request.getfixturevalue("run")) if trace else request.getfixturevalue("states")
    )
    return Case(save(bundle, tmp_path_factory.mktemp("bundle")), bundle)


def pushed(model, times, rows):
    frames = (dict(zip(model.features, row, strict=True)) for row in rows.tolist())
    results = [*map(model.push, frames, times.tolist()), model.finish()]
    scores = [
        list(result.values()) if isinstance(result, dict) else [result] * len(model.outputs)
        for result in results
    ]
    return np.append(np.nan_to_num(np.array(scores, float), nan=NONE), list(model.clipped.values()))


def test_the_trace_has_gaps_scores_and_clipped_values(case):
    features = case.rows.shape[1]
    scores = case.expected[:-features]
    assert 0.2 < np.mean(scores == NONE) < 0.8
    assert len(np.unique(scores)) > 10
    assert case.expected[-features:].max() > 2


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_python(case, backend):
    model = Predictor.load(case.folder, backend, case.precision)
    case.assert_right(pushed(model, case.times, case.rows))
    model.reset()
    assert not any(model.clipped.values())


def test_a_day_of_play_without_a_break_stays_on_the_offline_ticks(run):
    model, rng = Predictor.load(run), np.random.default_rng(0)
    framing = model.manifest.framing
    times = 7.3 + np.cumsum(rng.uniform(0.1, 0.4, 4 * DAY + 999))
    few = rng.uniform(framing.lows, framing.highs, (101, len(framing.lows))).astype(np.float32)
    frames = [dict(zip(model.features, row, strict=True)) for row in few.tolist()]
    live = list(map(model.push, cycle(frames), times.tolist()))
    windows, ends = frame_session(framing, times, few[np.arange(len(times)) % 101])
    offline = dict(zip(ends[-200:].tolist(), model.predict(windows[-200:])[:, 0], strict=True))
    assert times[-100] - times[0] > DAY
    assert live[-100:] == pytest.approx([offline[t - 1] for t in (times[-100:] - times[0]) // 0.25])


value = st.sampled_from([np.nan, np.nan, np.inf, 3e38, 0.0, 1.0, -7.0, 40.0])
step = st.sampled_from([0, 0.1, 0.75, 0.75, 0.75, 0.749999, 1.5, 2.25, 3, 3.75, 1e9, -0.2, -0.3])


@settings(max_examples=100)
@given(st.lists(st.tuples(step, st.tuples(value, value, value)), min_size=1, max_size=30))
def test_the_c_stream_is_the_numpy_stream(states, frames):
    times = np.cumsum([step for step, _ in frames], dtype=float)
    rows = np.tile([row for _, row in frames], 4)[:, :10]
    found, expected = (
        pushed(Predictor(states, b, "float32"), times, rows) for b in ("native", "numpy")
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_recording_gives_offline_what_was_pushed(run, affectedge, tmp_path):
    model = Predictor.load(run)
    times, rows = awkward_session(model.manifest.framing)
    times[times > 1e9] -= 1.7e9 - 99  # the reader takes a leap of decades for a mistake
    live, starts = {}, {}
    with Recorder(tmp_path, "ana", 1, events=["firing"]) as recorder:
        for time, row in zip(times.tolist(), rows.tolist(), strict=True):
            values = dict(zip(model.features, row, strict=True))
            recorder.record(values, time)
            tick = (time - starts.setdefault(recorder.session, time) + 1e-6) // 0.25
            live.setdefault((recorder.session, (tick - 1) / 4), model.push(values, time))
    done = affectedge("predict", run, tmp_path)
    assert done.returncode == 0, done.stderr
    table = csv.DictReader(io.StringIO(done.stdout))
    offline = {(row["session"], float(row["time"])): float(row["arousal"]) for row in table}
    live = {key: score for key, score in live.items() if score is not None}
    assert {session for session, _ in live} == {"1", "1-2", "1-3"}
    assert live == pytest.approx({key: offline[key] for key in live}, abs=1e-6)


STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror", "-Ic")
SANITISED = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


@needs("gcc", "g++", "clang", "clang++")
@pytest.mark.parametrize(
    "compiler",
    [
        pytest.param(("gcc", "-std=c99", "-O2"), id="gcc"),
        pytest.param(("clang++", "-std=c++17", "-x", "c++", "-O1"), id="clang++"),
        *(
            pytest.param(compiler, id=" ".join(compiler[:3]), marks=pytest.mark.slow)
            for compiler in (
                ("g++", "-std=c++17", "-O3", "-x", "c++"),
                ("clang", "-std=c99", "-O1", *SANITISED),
                ("clang", "-std=c99", "-ffast-math", "-O3", "-march=native"),
                ("gcc", "-std=c99", "-ffast-math", "-O3"),
            )
        ),
    ],
)
def test_c(case, compiler):
    case.call(*compiler, *STRICT, "replay.c", case.source, "-o", "replay")
    case.assert_plays("./replay")


@needs("clang")
def test_c_with_no_extensions(case):
    """What MSVC sees. The C has no header beyond the two that declare types."""
    other = ("-U__GNUC__", "-U__clang__", "-ffreestanding")
    text = case.call("clang", "-std=c99", *other, "-E", case.source).decode()
    own = "".join(
        part.partition("\n")[2] for part in text.split("\n# ") if '"c/affect' in part[:40]
    )
    assert "_push(" in own
    assert not any(mark in own for mark in ("__", "#pragma"))
    for language in (("-std=c99",), ("-std=c++17", "-x", "c++")):
        windows = ("--target=x86_64-pc-windows-msvc", "-ffreestanding", "-fsyntax-only")
        case.call(
            "clang", *windows, *language, "-Wall", "-Werror", "-Wno-unused-function", case.source
        )
    case.call("clang", "-std=c99", "-pedantic-errors", *other, "-c", case.source, "-o", "plain.o")
    case.call("clang", "-Ic", "replay.c", "plain.o", "-o", "replay")
    case.assert_plays("./replay")


@pytest.mark.slow
@needs("qemu-aarch64", "qemu-arm")
@pytest.mark.parametrize("case", ["trace"], indirect=True)
@pytest.mark.parametrize(("target", "qemu"), [("linux-aarch64", "aarch64"), ("linux-armv7", "arm")])
def test_the_arm_libraries_under_emulation(case, target, qemu):
    triple, library = TARGETS[target].triple, at_precision("libaffect.so", case.precision)
    case.call(
        ZIG,
        "cc",
        "-O2",
        "-target",
        triple,
        "-Ic",
        "replay.c",
        f"lib/{target}/{library}",
        "-o",
        "arm",
    )
    paths = ("-L", f"/usr/{triple}", "-E", f"LD_LIBRARY_PATH=lib/{target}")
    case.assert_plays(f"qemu-{qemu}", *paths, "./arm")


def build_csharp(case):
    binding = f"csharp/{class_name(case.name)}.cs"
    case.call("mcs", "-warnaserror", "-optimize", "Replay.cs", binding, "-out:replay.exe")
    return {**os.environ, "LD_LIBRARY_PATH": f"lib/{host_targets()[0]}"}


@needs("mcs", "mono")
def test_csharp(case):
    case.assert_plays("mono", "replay.exe", env=build_csharp(case))


NODE = """
import fs from "node:fs";
import { replay } from "./replay.mjs";
process.stdout.write(new Uint8Array(Float32Array.from(await replay(fs.readFileSync(0))).buffer));
"""


@needs("node")
def test_javascript_in_node(case):
    case.assert_plays("node", "--input-type=module", "-e", NODE)
    assert sum(len(data) for name, data in case.bundle.files.items() if "web/" in name) < 64_000


@pytest.mark.slow
@needs("chromium")
def test_javascript_in_chromium(case):
    (case.folder / "input").write_bytes(case.input)
    script = """async () => {
        const bytes = new Uint8Array(await (await fetch("input")).arrayBuffer());
        return (await import("/replay.mjs")).replay(bytes);
    }"""
    with serving(case.folder) as address, chromium() as page:
        page.goto(address)
        case.assert_right(page.evaluate(script))


@needs("mcs", "mono", "node")
@pytest.mark.parametrize("case", ["trace"], indirect=True)
def test_a_binding_refuses_another_models_library(case, tmp_path):
    other = save(bundle_of(random_network(), targets=[*host_targets(), WEB]), tmp_path / "other")
    environment = build_csharp(case)
    folder = shutil.copytree(case.folder, tmp_path / "mixed")
    shutil.copytree(other / "lib", folder / "lib", dirs_exist_ok=True)
    shutil.copy(other / "web/affect.wasm", folder / "web")
    for command in (["mono", "replay.exe"], ["node", "--input-type=module", "-e", NODE]):
        options = {"cwd": folder, "env": environment, "input": case.input, "capture_output": True}
        assert b"different bundles" in subprocess.run(command, check=False, **options).stderr


@needs("gcc", "mcs", "mono", "node")
def test_no_runtime_streams_features_that_were_scaled_by_session(tmp_path):
    network, manifest, windows = random_network()
    manifest = replace(manifest, scaled_by_session=True)
    bundle = bundle_of((network, manifest, windows), targets=[*host_targets(), WEB])
    folder = save(bundle, tmp_path)
    shutil.copytree(DRIVERS, folder, dirs_exist_ok=True)
    for command, words in (
        ("gcc -Ic replay.c c/affect.c", b"cannot_stream"),
        ("mcs Replay.cs csharp/*.cs && mono Replay.exe", b"scaled over whole sessions"),
        ('node --input-type=module -e "$NODE"', b"scaled over whole sessions"),
    ):
        options = {"cwd": folder, "env": {**os.environ, "NODE": NODE}, "capture_output": True}
        done = subprocess.run(command, shell=True, input=b"", check=False, **options)
        assert done.returncode
        assert words in done.stderr
    stream = NativeStream(bundle.read(library_file(host_targets()[0])), manifest)
    assert not any(
        stream.push(dict.fromkeys(manifest.framing.features, 1), t / 4) for t in range(9)
    )


PROJECT = """<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>
<TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
<OutputType>Exe</OutputType><UseAppHost>false</UseAppHost><Nullable>enable</Nullable>
<TreatWarningsAsErrors>true</TreatWarningsAsErrors><TieredCompilation>false</TieredCompilation>
<NuGetAudit>false</NuGetAudit>
</PropertyGroup></Project>"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("dotnet"), reason="needs the .NET SDK")
@pytest.mark.parametrize("case", ["states"], indirect=True)
def test_csharp_finds_its_library_under_dotnet(case):
    """Godot 4 runs on .NET, and not on Mono."""
    (case.folder / "replay.csproj").write_text(PROJECT)
    environment = {**os.environ, "DOTNET_CLI_TELEMETRY_OPTOUT": "1"}
    environment["DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE"] = "1"
    offline = ("--source", ".", "--disable-build-servers")
    case.call("dotnet", "build", *offline, "--output", "net", env=environment)
    case.assert_plays("dotnet", "net/replay.dll")


@pytest.mark.slow
@needs("tsc")
@pytest.mark.parametrize("case", ["trace"], indirect=True)
def test_the_types_take_a_game_and_catch_a_typo(case):
    (case.folder / "game.mts").write_text("""
import { AffectModel, FEATURES } from "./web/affect.mjs";
const model = await AffectModel.load();
const arousal: number | null = model.push({ speed: 1, firing: true, ammo: null }, 0);
const counts: number = model.clipped.speed + model.predict(new Float32Array(FEATURES.length))[0];
// @ts-expect-error
model.push({ sped: 1 }, 0);
// @ts-expect-error
const always: number = model.finish();
""")
    options = ("--strict", "--noEmit", "--module", "node16", "--target", "es2022")
    assert case.call("tsc", *options, "game.mts") == b""
