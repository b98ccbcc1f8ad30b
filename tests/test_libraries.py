"""The shipped C and libraries, as a game links them."""

import platform
import signal
import subprocess

import numpy as np
import pytest

from affectedge.edge import Network
from affectedge.edge.backends.native import library_file
from affectedge.edge.bundle import PRECISIONS, at_precision, write_files
from affectedge.export.libraries import TARGETS, ZIG
from helpers import bundle_of, needs, random_network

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
        assert b"affect_predict" in library
