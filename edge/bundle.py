"""A bundle is the folder that ships with a game: a manifest, and the model in every format."""

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

from .errors import InputError
from .framing import Framing
from .inputs import Input, Screens, Telemetry
from .metrics import AUC, CCC, Metric
from .storage import COPY_AGAIN, Format, Record, from_json, read_verified, sha256

MANIFEST = "manifest.json"
NETWORK = "network.npz"
CHECK = "check.npz"
README = "README.txt"  # of a model that reads pixels
NAME = "affect"  # the prefix of the C functions, unless --name gives another
PRECISIONS = ("float32", "int8")
_ENVELOPE = ("format", "note", "checksum", "files")  # the keys that are not the Manifest's own


def _own_fields(record: Record) -> Record:
    return {key: value for key, value in record.items() if key not in _ENVELOPE}


FORMAT = Format(lambda record: json.dumps(_own_fields(record), sort_keys=True), COPY_AGAIN)


def at_precision(name: str, precision: str) -> str:
    """Return a file's name at a precision: 'model.onnx' becomes 'model.int8.onnx' for int8."""
    stem, _, suffix = name.rpartition(".")
    return name if precision == "float32" else f"{stem}.{precision}.{suffix}"


@dataclass(frozen=True)
class Manifest:
    """A Manifest describes a model's inputs and outputs, and how its logs were read."""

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
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        own, names = dict(record), [field.name for field in fields(Framing)]
        framing = {name: own.pop(name) for name in names if name in own}
        return from_json(cls, {**own, "framing": framing})

    @property
    def input(self) -> Input:
        """Return the kind of input that the model reads: a game's values, or its screen."""
        if self.screen:
            return Screens(self.framing, len(self.outputs), self.screen)
        return Telemetry(self.framing, len(self.outputs))

    @property
    def metric(self) -> Metric:
        return AUC if self.task == "states" else CCC

    def default_precision(self, backend: str) -> str:
        return self.native_precision if backend in self.input.fast_backends else "float32"

    @property
    def signature(self) -> int:
        """Return a checksum of the inputs and outputs, which a binding and its library share."""
        layout = [self.framing.features, self.outputs, self.framing.window_ticks]
        return zlib.crc32(json.dumps(layout).encode())


@dataclass(frozen=True)
class Bundle:
    """A Bundle holds a manifest and its files in memory, so what was checked is what is used."""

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
        """Return the content of every file in the folder, the manifest included."""
        record = self.manifest.to_json()
        if note := self.manifest.input.note:
            record["note"] = note
        hashes = {name: sha256(content) for name, content in sorted(self.files.items())}
        manifest = {**FORMAT.seal(record), "files": hashes}
        return {**self.files, MANIFEST: json.dumps(manifest, indent=2).encode() + b"\n"}

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """Read a bundle, or a run's bundle, and verify every hash. None of its code is run."""
        folder = Path(path) / "bundle" if (Path(path) / "bundle").is_dir() else Path(path)
        if not (folder / MANIFEST).is_file():
            raise InputError(
                f"{folder} has no {MANIFEST}; name the bundle folder that `affectedge build` wrote"
            )
        with FORMAT.read(folder / MANIFEST) as record:
            manifest = Manifest.from_json(_own_fields(record))
            hashes = dict(record["files"].items())
        return cls(manifest, {name: read_verified(folder, name, hashes[name]) for name in hashes})
