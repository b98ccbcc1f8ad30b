"""The shipped C and libraries, as a game links them."""

import os
import platform
import re
import shutil
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectedge.edge import Bundle, Network, Predictor
from affectedge.edge.backends.native import host, library_file
from affectedge.edge.bundle import PRECISIONS, at_precision
from affectedge.edge.storage import write_files
from affectedge.export.c import api
from affectedge.export.c.libraries import TARGETS, ZIG
from affectedge.export.engines.bindings import bindings
from affectedge.export.onnx import to_onnx
from helpers import assert_refused, bundle_of, needs, random_network
from sentis import assert_sentis_accepts

CASE = _, MANIFEST, WINDOWS = random_network(ticks=5, features=7, hidden=(70, 5), outputs=2)
GAME = b"""
#include <stdio.h>
#include "c/affect.h"
int main(void) {
    float window[AFFECT_WINDOW_TICKS * AFFECT_FEATURES], scores[AFFECT_OUTPUTS];
    while (fread(window, sizeof window, 1, stdin)) {
        affect_predict(window, scores);
        fwrite(scores, sizeof scores, 1, stdout);
    }
    return 0;
}
"""


@pytest.fixture(scope="module")
def bundle():
    return bundle_of(CASE, targets=list(TARGETS))


@pytest.fixture
def folder(bundle, tmp_path):
    write_files(tmp_path, {**bundle.files, "game.c": GAME})
    return tmp_path


def play(command, folder):
    windows = WINDOWS.copy()
    windows[0, 4, 6] = np.nan
    return subprocess.run(
        command, input=windows.tobytes(), cwd=folder, capture_output=True, check=False
    )


def assert_right(done, bundle, precision):
    assert done.returncode == 0, done.stderr
    windows = WINDOWS.copy()
    windows[0, 4, 6] = MANIFEST.framing.medians[6]
    expected = Network.from_bytes(bundle.read(at_precision("network.npz", precision)))(windows)
    np.testing.assert_allclose(np.frombuffer(done.stdout, "f4"), expected.ravel(), atol=1e-5)


@needs("g++", "clang")
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    "compiler",
    [
        ("clang", "-std=c99", "-O3", "-ffast-math", "-march=native"),
        ("g++", "-std=c++17", "-O2", "-x", "c++"),
    ],
    ids=["fast maths", "C++"],
)
def test_the_source_suits_a_games_compiler_flags(bundle, folder, compiler, precision):
    source = at_precision("c/affect.c", precision)
    subprocess.run(
        [*compiler, "-Wall", "-Wextra", "-Werror", "game.c", source], cwd=folder, check=True
    )
    assert_right(play(["./a.out"], folder), bundle, precision)


def link(folder, target, *inputs):
    command = [ZIG, "cc", "-O2", "-target", TARGETS[target].triple, "game.c", *inputs, "-o", "game"]
    subprocess.run(command, cwd=folder, check=True)


def emulated(qemu, cpu, target):
    root = f"/usr/{TARGETS[target].triple}"
    return [qemu, "-cpu", cpu, "-L", root, "-E", f"LD_LIBRARY_PATH=lib/{target}", "./game"]


@pytest.mark.slow
@needs("qemu-aarch64", "qemu-arm", "qemu-x86_64")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the x86 guests use the host's libc")
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    ("target", "qemu", "cpus"),
    [
        ("linux-aarch64", "qemu-aarch64", ["cortex-a53", "cortex-a72", "cortex-a76"]),
        ("linux-armv7", "qemu-arm", ["cortex-a7"]),
        ("linux-x86_64", "qemu-x86_64", ["core2duo", "SandyBridge", "Haswell", "Haswell,-fma"]),
    ],
)
def test_a_library_uses_only_what_each_emulated_cpu_has(
    bundle, folder, target, qemu, cpus, precision
):
    link(folder, target, at_precision(library_file(target), precision))
    for cpu in cpus:
        assert_right(play(emulated(qemu, cpu, target), folder), bundle, precision)


@pytest.mark.slow
@needs("qemu-aarch64")
def test_a_dot_product_does_fault_on_an_emulated_cortex_a72(folder):
    link(folder, "linux-aarch64", "-mcpu=generic+dotprod", "c/affect.int8.c")
    done = play(emulated("qemu-aarch64", "cortex-a72", "linux-aarch64"), folder)
    assert done.returncode == -signal.SIGILL


@pytest.mark.parametrize(
    ("target", "magic"),
    [("windows-x86_64", b"MZ"), ("macos-aarch64", b"\xcf\xfa"), ("macos-x86_64", b"\xcf\xfa")],
)
def test_libraries_for_other_hosts_build(bundle, target, magic):
    for precision in PRECISIONS:
        library = bundle.read(at_precision(library_file(target), precision))
        assert library.startswith(magic)
        assert all(name in library for name in (b"affect_predict", b"affect_push"))


WINDOWS_GAME = b"""
#include "c/affect.h"
void *LoadLibraryA(const char *), *GetProcAddress(void *, const char *), *GetStdHandle(int);
int ReadFile(void *, void *, int, int *, void *), WriteFile(void *, void *, int, int *, void *);
void ExitProcess(int);
int _fltused;
#define FROM(library, name) ((__typeof__(&name))GetProcAddress(library, #name))

void wWinMainCRTStartup(void) {
    static float frame[AFFECT_FEATURES];
    static affect_state state;
    void *const library = LoadLibraryA("affect.dll");
    int bytes, tick = 0;
    while (ReadFile(GetStdHandle(-10), frame, sizeof frame, &bytes, 0) && bytes)
        if (FROM(library, affect_push)(&state, frame, tick++ / 4.0))
            WriteFile(GetStdHandle(-11), state.scores, sizeof state.scores, &bytes, 0);
    ExitProcess(0);
}
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("wine"), reason="needs Wine")
def test_the_windows_library_streams_under_wine(tmp_path):
    """The model is wide, so that a call takes many pages of stack."""
    network, _, windows = case = random_network(ticks=12, features=1500, hidden=(4,))
    files, ticks = bundle_of(case, targets=["windows-x86_64"]).files, np.concatenate(windows[:2])
    write_files(tmp_path, {**files, "game.c": WINDOWS_GAME, "ticks": ticks.tobytes()})
    bare = ("-O1", "-nostdlib", "-ffreestanding", "-fno-stack-protector", "-lkernel32")
    command = [ZIG, "cc", "-target", "x86_64-windows-gnu", *bare, "game.c", "-o", "game.exe"]
    subprocess.run(command, cwd=tmp_path, check=True)
    wine = {**os.environ, "WINEPREFIX": str(tmp_path / "wine"), "WINEDEBUG": "-all"}
    wine["WINEDLLOVERRIDES"] = "mscoree,mshtml,winedbg.exe="  # no downloads, and no crash dialog
    for precision in PRECISIONS:
        library = files[at_precision(library_file("windows-x86_64"), precision)]
        (tmp_path / "affect.dll").write_bytes(library)
        subprocess.run(
            "wine game.exe <ticks >scores", shell=True, cwd=tmp_path, env=wine, check=True
        )
        network = Network.from_bytes(files[at_precision("network.npz", precision)])
        expected = network(np.stack([ticks[start : start + 12] for start in range(12)])).ravel()
        np.testing.assert_allclose(np.fromfile(tmp_path / "scores", "f4"), expected, atol=1e-4)


TWO_MODELS = """
#include "affect.h"
#include "boss_model.h"
int main(void) {
    affect_state one, copy;
    boss_state two;
    float a[AFFECT_FEATURES] = {0}, b[BOSS_FEATURES] = {0};
    int ready = 0;
    affect_reset(&one);
    boss_reset(&two);
    for (int tick = 0; tick < 9; tick++)
        ready += !!affect_push(&one, a, tick / 4.0) + 10 * !!boss_push(&two, b, tick / 4.0);
    copy = one;
    affect_reset(&one);
    return !(ready == 4 + 60 && affect_push(&copy, a, 2.0) && copy.scores[0] != two.scores[0]);
}
"""
TWO_TARGETS = """
cmake_minimum_required(VERSION 3.13)
project(game LANGUAGES CXX)
add_subdirectory(c)
set(BOSS_PRECISION int8)
add_subdirectory(boss/c)
add_executable(game two.cpp)
target_link_libraries(game PRIVATE affect::model boss::model)
"""


@needs("cmake", "g++")
def test_two_models_link_together_from_source_and_as_libraries(folder):
    write_files(folder / "boss", bundle_of(random_network(), targets=[host()], name="boss").files)
    write_files(folder, {"two.cpp": TWO_MODELS.encode(), "CMakeLists.txt": TWO_TARGETS.encode()})
    places = [f"lib/{host()}", f"boss/lib/{host()}"]
    linking = [*(f"-L{p}" for p in places), f"-Wl,-rpath,{':'.join(places)}", "-laffect", "-lboss"]
    for command in (
        ["cmake", "-B", "build"],
        ["cmake", "--build", "build"],
        ["build/game"],
        ["g++", "-Ic", "-Iboss/c", "two.cpp", *linking],
        ["./a.out"],
    ):
        assert subprocess.run(command, cwd=folder, check=False).returncode == 0


@needs("gcc", "nm")
@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_source_calls_nothing_and_has_no_mutable_global(folder, precision):
    source = at_precision("c/affect.c", precision)
    flags = ("-O1", "-ffreestanding", "-fno-stack-protector")
    subprocess.run(["gcc", *flags, "-c", source, "-o", "a.o"], cwd=folder, check=True)
    symbols = subprocess.check_output(["nm", "-P", folder / "a.o"], text=True).splitlines()
    kinds = dict(line.split()[:2] for line in symbols)
    assert set(kinds.values()) <= set("TtRr")  # code and constants
    assert all(name.startswith("affect_") for name in kinds if kinds[name].isupper())


@given(st.lists(st.text(max_size=60) | st.text("aA_2 é", max_size=4), min_size=1, unique=True))
def test_any_names_give_valid_and_distinct_identifiers(names):
    framing = replace(MANIFEST.framing, features=tuple(names))
    manifest = replace(MANIFEST, framing=framing)
    header = api.c_parts(manifest)["affect.h"].decode("ascii")
    csharp = bindings(manifest, web=False)["csharp/AffectModel.cs"].decode("ascii")
    macros = re.findall(r"^    (AFFECT_FEATURE(?:_[A-Z0-9]+)+) = \d+,? /\*[^*]*\*/$", header, re.M)
    members = re.findall(r"^ +([A-Z_]\w*), // ", csharp.partition("enum Output")[0], re.M)
    assert len(set(macros)) == len(set(members)) == len(names)


def test_export_takes_a_name_and_platforms(run, affectedge, tmp_path):
    out = tmp_path / "run"
    options = ("--name", "boss", "--platform", "Windows,macos-arm64", "--no-bench")
    done = affectedge("export", run, "--out", out, *options)
    assert done.returncode == 0, done.stderr
    files = {
        "lib/windows-x86_64/boss.dll",
        "lib/macos-aarch64/libboss.dylib",
        "csharp/BossModel.cs",
    }
    assert files < Bundle.open(out).files.keys()
    assert Predictor.load(out).backend == "native"
    assert 'name = "boss"' in (out / "config.toml").read_text()


@pytest.mark.parametrize(
    "option", [("--name", "2fast"), ("--name", "a;b"), ("--name", "a__b"), ("--platform", "amiga")]
)
def test_a_bad_name_or_platform_is_refused_before_the_logs_are_read(affectedge, tmp_path, option):
    assert_refused(affectedge("build", "missing.csv", "--out", tmp_path / "run", *option), *option)


def test_sentis_accepts_the_onnx_file(run, bundle):
    gathering = to_onnx(random_network(sparsity=0.9, select=True)[0])
    for content in (Bundle.open(run).read("model.onnx"), bundle.read("model.onnx"), gathering):
        assert_sentis_accepts(content)
