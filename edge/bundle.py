"""The folder that ships with a game: its manifest, and reading its files safely."""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path, PureWindowsPath
from typing import Any

from .errors import InputError
from .framing import Framing

FORMAT = 1
MANIFEST = "manifest.json"
NETWORK = "network.npz"
CHECK = "check.npz"
ABOUT = "README.txt"  # of a model that reads pixels
NAME = "affect"  # the prefix of the C functions, unless --name gives another
PRECISIONS = ("float32", "int8")
NO_C = (
    "a model that reads pixels has no C export and no native library, because the convolutions "
    "of ONNX Runtime and LiteRT are well tuned already"
)
_MEND = "copy the folder again, or build it again"


def at_precision(name: str, precision: str) -> str:
    """'model.onnx' -> 'model.int8.onnx'"""
    stem, _, suffix = name.rpartition(".")
    return name if precision == "float32" else f"{stem}.{precision}.{suffix}"


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def check_format(found: object, path: Path) -> None:
    if isinstance(found, int) and found > FORMAT:
        raise InputError(
            f"{path} has format {found} and this version reads up to {FORMAT}; upgrade affectedge"
        )


@contextmanager
def record(path: Path, fix: str) -> Iterator[dict[str, Any]]:
    """A stored JSON file. Whatever the caller then finds amiss in it counts as damage."""
    try:
        content = json.loads(path.read_bytes())
        check_format(content["format"], path)
        if content["format"] != FORMAT:
            raise ValueError("format")
        yield content
    except InputError:
        raise
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged; {fix}") from error


def check_sum(content: Mapping[str, Any], checksum: str) -> None:
    """For use within `record`."""
    if content["checksum"] != checksum:
        raise ValueError("checksum")


@dataclass(frozen=True)
class Manifest:
    """What a model's files mean."""

    framing: Framing
    outputs: tuple[str, ...]
    log_options: Mapping[str, Any]  # how `build` read its logs, so that `predict` does the same
    simulated: bool  # trained on simulated players
    scaled_by_session: bool = False  # its inputs were, so it can replay logs but not stream
    native_precision: str = "float32"  # the default of the native backend, or of pixels' runtimes
    task: str = "trace"  # or "states", whose outputs are a probability for each state
    name: str = NAME
    screen: tuple[int, ...] = ()  # of a model that reads pixels: its frames, rows and columns

    def to_json(self) -> dict[str, Any]:
        content = asdict(self)
        return {**content.pop("framing"), **content}

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Manifest:
        def read(kind: Any, **known: Any) -> Any:
            found = {f.name: content[f.name] for f in fields(kind) if f.name not in known}
            return kind(
                **known, **{n: tuple(v) if type(v) is list else v for n, v in found.items()}
            )

        manifest: Manifest = read(cls, framing=read(Framing))
        return manifest

    def default_precision(self, backend: str) -> str:
        tuned = backend != "numpy" if self.screen else backend == "native"
        return self.native_precision if tuned else "float32"

    @property
    def signature(self) -> int:
        """What a binding and a library must agree on."""
        layout = [self.framing.features, self.outputs, self.framing.window_ticks]
        return zlib.crc32(json.dumps(layout).encode())

    def checksum(self) -> str:
        return sha256(json.dumps(self.to_json(), sort_keys=True).encode())


@dataclass(frozen=True)
class Bundle:
    """A manifest and the content of its files, held in memory so that what was checked is used."""

    manifest: Manifest
    files: Mapping[str, bytes]

    @property
    def precisions(self) -> list[str]:
        return [name for name in PRECISIONS if at_precision(NETWORK, name) in self.files]

    def read(self, name: str) -> bytes:
        if name not in self.files:
            raise InputError(f"the bundle has no {name}; build it again, or use another backend")
        return self.files[name]

    def contents(self) -> dict[str, bytes]:
        """Every file of the folder, the manifest included."""
        manifest = {
            "format": FORMAT,
            **self.manifest.to_json(),
            **({"note": NO_C} if self.manifest.screen else {}),
            "checksum": self.manifest.checksum(),
            "files": {name: sha256(content) for name, content in sorted(self.files.items())},
        }
        return {**self.files, MANIFEST: json.dumps(manifest, indent=2).encode() + b"\n"}

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Bundle:
        """Read a bundle, or a run's bundle, and verify every hash. None of its code is run."""
        folder = Path(path) / "bundle" if (Path(path) / "bundle").is_dir() else Path(path)
        if not (folder / MANIFEST).is_file():
            raise InputError(
                f"{folder} has no {MANIFEST}; name the bundle folder that `affectedge build` wrote"
            )
        with record(folder / MANIFEST, _MEND) as content:
            manifest, hashes = Manifest.from_json(content), dict(content["files"].items())
            check_sum(content, manifest.checksum())
        return cls(manifest, {name: read_verified(folder, name, hashes[name]) for name in hashes})


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # else a power cut could keep the rename and lose the data


def read_verified(folder: Path, name: str, expected: str) -> bytes:
    """The content of a file inside `folder`, if it still has the hash it was written with."""
    path = folder / name
    if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
        raise _damaged(path, f"lies outside {folder}")
    if not path.is_file():
        raise _damaged(path, "is missing")
    if not path.resolve().is_relative_to(folder.resolve()):
        raise _damaged(path, f"lies outside {folder}")
    content = path.read_bytes()
    if sha256(content) != expected:
        raise _damaged(path, "is damaged: its hash has changed")
    return content


def _damaged(path: Path, problem: str) -> InputError:
    return InputError(f"{path} {problem}; {_MEND}")
