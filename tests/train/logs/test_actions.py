"""Event logs that name each row's event in a column of text."""

import json

import numpy as np
import openpyxl
import pyarrow.parquet
import pytest

from affectedge.edge import InputError
from affectedge.edge.framing import frame_session
from affectedge.train.data.windows import fit_framing
from affectedge.train.logs.columns import LogOptions
from affectedge.train.logs.reader import read_log


def write(folder, column="Action"):
    """A sensor, and a file of events for each player. Only ana ever heals."""
    files = {
        "pulse": "player,time,pulse\n"
        + "".join(f"{who},{t / 4},{70 + t % 3}\n" for who in ("ana", "bo") for t in range(12)),
        "ana": f"player,time,{column}\nana,0.3,jump\nana,0.4,Jump \nana,1.1,heal\nana,2,\n",
        "bo": f"player,time,{column}\nbo,0.6,jump\nbo,2.6,shoot\n",
    }
    for name, text in files.items():
        (folder / f"{name}.csv").write_text(text)
    return [folder / f"{name}.csv" for name in files]


@pytest.mark.parametrize(("column", "events"), [("Action", ("act*",)), ("Action[event]", ())])
def test_each_word_is_counted(tmp_path, column, events):
    source = read_log(write(tmp_path, column), LogOptions(events=events), need_label=False)
    assert source.features == ("pulse", "action=heal", "action=jump", "action=shoot")
    assert source.events == source.features[1:]
    assert not source.left_out
    framing = fit_framing(source.features, source.sessions, source.events, 3)
    ana, bo = (frame_session(framing, s.times, s.rows)[0][:][0, :, 1:] for s in source.sessions)
    assert (ana.sum(axis=0).tolist(), bo.sum(axis=0).tolist()) == ([1, 2, 0], [0, 1, 1])
    assert (ana[1, 1], ana[4, 0], bo[10, 2]) == (2, 1, 1)


def test_a_model_reads_its_own_words_whichever_the_log_has(tmp_path):
    features = ["action=dance", "pulse", "action=jump"]
    ana, _ = read_log(write(tmp_path), LogOptions(), features, need_label=False).sessions
    assert np.nansum(ana.rows, axis=0).tolist() == [0, 71 * 12, 2]
    paths = write(tmp_path)
    paths[1].write_text("player,time,Action\nana,1,\n")  # she did nothing
    ana, _ = read_log(paths, LogOptions(), features, need_label=False).sessions
    assert np.nansum(ana.rows, axis=0).tolist() == [0, 71 * 12, 0]


def test_text_is_counted_only_when_asked_and_within_a_limit(tmp_path):
    paths = write(tmp_path)
    assert read_log(paths, LogOptions(), need_label=False).left_out == {"Action": "text"}
    paths[2].write_text("player,time,Action\n" + "".join(f"bo,{n / 99},a{n}\n" for n in range(300)))
    with pytest.raises(InputError, match=r"'Action'.* 256 kinds"):
        read_log(paths, LogOptions(events=("action",)), need_label=False)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".jsonl"])
def test_every_format_counts_the_same_words(tmp_path, suffix):
    rows = [
        {"player": "ana", "time": t / 4, "pulse": 70 + t % 3, "action": ["jump", "heal"][t % 3 > 0]}
        for t in range(12)
    ]
    path = tmp_path / f"log{suffix}"
    if suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in (rows[0], *(row.values() for row in rows)):
            book.active.append(list(row))
        book.save(path)
    elif suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    source = read_log([path], LogOptions(events=("action",)), need_label=False)
    assert source.features == ("pulse", "action=heal", "action=jump")
    assert source.sessions[0].rows.sum(axis=0).tolist() == [71 * 12, 8, 4]
