"""This part times reading and windowing a made-up log, shaped like AGAIN's clean file."""

import io
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from numpy.lib.stride_tricks import sliding_window_view

from ...edge import Floats
from ...train.data.dataset import TraceData
from ...train.data.splits import split_players
from ...train.data.windows import prepare
from ...train.logs.columns import LogOptions
from ...train.logs.reader import read_log
from ..measure.harness import peak_rss_kb
from .common import Figure, at_least, show

ROWS, SESSION_ROWS, SESSIONS_EACH = 490_000, 490, 8
FEATURES, TEXTS = 106, 6  # with the ids, the clocks and the label, 121 columns
_WINDOW, _DELAY = 12, 4  # ticks


def write_log(path: Path, copies: int = 1, rows: int = ROWS) -> None:
    """Write about 3.87 rows a second, with no empty cell. A third of the features are counts."""
    rng = np.random.default_rng(0)
    session = np.arange(rows) // SESSION_ROWS
    seconds = rng.uniform(0.25, 0.267, rows).reshape(-1, SESSION_ROWS).cumsum(axis=1).ravel()
    columns: dict[str, object] = {
        "[control]genre": pa.repeat("Racing", rows),
        "[control]session_id": np.char.add("007BA75E-A097-EA3B-9652-", session.astype(str)),
        "[control]game": pa.repeat("Solid", rows),
        "[control]time_index": pa.repeat("0 days 00:00:00.250000", rows),
        "[control]epoch": (1589311463923 + 1000 * seconds).round(),
        "[control]time_stamp": seconds.round(5),
        "[control]engine_tick": rng.integers(14, 18, rows),
        "[output]arousal": rng.random(rows).round(6),
    }
    for index in range(TEXTS):
        columns[f"[string]keys_{index}"] = rng.choice(["Space|Space", "Up|Left", ""], rows)
    for index in range(FEATURES):
        counts = index % 3 == 0
        columns[f"x{index}"] = rng.integers(0, 2, rows) if counts else rng.random(rows).round(6)
    players = np.char.add("94AA1B20-A5D9-COPY-", (session // SESSIONS_EACH).astype(str))
    text, options = io.BytesIO(), pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.table({"[control]player_id": players, **columns}), text, options)
    header, body = text.getvalue().split(b"\n", 1)
    with path.open("wb") as file:
        file.write(header + b"\n")
        file.writelines(body.replace(b"COPY", b"%04d" % copy) for copy in range(copies))
        os.fsync(file.fileno())  # so that no writing goes on while the reading is timed


def ours(path: Path) -> TraceData:
    return prepare(read_log([path], LogOptions()), seed=0)


def with_pandas(path: Path, engine: str = "c") -> dict[str, list[tuple[Floats, Floats, Floats]]]:
    """Return each player's sessions, as their windows, labels and the training medians.

    The windows are views, as ours are. It checks nothing, and looks for no leak.
    """
    player, session = "[control]player_id", "[control]session_id"
    clock, label = "[control]time_stamp", "[output]arousal"
    log = pd.read_csv(path, engine=engine)
    features = [name for name in log if not name.startswith("[")]
    tick = (log[clock] - log.groupby(session)[clock].transform("min") + 1e-6) // 0.25
    ticks = log.groupby([player, session, tick])[[*features, label]].mean().astype("float32")
    players = ticks.index.get_level_values(player)
    training = players.isin(split_players(players.unique(), seed=0)[0])
    medians = ticks.loc[training, features].median().to_numpy()
    found = defaultdict(list)
    for (name, _), rows in ticks.groupby(level=[player, session]):
        rows = rows.droplevel([player, session])
        rows = rows.reindex(np.arange(rows.index[-1] + 1))
        trace = (rows[label] - rows[label].min()) / (rows[label].max() - rows[label].min())
        labels = trace.rolling(_WINDOW, min_periods=1).mean().to_numpy()[_WINDOW - 1 + _DELAY :]
        windows = sliding_window_view(rows[features].ffill().to_numpy(), _WINDOW, axis=0)
        found[name].append((windows[: len(labels)].transpose(0, 2, 1), labels, medians))
    return found


_WAYS: dict[str, Callable[[Path], object]] = {
    "affectedge": ours,
    "pandas": with_pandas,
    "pandas, engine='pyarrow'": partial(with_pandas, engine="pyarrow"),
}


def _measured(way: str, path: Path) -> tuple[float, float]:
    """Return a fresh process's seconds, without imports, and peak GB. The file is in the cache."""
    seconds, kb = subprocess.check_output([sys.executable, "-m", __name__, way, path]).split()
    return float(seconds), int(kb) * 1024 / 1e9


def scale() -> Iterator[Figure]:
    """Time the log, and one ten times as long. This needs 4.3 GB of temporary disk space."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "log.csv"
        write_log(path)
        rounds = [[_measured(way, path) for way in _WAYS] for _ in range(3)]
        found = dict(zip(_WAYS, np.median(rounds, axis=0).tolist(), strict=True))
        write_log(path, copies=10)
        longer, memory = found["affectedge, ten times the rows"] = _measured("affectedge", path)
    rows = ([way, f"{seconds:.2f}", f"{gb:.2f}"] for way, (seconds, gb) in found.items())
    show([f"{ROWS:,} simulated rows of 121 columns", "seconds", "peak GB"], rows)
    seconds = found["affectedge"][0]
    yield Figure("reading and windowing", f"{seconds:.2f} s", "< 5 s", seconds < 5)
    yield at_least("against pandas", found["pandas"][0] / seconds, 2)
    ratio = longer / seconds
    yield Figure("ten times the rows", f"{ratio:.1f}x the time", "<= 12x", ratio <= 12)
    yield Figure("their peak memory", f"{memory:.2f} GB", "< 8 GB", memory < 8)


if __name__ == "__main__":
    start = time.perf_counter()
    _WAYS[sys.argv[1]](Path(sys.argv[2]))
    print(time.perf_counter() - start, peak_rss_kb())
