"""The recorder writes a running game's frames to a log that `build` reads with no options."""

import atexit
import csv
import io
import logging
import math
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Self

from .errors import InputError
from .framing import JITTER_SECONDS
from .stream import Frame, as_numbers, as_time

log = logging.getLogger(__name__)

EVENT = "[event]"  # ends the name of a column that is summed over a tick
_IDS = ("player", "session", "time")
_FLUSH_SECONDS = 0.25
_MOST_WAITING = 200_000  # frames, an hour's worth: a dead disk must not fill the memory too


def _csv(cells: Iterable[str]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(cells)
    return text.getvalue()


def _one_line(text: object, what: str) -> str:
    if not (isinstance(text, str) and text.strip() and text.isprintable()):
        raise InputError(f"{what} must be one line of text, not {text!r}")
    return text


class Recorder:
    """A Recorder logs one player's frames to a new CSV file in `folder`, from its own thread.

    `events` names the values that say what happened in one frame, such as shots fired.
    The default session is the time in UTC and a random suffix, so no two are alike.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        player: str | int,
        session: str | int | None = None,
        events: Iterable[str] = (),
    ) -> None:
        if session is None:
            session = time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + os.urandom(2).hex()
        self.player = _one_line(str(player), "the player")
        self.session = self._first_session = _one_line(str(session), "the session")
        self._ids, self._sessions, self._latest = _csv([self.player, self.session]), 1, -math.inf
        self._events = [events] if isinstance(events, str) else list(events)
        self._names: dict[str, None] = {}
        self._columns: tuple[str, ...] = _IDS
        self._add_columns(self._events)
        parts = (re.sub(r"[^\w-]", "_", text)[:25] for text in (self.player, self.session))
        self._file = _LogFile(Path(folder), "_".join(parts))
        self.path = self._file.path
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._flush_loop, name="recorder", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def record(self, values: Frame, t: float) -> None:
        """Take one frame's values at `t` seconds, as `Predictor.push` does."""
        if self._closing.is_set():
            raise InputError(f"the recorder of {self.path} is closed; make a new one")
        t, numbers = as_time(t), as_numbers(values, self._names)
        if new := [name for name in values.keys() if name not in self._names]:  # noqa: SIM118
            numbers += as_numbers(values, new)
            self._add_columns(new)
        if self._latest - t > JITTER_SECONDS:
            self._sessions += 1
            self.session = f"{self._first_session}-{self._sessions}"
            self._ids, self._latest = _csv([self.player, self.session]), t
        self._latest = max(self._latest, t)
        cells = [f"{number:.9g}" if math.isfinite(number) else "" for number in numbers]
        line = ",".join([self._ids, repr(self._latest), *cells])
        self._file.waiting.append((self._columns, line))

    def close(self) -> None:
        """Write what is left. Raises OSError if that fails, and may then be called again."""
        self._closing.set()
        self._thread.join()
        self._file.flush()
        atexit.unregister(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _add_columns(self, names: Sequence[str]) -> None:
        taken = {name.strip().casefold() for name in (*_IDS, *self._names)}
        for name in names:
            key = _one_line(name, "a value's name").strip().casefold()
            if key in taken or key.endswith(EVENT):
                raise InputError(f"the log can't have another column called {name!r}; rename it")
            taken.add(key)
        self._names |= dict.fromkeys(names)
        self._columns += tuple(name + EVENT if name in self._events else name for name in names)

    def _flush_loop(self) -> None:
        failing = False
        while not self._closing.wait(_FLUSH_SECONDS):
            try:
                self._file.flush()
                failing = False
            except OSError as error:
                if not failing:
                    log.warning("%s can't be written (%s); its frames wait", self.path, error)
                failing = True


class _LogFile:
    """A log file grows only by whole rows, and a failed write to it can be retried."""

    def __init__(self, folder: Path, stem: str) -> None:
        self.waiting: deque[tuple[tuple[str, ...], str]] = deque(maxlen=_MOST_WAITING)
        self._columns: tuple[str, ...] = ()
        self._unwritten = bytearray()
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder.absolute() / f"{stem}.csv"
        try:
            self.path.touch(exist_ok=False)
        except FileExistsError:
            raise InputError(f"{self.path} exists, and is left alone; name a new session") from None

    def flush(self) -> None:
        self._append()
        for _ in range(len(self.waiting)):
            if (columns := self.waiting[0][0]) != self._columns:
                self._append()
                self._widen(columns)
            columns, line = self.waiting.popleft()
            self._unwritten += line.encode() + b"\n"
        self._append()

    def _append(self) -> None:
        if self._unwritten:
            with self.path.open("ab", buffering=0) as file:
                while self._unwritten:
                    del self._unwritten[: file.write(self._unwritten)]
                os.fsync(file.fileno())

    def _widen(self, columns: tuple[str, ...]) -> None:
        """Swap in a copy with this header, and an empty cell for each new column in each row."""
        line_end = b"," * (len(columns) - len(self._columns)) + b"\n"
        copy = self.path.with_suffix(".partial")
        with self.path.open("rb") as old, copy.open("wb") as new:
            old.readline()
            new.write(_csv(columns).encode() + b"\n")
            for block in iter(partial(old.read, 1 << 16), b""):
                new.write(block.replace(b"\n", line_end))
            new.flush()
            os.fsync(new.fileno())
        copy.replace(self.path)
        self._columns = columns
