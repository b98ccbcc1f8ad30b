"""The cross-compiler in the ziglang package turns the emitted C into shared libraries."""

import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import ziglang

from ...edge import CheckFailed, InputError
from ...edge.backends.native import host, library_file
from ...edge.bundle import NAME, at_precision
from ..render import render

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
# This is the first core with dot products. Scheduled for it, kernels keep their sums in registers.
_DOTPROD = "cortex_a55-fullfp16-rcpc-lse-aes-sha2"
TARGETS = {
    "linux-x86_64": Target("x86_64-linux-gnu", _X86),
    "linux-aarch64": Target("aarch64-linux-gnu", {"baseline": "generic", "dotprod": _DOTPROD}),
    "linux-armv7": Target("arm-linux-gnueabihf", {"baseline": "cortex_a7"}),
    "macos-x86_64": Target("x86_64-macos.11.0", _X86),
    "macos-aarch64": Target("aarch64-macos.11.0", {"baseline": "apple_m1"}),
    "windows-x86_64": Target("x86_64-windows-gnu", _X86),
}
WEB = "web"  # the WebAssembly build, which is a target but no shared library
_WASM_STACK_BYTES = 1 << 20  # holds the activations of the widest network that `build` accepts
_FLAGS = (
    *("-std=c99", "-O2", "-g0", "-ffp-contract=fast", "-fvisibility=hidden"),
    *("-ffreestanding", "-nostdlib", "-fno-stack-protector", "-fno-sanitize=all"),
    *("-fno-unwind-tables", "-fno-asynchronous-unwind-tables"),
)


def host_targets() -> list[str]:
    return [name for name in TARGETS if name == host()]


def default_targets() -> list[str]:
    return list(dict.fromkeys([*host_targets(), "linux-aarch64", "linux-armv7", WEB]))


def targets_of(platforms: Iterable[str]) -> list[str]:
    """Expand what --platform names into targets: a target, a system such as `macos`, or `all`."""
    found, known = [], (*TARGETS, WEB)
    for platform in platforms:
        wanted = re.sub(r"x86-64|x64|amd64", "x86_64", platform.lower()).replace("arm64", "aarch64")
        named = [name for name in known if wanted in ("all", name, name.partition("-")[0])]
        if not named:
            raise InputError(
                f"--platform takes {', '.join(TARGETS)}, linux, macos, windows or all, "
                f"not {platform!r}"
            )
        found += named
    return found


def check_name(name: str) -> None:
    if not re.fullmatch(r"(?=.{2,24}$)[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", name):
        raise InputError(
            "--name takes 2 to 24 letters, digits and single underscores, starting with a letter, "
            f"such as boss_fight, not {name!r}"
        )


@contextmanager
def _build_folder(sources: Mapping[str, bytes]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        for file, content in sources.items():
            (Path(scratch) / file).write_bytes(content)
        yield Path(scratch)


def _zig_cc(folder: Path, triple: str, cpu: str, *arguments: str) -> None:
    command = [str(ZIG), "cc", "-target", triple, f"-mcpu={cpu}", *_FLAGS, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        cause = " ".join(done.stderr.split())[:400]
        raise CheckFailed(f"the library for {triple} did not compile: {cause}")


def compile_library(
    sources: Mapping[str, bytes], target: str, precision: str = "float32", name: str = NAME
) -> bytes:
    """Compile a library that depends on nothing, so it loads however old the system's libc is."""
    triple, cpus = TARGETS[target].triple, TARGETS[target].variants
    variants = [variant for variant in cpus if precision == "int8" or variant != "dotprod"]
    entry_points = render("library.c.j2", name, variants=variants)
    with _build_folder({**sources, "library.c": entry_points}) as folder:
        for variant in variants:
            defined = [f"-D{name}_{f}={name}_{f}_{variant}" for f in ("predict", "predict_many")]
            defined += [f"-D{name.upper()}_MODEL_ONLY", "-fPIC"]
            if variant != "baseline":
                defined.append(f"-D{name.upper()}_EXTERN_MODEL")
            _zig_cc(folder, triple, cpus[variant], *defined, "-c", "affect.c", "-o", f"{variant}.o")
        library = Path(at_precision(library_file(target, name), precision)).name
        linking = {
            "linux": ["-Wl,-z,defs", "-Wl,-Bsymbolic", f"-Wl,-soname,{library}"],
            "macos": [f"-Wl,-install_name,@rpath/{library}"],
        }.get(target.partition("-")[0], [])
        inputs = ("-Os", "-fPIC", "library.c", *(f"{variant}.o" for variant in variants))
        _zig_cc(folder, triple, cpus["baseline"], "-shared", "-s", *linking, *inputs, "-o", library)
        return (folder / library).read_bytes()


def compile_wasm(sources: Mapping[str, bytes], name: str = NAME) -> bytes:
    """Compile a module that imports nothing, and exports the header's functions and its memory."""
    exported = f'-D{name.upper()}_API=__attribute__((visibility("default")))'
    linking = ("-s", "-rdynamic", "-Wl,--no-entry", f"-Wl,-z,stack-size={_WASM_STACK_BYTES}")
    with _build_folder(sources) as folder:
        arguments = (exported, *linking, "affect.c", "-o", "affect.wasm")
        _zig_cc(folder, "wasm32-freestanding", "mvp+simd128+sign_ext", *arguments)
        return (folder / "affect.wasm").read_bytes()
