"""Input past a stated limit is refused before it takes the memory."""

import gzip
import resource
from dataclasses import replace

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from affectedge.edge import InputError
from affectedge.train.data.windows import prepare
from affectedge.train.logs import limits
from affectedge.train.logs.sessions import Log, Session
from helpers import assert_refused, python

HEADER = "player,time,arousal"
CAP = 2_000_000_000  # Arrow reserves half of this at once, and touches little of it


def wide(path, features):
    header = HEADER + "".join(f",x{index}" for index in range(features))
    path.write_text(header + "\n" + ("p,0,1" + ",1" * features + "\n") * 60)


def long(path, features, millions):
    """A gzip file may be many members, so this costs no time. Its rows need never be parsed."""
    wide(path, features)
    path.write_bytes(gzip.compress(path.read_bytes()) + gzip.compress(b"p\n" * 10**6) * millions)


def long_parquet(path):
    names = [*HEADER.split(","), *(f"x{index}" for index in range(2000))]
    pyarrow.parquet.write_table(pa.table([pa.nulls(600_000)] * len(names), names), path)


def stray_cell(path):
    book = openpyxl.Workbook()
    book.active.append(HEADER.split(","))
    book.active["XFD1048576"] = "."
    book.save(path)


TOO_LARGE = {
    "features.csv": (lambda path: wide(path, 2049), "2049 features and the limit is 2048"),
    "columns.csv": (lambda path: wide(path, 20_000), "limit of 16,384"),
    "line.csv": (lambda path: path.write_text("1," * 2_000_000), "a line of over 2 MB"),
    "rows.csv.gz": (lambda path: long(path, 1, 60), "limit of 50,000,000"),
    "values.csv.gz": (lambda path: long(path, 1000, 2), "limit of 1,000,000,000 values"),
    "values.parquet": (long_parquet, "limit of 1,000,000,000 values"),
    "cells.xlsx": (stray_cell, "limit for a workbook is 20,000,000"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_log_past_a_limit_is_refused_under_a_memory_cap(tmp_path, name):
    write, words = TOO_LARGE[name]
    write(tmp_path / name)

    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))

    assert_refused(python("-m", "affectedge", "inspect", tmp_path / name, preexec_fn=capped), words)


def test_a_log_at_the_limit_of_features_is_read(affectedge, tmp_path):
    wide(tmp_path / "log.csv", limits.MAX_FEATURES)
    assert affectedge("inspect", tmp_path / "log.csv").stdout.count(" feature ") == 2048


def test_the_ticks_that_fill_pauses_count_towards_the_limit():
    """A few rows, in bursts that a long window bridges."""
    times = (500 * np.arange(6000)[:, None] + [0, 0.25, 0.5]).ravel()
    values = np.random.default_rng(0).random((len(times), 2), np.float32)
    session = Session("", "1", times, values[:, :1], values[:, 1])
    sessions = tuple(replace(session, player=player) for player in "abcde")
    with pytest.raises(InputError, match="more ticks than the limit of 50,000,000"):
        prepare(Log(sessions, ("x",), {"label": "arousal"}, {}), seed=0, window=600)


@pytest.mark.slow
def test_the_benchmarks_pandas_code_makes_the_same_windows(tmp_path):
    from affectedge.benchmarks.figures import reading

    reading.write_log(tmp_path / "log.csv", copies=5, rows=2 * reading.SESSION_ROWS)
    data, expected = reading.ours(tmp_path / "log.csv"), reading.with_pandas(tmp_path / "log.csv")
    for part in data.parts.values():
        sessions = [session for player in part.names for session in expected[player]]
        windows, labels, medians = zip(*sessions, strict=True)
        np.testing.assert_array_equal(part.windows[:], np.concatenate(windows))
        np.testing.assert_allclose(part.labels, np.concatenate(labels), atol=1e-6)
        np.testing.assert_allclose(data.framing.medians, medians[0], atol=1e-6)
