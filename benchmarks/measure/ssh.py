"""A real board is measured through the user's own ssh and its configuration."""

import io
import json
import logging
import re
import shlex
import shutil
import subprocess
import tarfile

from ...edge import Bundle, InputError
from ...edge.storage import from_json
from . import host
from .device import package_files
from .rows import Request, Row

log = logging.getLogger(__name__)

# Everything, temporary files included, lives in one folder that goes however the session ends.
_SCRIPT = (
    "folder=$(mktemp -d) || exit; trap 'rm -rf \"$folder\"' EXIT; trap exit HUP INT TERM PIPE; "
    'tar -xmf - -C "$folder" && cd "$folder" && '
    'PYTHONPATH="$folder" TMPDIR="$folder" PYTHONDONTWRITEBYTECODE=1 "$@"'
)
_ADDRESS = re.compile(r"ssh://(\w[\w.-]*@)?(\w[\w.-]*|\[[\da-fA-F:]+\])(:\d+)?")


def _archive(request: Request) -> bytes:
    bundle = Bundle.open(request.bundle).contents()
    files = package_files() | {f"bundle/{name}": data for name, data in bundle.items()}
    if request.holdout:
        files["holdout.npz"] = request.holdout.read_bytes()
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def measure(request: Request, address: str, python: str = "python3") -> list[Row]:
    """Measure with the board's `python`, which needs NumPy and the runtimes to be measured."""
    if not _ADDRESS.fullmatch(address):
        raise InputError(f"{address!r} is not an ssh address; write ssh://user@host:port")
    if not shutil.which("ssh"):
        raise InputError("ssh is not installed; install OpenSSH's client (openssh-client)")
    arguments = ["bundle", "holdout.npz" if request.holdout else "", str(request.frames)]
    arguments += [request.backend or "", request.precision or ""]
    remote = shlex.join(["sh", "-c", _SCRIPT, "sh", python, "-m", host.__name__, *arguments])
    log.info("measuring on %s", address)
    command = ["ssh", "-T", "--", address, remote]
    done = subprocess.run(command, input=_archive(request), capture_output=True, check=False)
    messages = done.stderr.decode(errors="replace").strip().splitlines()
    if done.returncode:
        fix = f"check that `ssh {address}` works"
        if done.returncode != 255:
            fix = "the board needs Python 3.11 with NumPy, and --python can name it"
        raise InputError(f"{address} failed ({(messages or ['no message'])[-1]}); {fix}")
    for message in messages:
        log.info("  %s", message)
    # A login script may print before the harness does.
    rows = json.loads(done.stdout.splitlines()[-1])
    return [from_json(Row, row | {"target": address}) for row in rows]
