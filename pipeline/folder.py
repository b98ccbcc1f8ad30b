"""A run's folder is replaced in one atomic step, and only if affectedge wrote it."""

import ctypes
import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ..edge import InputError
from ..edge.storage import write_files
from .run import FORMAT, RESULTS, TOOL


def _our_files(folder: Path) -> set[Path]:
    """Return the files that an earlier run wrote here. Refuse a non-empty folder that is no run."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return set()
    try:
        results = json.loads((folder / RESULTS).read_bytes())
        names = [RESULTS, *results["files"]] if results["tool"] == TOOL else []
    except (OSError, KeyError, TypeError, ValueError):
        names = []
    if not names:
        raise InputError(
            f"{folder} exists and is not an affectedge run (it has no {RESULTS} of ours), "
            "so it is left alone; give --out a new or empty folder"
        )
    FORMAT.check_version(results.get("format"), folder)
    return {folder / name for name in names}


class Output:
    """An Output is a claim on a folder, which stays untouched until `commit`."""

    def __init__(self, folder: Path, work: Path) -> None:
        self.folder, self._work = folder, work

    def commit(self, files: Mapping[str, bytes]) -> None:
        new = self._work / "new"
        write_files(new, files)
        self._keep_users_files(new)
        if not self.folder.exists():
            new.rename(self.folder)
            return
        shutil.copymode(self.folder, new)
        if not _exchange(new, self.folder):
            self.folder.rename(self._work / "old")  # `claim` puts it back, should we stop here
            new.rename(self.folder)

    def _keep_users_files(self, new: Path) -> None:
        ours = _our_files(self.folder)
        for path in self.folder.rglob("*"):
            copy = new / path.relative_to(self.folder)
            if path.is_dir() and not path.is_symlink():
                if not any(file.is_relative_to(path) for file in ours):
                    copy.mkdir(parents=True, exist_ok=True)
            elif path not in ours:
                if copy.exists():
                    raise InputError(f"{path} is not ours, and would be overwritten; move it away")
                copy.parent.mkdir(parents=True, exist_ok=True)
                try:  # a link needs no room, and a log that is being written goes on in it
                    os.link(path, copy, follow_symlinks=False)
                except (OSError, NotImplementedError):
                    shutil.copy2(path, copy, follow_symlinks=False)


def _exchange(a: Path, b: Path) -> bool:
    """Swap two folders atomically, where the system and the file system can."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    at_cwd, exchange = -100, 2
    return swap is not None and swap(at_cwd, bytes(a), at_cwd, bytes(b), exchange) == 0


@contextmanager
def claim(out: str | os.PathLike[str]) -> Iterator[Output]:
    """Check that `out` may be written, and keep other jobs out of it."""
    folder = Path(out).resolve()
    _our_files(folder)
    if Path.cwd().is_relative_to(folder) or os.path.ismount(folder):
        raise InputError(
            f"{folder} is the working folder or a mount point, so it can't be replaced in one "
            "step; name a folder inside it, or work from outside it"
        )
    work = folder.with_name(f".{folder.name}.partial")

    def clear() -> None:
        if (work / "old").exists() and not folder.exists():
            (work / "old").rename(folder)
        shutil.rmtree(work, ignore_errors=True)

    with _locked(folder):
        try:
            clear()  # what a killed job left
            work.mkdir()
            yield Output(folder, work)
        finally:
            clear()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    import filelock

    path = folder.with_name(f".{folder.name}.lock")
    lock = filelock.FileLock(path, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another job is writing {folder}; wait, or use another --out") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows can't remove an open file
            path.unlink()  # once it is released, it may be the next job's
        lock.release()
