"""A sweep's folder stores every result ever finished in it, and the files made from them."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from ...edge import InputError
from ...edge.storage import Format, sha256, write_files
from .tasks import Result

STORE = "store.sqlite"
# This covers sweep.json and the store. A migration leaves the store's rows alone: each is keyed by
# the code that made it, so no later version asks for it.
FORMAT = Format(
    checksummed=lambda record: json.dumps([record[n] for n in ("tables", "credits", "finished")]),
    fix="run the sweep again, which repeats no work",
)
_LOCK = ".lock"
_TABLES = f"""
    BEGIN;
    CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, figures, content, hash);
    CREATE TABLE IF NOT EXISTS files (name TEXT PRIMARY KEY);
    PRAGMA user_version = {FORMAT.version};
    COMMIT;
"""


class Store:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self.folder, self._database = folder, database
        FORMAT.check_version(database.execute("PRAGMA user_version").fetchone()[0], folder)
        database.executescript(_TABLES)

    def get(self, key: str) -> Result | None:
        """Return a stored result. A damaged one counts as missing, and is worked out again."""
        query = "SELECT CAST(figures AS BLOB), content, hash FROM results WHERE key = ?"
        for figures, content, digest in self._database.execute(query, [key]):
            if sha256(key.encode() + figures + content) == digest:
                return Result(json.loads(figures), content)
        return None

    def put(self, key: str, result: Result) -> None:
        figures = json.dumps(result.figures)
        row = key, figures, result.content, sha256((key + figures).encode() + result.content)
        with self._database:
            self._database.execute("REPLACE INTO results VALUES (?, ?, ?, ?)", row)

    def publish(self, files: Mapping[str, bytes]) -> None:
        """Make these our only files. Each appears whole, and a file of the user's is never lost."""
        ours = {name for (name,) in self._database.execute("SELECT name FROM files")}
        for name in files.keys() - ours:
            if (self.folder / name).exists():
                raise InputError(f"{self.folder / name} is not ours; move it away, and run again")
        for name in ours - files.keys():
            if (self.folder / name).resolve().is_relative_to(self.folder.resolve()):
                (self.folder / name).unlink(missing_ok=True)
        self._record_files(files)
        partial = self.folder / ".partial"
        for name, content in files.items():
            partial.unlink(missing_ok=True)
            write_files(self.folder, {partial.name: content})
            (self.folder / name).parent.mkdir(exist_ok=True)
            partial.replace(self.folder / name)

    def _record_files(self, names: Iterable[str]) -> None:
        with self._database:
            self._database.execute("DELETE FROM files")
            self._database.executemany("INSERT INTO files VALUES (?)", [[name] for name in names])


def check_folder(folder: Path) -> None:
    others = folder.is_file() or any(path.name != _LOCK for path in folder.glob("*"))
    if others and not (folder / STORE).is_file():
        raise InputError(
            f"{folder} exists and is not an affectedge sweep (it has no {STORE}), "
            "so it is left alone; give --out a new or empty folder"
        )


@contextmanager
def opened(out: str | os.PathLike[str]) -> Iterator[Store]:
    """Check that `out` may be written, and keep other sweeps out of it."""
    import filelock

    check_folder(folder := Path(out))
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with (
            filelock.FileLock(folder / _LOCK, timeout=0),
            closing(sqlite3.connect(folder / STORE)) as database,
        ):
            yield Store(folder, database)
    except filelock.Timeout:
        raise InputError(f"another job is writing {folder}; wait, or use another --out") from None
    except sqlite3.OperationalError as error:
        raise OSError(f"{folder / STORE}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise InputError(f"{folder / STORE} is damaged ({error}); use another --out") from error
