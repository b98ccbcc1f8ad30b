"""This module runs the artifacts in the real ARM runtimes under qemu-user. It reports no times."""

import logging
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ...edge import Bundle, InputError, Samples
from ...edge.backends.native import library_file
from ...edge.bundle import at_precision
from ...edge.storage import write_files
from ...export.c import emulate
from ...export.c.libraries import ZIG
from . import harness, host, sysroot
from .device import package_files
from .rows import Request, Row

log = logging.getLogger(__name__)

_PLUGIN_VERSIONS = (1, 2)  # QEMU 9 and later refuse the first, and QEMU 8 and earlier the second


@dataclass(frozen=True)
class Pi:
    guest: sysroot.Guest
    library: str
    cpu: str
    part: int
    features: str
    counter: emulate.Cpu


_V8 = "fp asimd evtstrm crc32 cpuid"
_V82 = "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop"
_V7 = "half thumb fastmult vfp edsp neon vfpv3 tls vfpv4 idiva idivt vfpd32 lpae evtstrm"
(_OLD, _NEW), (_A7,) = emulate.CPUS["linux-aarch64"], emulate.CPUS["linux-armv7"]
BOARDS = {
    "pi2": Pi(sysroot.ARMHF, "linux-armv7", "cortex-a7", 0xC07, _V7, _A7),
    "pi3": Pi(sysroot.ARM64, "linux-aarch64", "cortex-a53", 0xD03, _V8, _OLD),
    "pi4": Pi(sysroot.ARM64, "linux-aarch64", "cortex-a72", 0xD08, _V8, _OLD),
    "pi5": Pi(sysroot.ARM64, "linux-aarch64", "cortex-a76", 0xD0B, f"{_V82} asimddp", _NEW),
}


def _machine_files(pi: Pi) -> dict[str, bytes]:
    """Make the board's /proc and /sys files. Runtimes pick kernels by them; the host's crash."""
    architecture = 7 if pi.guest is sysroot.ARMHF else 8
    cpuinfo = "".join(
        f"processor\t: {core}\nBogoMIPS\t: 108.00\nFeatures\t: {pi.features}\n"
        f"CPU implementer\t: 0x41\nCPU architecture: {architecture}\nCPU variant\t: 0x0\n"
        f"CPU part\t: {pi.part:#x}\nCPU revision\t: 0\n\n"
        for core in range(4)
    )
    lists = {f"sys/devices/system/cpu/{name}": b"0-3\n" for name in ("possible", "present")}
    return {"proc/cpuinfo": cpuinfo.encode(), **lists}


@contextmanager
def guest_python(pi: Pi, package: Path | None = None) -> Iterator[list[str]]:
    """Yield the command for the board's Python, with this affectedge or the one in `package`."""
    if not (qemu := shutil.which(pi.guest.qemu)):
        raise InputError(f"{pi.guest.qemu} is not installed; install the package qemu-user")
    root = sysroot.ensure(pi.guest)
    with tempfile.TemporaryDirectory() as scratch:
        # QEMU looks for each absolute path in this folder first.
        view = Path(scratch)
        write_files(view, _machine_files(pi) | ({} if package else package_files()))
        for name in ("lib", "usr"):
            (view / name).symlink_to(root / name)
        paths = (package or view, root / sysroot.WHEELS, root / "usr/lib/python3/dist-packages")
        algebra = (*root.glob("usr/lib/*/blas"), *root.glob("usr/lib/*/lapack"))
        environment = {
            "PYTHONHOME": root / "usr",
            "PYTHONPATH": ":".join(map(str, paths)),
            "PYTHONHASHSEED": 0,  # so that instruction counts repeat
            "LD_LIBRARY_PATH": ":".join(map(str, algebra)),
            "OPENBLAS_NUM_THREADS": 1,
            "TMPDIR": view,
        }
        # The host's own settings, such as a choice of BLAS kernels, would be wrong for the guest.
        command = ["env", "-i", *(f"{name}={value}" for name, value in environment.items())]
        yield [*command, qemu, "-cpu", pi.cpu, "-L", str(view), str(root / sysroot.PYTHON), "-S"]


def _with_counter(python: list[str], folder: Path) -> list[str]:
    """Add the instruction-counting plugin to the command, if it works with this QEMU."""
    source, at = Path(__file__).parent / "templates/count.c", python.index("-cpu")
    for version in _PLUGIN_VERSIONS:
        plugin = folder / f"count{version}.so"
        settings = (f"-DVERSION={version}", f"-DMARK={harness.MARK}", "-O2", "-shared", "-fPIC")
        command = [str(ZIG), "cc", *settings, str(source), "-o", str(plugin)]
        subprocess.run(command, capture_output=True, check=True)
        counting = [*python[:at], "-plugin", str(plugin), *python[at:]]
        trial = [*counting, "-c", f"import os; os.getpgid({harness.MARK})"]
        stderr = subprocess.run(trial, capture_output=True, check=False).stderr
        if re.search(rb"^instructions [1-9]", stderr, re.M):
            return counting
    log.warning("this QEMU takes no plugin, so only the native model's instructions are counted")
    return python


def _with_counts(rows: list[Row], stderr: str) -> list[Row]:
    marks = iter(map(int, re.findall(r"^instructions (\d+)$", stderr, re.M)))
    counts = [
        round(((calls - empty) - (empty - warm)) / harness.COUNTED_WINDOWS)
        for warm, empty, calls in zip(marks, marks, marks, strict=False)
    ]
    return [
        row if row.error or not counts else replace(row, instructions=counts.pop(0)) for row in rows
    ]


def measure(request: Request, name: str) -> list[Row]:
    pi, bundle = BOARDS[name], Bundle.open(request.bundle)
    request = replace(request, bundle=request.bundle.resolve())
    library, why_not = library_file(pi.library, bundle.manifest.name), dict[str, str | None]()
    if pi.guest is sysroot.ARMHF:
        why_not["onnx"] = "ONNX Runtime has no 32-bit ARM build"
    if bundle.manifest.screen and not request.backend:
        why_not["numpy"] = "its convolutions take minutes to emulate; ask with --backend numpy"
    backends = host.runnable(request, bundle, name, library, why_not)
    samples = Samples.from_bytes(request.holdout.read_bytes()) if request.holdout else None

    def with_native_cost(row: Row) -> Row:
        """Count the library's own code without QEMU, so that its version doesn't matter."""
        content = bundle.read(at_precision(library, row.precision))
        windows = harness.counted_windows(bundle, samples)
        cost = emulate.profile(content, len(bundle.manifest.outputs), pi.counter, windows)
        return replace(row, **vars(cost))

    with guest_python(pi) as plain, tempfile.TemporaryDirectory() as scratch:
        log.info("measuring on an emulated %s (%s)", name, pi.cpu)
        counting = plain if backends == ["native"] else _with_counter(plain, Path(scratch))

        def run(backend: str) -> list[Row]:
            rows = [Row(name, backend, p, emulated=True) for p in request.precisions(bundle)]
            if backend != "native":
                return _with_counts(*host.run_harness(counting, request, rows))
            # Each library has a process to itself, so that one's crash doesn't hide the other.
            rows = [host.run_harness(plain, request, [row])[0][0] for row in rows]
            return [row if row.error else with_native_cost(row) for row in rows]

        with ThreadPoolExecutor() as pool:  # nothing is timed, so they can share the cores
            return [row for rows in pool.map(run, backends) for row in rows]
