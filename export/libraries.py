"""Compiles the emitted C to shared libraries, with the cross-compiler in the ziglang package."""

import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import ziglang

from ..edge import CheckFailed
from ..edge.backends.native import host, library_file
from ..edge.bundle import at_precision
from .c import render

ZIG = Path(ziglang.__file__).with_name("zig")


@dataclass(frozen=True)
class Target:
    triple: str
    variants: Mapping[str, str]  # name -> CPU; "baseline" comes first, and runs on every machine


_X86 = {
    "baseline": "x86_64",
    "avx2": "x86_64+avx2+fma+popcnt",
    "avx512": "x86_64+popcnt+avx512vl+avx512vnni+avx512vbmi+avx512vbmi2",
}
# The first core with dot products. Scheduled for it, the kernels keep their sums in registers.
_DOTPROD = "cortex_a55-fullfp16-rcpc-lse-aes-sha2"
TARGETS = {
    "linux-x86_64": Target("x86_64-linux-gnu", _X86),
    "linux-aarch64": Target("aarch64-linux-gnu", {"baseline": "generic", "dotprod": _DOTPROD}),
    "linux-armv7": Target("arm-linux-gnueabihf", {"baseline": "cortex_a7"}),
    "macos-x86_64": Target("x86_64-macos", _X86),
    "macos-aarch64": Target("aarch64-macos", {"baseline": "apple_m1"}),
    "windows-x86_64": Target("x86_64-windows-gnu", _X86),
}
_FLAGS = (
    *("-std=c99", "-O2", "-g0", "-ffp-contract=fast", "-fPIC", "-fvisibility=hidden"),
    *("-ffreestanding", "-nostdlib", "-fno-stack-protector", "-fno-sanitize=all"),
    *("-fno-unwind-tables", "-fno-asynchronous-unwind-tables", "-mno-stack-arg-probe"),
)


def host_targets() -> list[str]:
    return [name for name in TARGETS if name == host()]


def default_targets() -> list[str]:
    return list(dict.fromkeys([*host_targets(), "linux-aarch64", "linux-armv7"]))


def compile_library(sources: Mapping[str, bytes], name: str, precision: str = "float32") -> bytes:
    """A library that depends on nothing, so it loads whatever the age of the system's libc."""
    target = TARGETS[name]
    variants = [
        variant for variant in target.variants if precision == "int8" or variant != "dotprod"
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        entry_points = render("library.c.j2", variants=variants)
        for file, content in {**sources, "library.c": entry_points}.items():
            (folder / file).write_bytes(content)

        def zig_cc(variant: str, *arguments: str) -> None:
            cpu = ("-target", target.triple, f"-mcpu={target.variants[variant]}")
            command = [str(ZIG), "cc", *cpu, *_FLAGS, *arguments]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode:
                cause = " ".join(done.stderr.split())[:400]
                raise CheckFailed(f"the library for {name} did not compile: {cause}")

        for variant in variants:
            renamed = (f"-D{f}={f}_{variant}" for f in ("affect_predict", "affect_predict_many"))
            shared = () if variant == "baseline" else ("-DAFFECT_EXTERN_MODEL",)
            zig_cc(variant, *renamed, *shared, "-c", "affect.c", "-o", f"{variant}.o")
        library = Path(at_precision(library_file(name), precision)).name
        objects = (f"{variant}.o" for variant in variants)
        self_contained = ["-Wl,-z,defs"] if name.startswith("linux") else []
        zig_cc("baseline", "-shared", "-s", *self_contained, "library.c", *objects, "-o", library)
        return (folder / library).read_bytes()
