"""The emitted C, and the shipped libraries, called from C."""

import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest

from affectedge.export.c import to_c
from affectedge.export.libraries import TARGETS, compile_library
from affectedge.pipeline.folder import write_files
from helpers import needs, random_network

NETWORK, MANIFEST, WINDOWS = random_network(ticks=5, features=7, hidden=(37, 5), outputs=2)
WINDOWS[0, 4, 6] = np.nan
EXPECTED = NETWORK(np.where(np.isnan(WINDOWS), MANIFEST.framing.medians, WINDOWS))
SOURCES = to_c(NETWORK, MANIFEST)
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")
SANITISE = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
GAME = b"""
#include <stdio.h>
#include "affect.h"
int main(void) {
    float window[AFFECT_WINDOW_TICKS * AFFECT_FEATURES], scores[AFFECT_OUTPUTS];
    while (fread(window, sizeof window, 1, stdin)) {
        affect_predict(window, scores);
        fwrite(scores, sizeof scores, 1, stdout);
    }
    return 0;
}
"""


def assert_right(command, folder):
    done = subprocess.run(
        command, input=WINDOWS.tobytes(), cwd=folder, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(np.frombuffer(done.stdout, "f4"), EXPECTED.ravel(), atol=1e-5)


@needs("gcc", "g++", "clang")
@pytest.mark.parametrize(
    "compiler",
    [
        ("gcc", "-std=c99", "-O2", *SANITISE),
        ("gcc", "-std=c99", "-O2", "-DAFFECT_PORTABLE", *SANITISE),
        ("clang", "-std=c99", "-O1", "-march=native", *SANITISE),
        ("clang", "-std=c99", "-O3", "-ffast-math"),
        ("g++", "-std=c++17", "-O2", "-march=native", "-x", "c++"),
    ],
    ids=" ".join,
)
def test_the_source_compiles_cleanly_and_is_right(tmp_path, compiler):
    write_files(tmp_path, {**SOURCES, "game.c": GAME})
    subprocess.run([*compiler, *STRICT, "game.c", "affect.c"], cwd=tmp_path, check=True)
    assert_right(["./a.out"], tmp_path)


@needs("qemu-aarch64", "qemu-arm", "qemu-x86_64")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the x86 guests use the host's libc")
@pytest.mark.parametrize(
    ("target", "qemu", "cpus"),
    [
        ("linux-aarch64", "qemu-aarch64", ["cortex-a53", "cortex-a72", "cortex-a76"]),
        ("linux-armv7", "qemu-arm", ["cortex-a7"]),
        ("linux-x86_64", "qemu-x86_64", ["core2duo", "SandyBridge", "Haswell", "Haswell,-fma"]),
    ],
)
def test_a_library_loads_and_is_right_on_each_emulated_cpu(tmp_path, target, qemu, cpus):
    import ziglang

    triple = TARGETS[target].triple
    write_files(
        tmp_path, {**SOURCES, "game.c": GAME, "libaffect.so": compile_library(SOURCES, target)}
    )
    zig = Path(ziglang.__file__).with_name("zig")
    link = ["game.c", "-L.", "-laffect", "-o", "game"]
    subprocess.run([zig, "cc", "-O2", "-target", triple, *link], cwd=tmp_path, check=True)
    for cpu in cpus:
        guest = ["-cpu", cpu, "-L", f"/usr/{triple}", "-E", "LD_LIBRARY_PATH=."]
        assert_right([qemu, *guest, "./game"], tmp_path)


@pytest.mark.parametrize(
    ("target", "magic"),
    [("windows-x86_64", b"MZ"), ("macos-aarch64", b"\xcf\xfa"), ("macos-x86_64", b"\xcf\xfa")],
)
def test_libraries_for_other_hosts_build(target, magic):
    library = compile_library(SOURCES, target)
    assert library.startswith(magic)
    assert b"affect_predict" in library
