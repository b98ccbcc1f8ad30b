"""A sysroot is Debian 12 for ARM with the runtimes, unpacked with no root, Docker or binfmt."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock

from ...edge import InputError
from ...edge.storage import sha256
from ...train.cache import cache

log = logging.getLogger(__name__)

PYTHON = "usr/bin/python3.11"
WHEELS = "wheels"
_GLIBC = 36  # Debian 12's minor version


@dataclass(frozen=True)
class Guest:
    architecture: str  # as Debian names it
    machine: str  # as wheels name it
    qemu: str
    packages: tuple[str, ...]
    wheels: tuple[str, ...]


_PACKAGES = ("python3.11", "libstdc++6")
_ARM64_WHEELS = ("numpy", "onnxruntime!=1.21.0", "ai-edge-litert")
ARM64 = Guest("arm64", "aarch64", "qemu-aarch64", _PACKAGES, _ARM64_WHEELS)
# 32-bit ARM has no wheels of NumPy, ONNX Runtime or LiteRT.
ARMHF = Guest("armhf", "armv7l", "qemu-arm", (*_PACKAGES, "python3-numpy"), ("tflite-runtime",))


def pip_install(guest: Guest, folder: Path, requirements: Sequence[str]) -> list[str]:
    """Return the command that installs wheels for the guest into a folder."""
    platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, _GLIBC + 1))]
    return [
        *(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:"),
        *(f"--platform={platform}_{guest.machine}" for platform in platforms),
        *("--python-version=3.11", f"--target={folder}", *requirements),
    ]


def _run(what: str, command: Sequence[str], fix: str) -> None:
    log.info("  %s", what)
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        lines = done.stderr.strip().splitlines() or ["no message"]
        cause = next((line for line in lines if line.startswith(("E:", "ERROR"))), lines[-1])
        raise InputError(f"{what} failed ({cause}); {fix}")


def ensure(guest: Guest) -> Path:
    """Return the guest's root folder. The first use builds it, whole or not at all."""
    root = cache() / f"debian12-{guest.architecture}-{sha256(repr(guest).encode())[:8]}"
    if root.is_dir():
        return root
    if not shutil.which("mmdebstrap"):
        fix = "install it, and the package debian-archive-keyring"
        raise InputError(f"mmdebstrap is not installed; {fix}")
    root.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{root}.lock"), tempfile.TemporaryDirectory(dir=root.parent) as scratch:
        if not root.is_dir():  # another process may have built it while we waited
            log.info("building %s, once", root)
            _build(guest, Path(scratch) / "root")
            (Path(scratch) / "root").rename(root)
    return root


def _build(guest: Guest, root: Path) -> None:
    extract = ["mmdebstrap", "--mode=chrootless", "--variant=extract"]
    extract += ["--skip=check/qemu", "--skip=check/chrootless", f"--arch={guest.architecture}"]
    _run(
        f"unpacking Debian 12's {', '.join(guest.packages)}",
        [*extract, f"--include={','.join(guest.packages)}", "bookworm", str(root)],
        "check the network, and that the package debian-archive-keyring is installed",
    )
    for link in filter(Path.is_symlink, list(root.rglob("*"))):
        if (target := link.readlink()).is_absolute():  # it would point into the host
            link.unlink()
            link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))
    wheels = pip_install(guest, root / WHEELS, guest.wheels)
    _run(f"installing {', '.join(guest.wheels)}", wheels, "check the network, and that pip works")
