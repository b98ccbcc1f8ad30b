"""This module reads and writes what is stored: versions, migrations, checksums and file hashes."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from pathlib import Path, PureWindowsPath
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from .errors import InputError

Record = dict[str, Any]  # the content of a JSON file
Stored = TypeVar("Stored")
COPY_AGAIN = "copy the folder again, or build it again"


@dataclass(frozen=True)
class Format:
    """A Format describes the JSON record of a bundle, a run or a sweep, in every version."""

    checksummed: Callable[[Record], str]  # gives the text that the record's checksum covers
    fix: str  # what a user should do about a damaged record
    migrations: tuple[Callable[[Record], Record], ...] = ()  # from 1 to 2, from 2 to 3, and so on

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def check_version(self, found: object, path: Path) -> None:
        if isinstance(found, int) and found > self.version:
            raise InputError(
                f"{path} has format {found} and this version reads up to {self.version}; "
                "upgrade affectedge"
            )

    def seal(self, record: Record) -> Record:
        """Return the record with its version and its checksum."""
        checksum = sha256(self.checksummed(record).encode())
        return {"format": self.version, **record, "checksum": checksum}

    @contextmanager
    def read(self, path: Path) -> Iterator[Record]:
        """Verify a record as it was stored, and then migrate it to the current version.

        If the caller finds a key missing or a value of the wrong type, that counts as damage too.
        """
        try:
            record = json.loads(path.read_bytes())
            self.check_version(record["format"], path)
            if record["format"] < 1 or record["checksum"] != self.seal(record)["checksum"]:
                raise ValueError("the format or the checksum is wrong")
            for migrate in self.migrations[record["format"] - 1 :]:
                record = migrate(record)
            yield record
        except InputError:
            raise
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged; {self.fix}") from error


def from_json(kind: type[Stored], record: Mapping[str, Any]) -> Stored:
    """Rebuild a dataclass, and those nested in it. A field that is missing takes its default.

    An unknown field is refused, because a later version may have changed a result by it.
    """
    hints = get_type_hints(kind)
    for name in record.keys() - hints:
        raise InputError(
            f"the stored field {name!r} is newer than this version; upgrade affectedge"
        )
    return kind(**{name: _rebuild(hints[name], value) for name, value in record.items()})


def _rebuild(hint: Any, value: Any) -> Any:
    container, inner = get_origin(hint), get_args(hint)
    if value is None:
        return None
    if container is UnionType:  # such as `Board | None`
        return _rebuild(inner[0], value)
    if container in (list, tuple):
        return container(_rebuild(inner[0], item) for item in value)
    if container is dict:
        return {key: _rebuild(inner[1], item) for key, item in value.items()}
    return from_json(hint, value) if isinstance(hint, type) and is_dataclass(hint) else value


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # else a power cut could keep the rename and lose the data


def read_verified(folder: Path, name: str, expected: str) -> bytes:
    """Read a file inside `folder`, and refuse it unless its SHA-256 hash is `expected`."""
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
    return InputError(f"{path} {problem}; {COPY_AGAIN}")
