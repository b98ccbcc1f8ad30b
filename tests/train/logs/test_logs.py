"""Files as people save them give the clean file's sessions, or a message with the cause."""

import gzip
import json
import random
import re
from datetime import datetime, timedelta

import duckdb
import numpy as np
import openpyxl
import pytest

from affectedge.edge import InputError
from affectedge.train.logs import datasets, formats
from affectedge.train.logs.columns import LogOptions
from affectedge.train.logs.reader import read_log

HEADER = "player,session,time,speed,alive,arousal"
ROWS = [
    f"{player},s1,{i / 4},{1000.5 + 100 * i + offset},{i % 2},{i / 8}"
    for offset, player in enumerate(["007", "7", "Zoë"])
    for i in range(16)
]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"


def read(tmp_path, content, name="log.csv", **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_log([path], LogOptions(**options))


def assert_clean(log):
    assert sorted(name.lower() for name in log.features) == ["alive", "speed"]
    order = np.argsort([name.lower() for name in log.features])
    assert [(s.player, s.name) for s in log.sessions] == [("007", "s1"), ("7", "s1"), ("Zoë", "s1")]
    i = np.arange(16)
    for offset, session in enumerate(log.sessions):
        np.testing.assert_allclose(session.times - session.times[0], i / 4, atol=1e-6)
        np.testing.assert_array_equal(session.rows[:, order].T, [i % 2, 1000.5 + 100 * i + offset])
        np.testing.assert_array_equal(session.labels, i / 8)


def with_column(index, change):
    cells = [row.split(",") for row in ROWS]
    rows = [",".join([*c[:index], change(c[index]), *c[index + 1 :]]) for c in cells]
    return "\n".join([HEADER, *rows])


def dated(spelling, start=datetime(2024, 3, 1, 23, 59, 58)):
    return with_column(2, lambda t: (start + timedelta(seconds=float(t))).strftime(spelling))


SEMICOLONS = CLEAN.replace(",", ";")
SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": re.sub(r";(\d)(\d{3}),", r";\1.\2,", SEMICOLONS.replace(".", ",")),
    "thousands commas": with_column(3, lambda speed: f'"{float(speed):,}"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 5),
    "title": "Play-test 3\n\n" + CLEAN,
    "title from a spreadsheet": "Play-test 3,,,,,\nPlayer,all,,,,\n,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n7,", "\n\n  \n,,,,,\n7,", 1) + ",,,,,\n\n",
    "capitals": CLEAN.replace(HEADER, HEADER.upper()),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "quotes and tabs": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", "\t"),
    "reversed columns": "\n".join(",".join(r.split(",")[::-1]) for r in CLEAN.splitlines()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row numbers": "\n".join(f"{i or ''},{row}" for i, row in enumerate(CLEAN.splitlines())),
    "notes": "\n".join([HEADER + ",note", *(row + ',"well,\nplayed"' for row in ROWS)]),
    "separate accents": CLEAN.replace("ë", "e\u0308", 4),
    "true and false": with_column(4, {"0": "FALSE", "1": "true"}.get),
    "shuffled": "\n".join([HEADER, *random.Random(0).sample(ROWS, len(ROWS))]),
    "pasted twice": "\n".join([HEADER, *ROWS, *ROWS]),
    "cut off by a crash": CLEAN + "Zoë,s1,4.0,26",
    "each row twice": "\n".join([HEADER, *(row for row in ROWS for _ in "12")]),
    "files pasted together": CLEAN.replace("\n7,", f"\n{HEADER}\n7,", 1),
    "milliseconds, by name": with_column(2, lambda t: str(1000 * float(t))).replace(
        "time", "Time (ms)"
    ),
    "unix seconds": with_column(2, lambda t: str(1.7e9 + float(t))),
    "unix milliseconds": with_column(2, lambda t: str(int(1.7e12 + 1000 * float(t)))),
    "iso": dated("%Y-%m-%dT%H:%M:%S.%f+02:00"),
    "day first, past midnight": dated("%d/%m/%Y %H:%M:%S.%f"),
    "month first, past midnight": dated("%m/%d/%Y %I:%M:%S.%f %p"),
    "dots": dated("%d.%m.%y %H:%M:%S.%f"),
    "month names": dated("%d %b %Y %H:%M:%S.%f"),
    "clock times": dated("%H:%M:%S.%f", datetime(2024, 1, 1, 9, 59, 58)),
    "clock times, past midnight": dated("%H:%M:%S.%f"),
    "again's names": CLEAN.replace(
        HEADER,
        "[control]player_id,[control]session_id,[control]time_stamp,speed,alive,[output]arousal",
    ),
}


@pytest.mark.parametrize("variant", SAME)
def test_gives_the_clean_result(tmp_path, variant):
    assert_clean(read(tmp_path, SAME[variant]))


REFUSED = {
    "no label": (CLEAN.replace("arousal", "arousl"), "no column 'arousal'.*'arousl'.*--label"),
    "no player": (CLEAN.replace("player", "who"), "no column 'player'.*--player"),
    "no time": (CLEAN.replace("time", "t"), "no column 'time'.*--rate"),
    "empty": ("", "is empty"),
    "header alone": (HEADER, "no rows"),
    "stray word": (CLEAN.replace("1200.5", "fast"), "row 3 has 'fast' in column 'speed'"),
    "short row": (CLEAN.replace(",1200.5", ""), "row 3 has fewer cells"),
    "long row": (CLEAN.replace("1200.5", "1200,5"), "row 3 has more cells"),
    "late long row": (CLEAN + (ROWS[-1] + "\n") * 9000 + "7,s1,9,1,0,5,5\n", "9049 has more"),
    "totals": (CLEAN + "Total,,,99,9,9\n", "row 49 has no session"),
    "lost time": (CLEAN.replace("s1,0.5,", "s1,,", 1), "row 3 has no time"),
    "twin columns": (CLEAN.replace("alive", "speed"), "2 columns named 'speed'"),
    "latin-1": (CLEAN.encode("latin-1"), "UTF-8"),
    "utf-16": (CLEAN.encode("utf-16"), "UTF-8"),
    "milliseconds": (with_column(2, lambda t: str(1000 * float(t))), "--time-unit"),
    "clock restarts": (CLEAN.replace("\n007,", "\n7,"), "'7' starts again.*--session"),
    "1,234": (
        "player;time;speed;arousal\n" + "".join(f"a;{i};1,{200 + i};{i}\n" for i in range(9)),
        "thousands or decimals",
    ),
}


@pytest.mark.parametrize("variant", REFUSED)
def test_names_the_cause(tmp_path, variant):
    content, message = REFUSED[variant]
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_options_name_columns_and_units(tmp_path):
    content = REFUSED["milliseconds"][0].replace(HEADER, "Who,Round,ms,speed,alive,fun")
    names = {"player": "who", "session": "round", "time": "ms", "label": "fun"}
    assert_clean(read(tmp_path, content, time_unit="ms", **names))


def test_rate_stands_in_for_a_time_column(tmp_path):
    assert_clean(read(tmp_path, CLEAN.replace("time", "frame"), rate=4, ignore=("fr*",)))


def test_gzip_parquet_and_odd_paths(tmp_path):
    assert_clean(read(tmp_path, gzip.compress(CLEAN.encode()), "LOG.CSV.GZ"))
    (tmp_path / "it's 1.csv").write_text("a,b\n1,2\n")
    assert_clean(read(tmp_path, CLEAN, "it's [1].csv"))
    (tmp_path / "log.csv").write_text(SAME["iso"], encoding="utf-8")
    rows = duckdb.read_csv(tmp_path / "log.csv").project(r"*, '\xFF'::BLOB thumbnail")
    rows.write_parquet(str(tmp_path / "log.parquet"))
    assert_clean(read_log([tmp_path / "log.parquet"], LogOptions()))


RECORDS = [
    {"player": p, "session": s, "time": float(t), "speed": float(x), "alive": a == "1"}
    | {"arousal": float(label)}
    for p, s, t, x, a, label in (row.split(",") for row in ROWS)
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
SAME_LINES = {
    "clean": LINES,
    "windows": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "an id that is now a number": LINES.replace('"7"', "7", 5),
    "numbers as text": LINES.replace("1000.5", '"1000.5"'),
    "a list": LINES.replace("{", '{"keys": ["up"], '),
    "cut off by a crash": LINES + LINES[:50],
}


@pytest.mark.parametrize("variant", SAME_LINES)
def test_json_lines_give_the_clean_result(tmp_path, variant):
    assert_clean(read(tmp_path, SAME_LINES[variant], "log.jsonl"))


def test_json_keys_may_nest_come_late_and_hold_nan(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "_BLOCK_BYTES", 256)
    values = [{"x": np.nan, "at": None}, {"x": -np.inf}, *[{"x": 1}] * 9, {"at": {"y": 2}}]
    rows = [{"player": "p", "time": i, "arousal": i, **more} for i, more in enumerate(values)]
    lines = [json.dumps(row) + "\n" for row in rows]
    log = read(tmp_path, gzip.compress("".join(lines).encode()), "log.ndjson.gz")
    assert log.features == ("x", "at.y")
    expected = [[np.nan, -np.inf, *[1] * 9, np.nan], [*[np.nan] * 11, 2]]
    np.testing.assert_array_equal(log.sessions[0].rows.T, expected)
    for wrong in ("// a note\n", "[1]\n", '{"x": 1\n'):
        with pytest.raises(InputError, match="line 10 is not a JSON object"):
            read(tmp_path, "".join([*lines[:9], wrong, *lines[9:]]), "log.jsonl")


@pytest.mark.parametrize("clock", [float, lambda t: datetime(2024, 3, 1) + timedelta(seconds=t)])
def test_a_workbook_may_have_notes_a_title_and_a_sheet_for_each_player(tmp_path, clock):
    book = openpyxl.Workbook()
    book.active.append(["Play-test 3"])
    book.active.append(["Held in March"])
    for player in ("007", "7", "Zoë"):
        sheet = book.create_sheet(player)
        for row in (["Results"], [], list(RECORDS[0])):
            sheet.append(row)
        for record in (record for record in RECORDS if record["player"] == player):
            typed = {"time": clock(record["time"]), "player": 7 if player == "7" else player}
            sheet.append(list((record | typed).values()))
        sheet.merge_cells("B4:B19")
    book.save(tmp_path / "log.xlsx")
    assert_clean(read_log([tmp_path / "log.xlsx"], LogOptions()))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz", "a.jsonl", "a.csv"])
def test_a_file_that_is_not_what_it_says_is_named(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read(tmp_path, random.Random(0).randbytes(3000), name)


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("{player}/{session}.csv", "{player}/{session}"),
        ("day 1/{player}_{session}.tsv", "{player}_{session}.tsv"),
        ("{session}/log-{player}/game.csv", "/home/me/{session}/log-{player}/*"),
        ("player={player}/session={session}/0.csv", None),
    ],
)
def test_a_path_may_name_the_player_and_the_session(tmp_path, path, pattern):
    for player in ("007", "7", "Zoë"):
        file = tmp_path / path.format(player=player, session="s1")
        file.parent.mkdir(parents=True, exist_ok=True)
        rows = [HEADER, *(row for row in ROWS if row.startswith(player + ","))]
        file.write_text("".join(row.split(",", 2)[2] + "\n" for row in rows))
    with datasets.locate([str(tmp_path)]) as paths:
        assert_clean(read_log(paths, datasets.with_defaults([], LogOptions(player=pattern))))
        if pattern == "{player}/{session}":
            with pytest.raises(InputError, match=re.escape(f"--player '{pattern}' for '007'")):
                read_log(paths, LogOptions())


def test_a_session_may_span_files_whose_columns_differ_in_order_and_case(tmp_path):
    (tmp_path / "a.csv").write_text("\n".join([HEADER, *ROWS[:20]]), encoding="utf-8")
    turned = [",".join(row.split(",")[::-1]) for row in [HEADER.title(), *ROWS[20:]]]
    (tmp_path / "b.csv").write_text("\n".join(turned), encoding="utf-8")
    assert_clean(read_log(sorted(tmp_path.iterdir()), LogOptions()))


def test_with_no_session_column_each_file_is_a_session(tmp_path):
    for name in ("a", "b"):
        (tmp_path / f"{name}.csv").write_text("player,time,x,arousal\np,0,1,1\np,1,2,2\n")
    log = read_log(sorted(tmp_path.iterdir()), LogOptions())
    assert [(s.name, len(s.times)) for s in log.sessions] == [("1", 2), ("2", 2)]


def test_missing_cells_are_nan(tmp_path):
    cells = ["1", "", "NA", "n/a", "#N/A", "null", "NaN", "2"]
    rows = "".join(f"p,{i},{cell},{i}\n" for i, cell in enumerate(cells))
    (session,) = read(tmp_path, "player,time,x,arousal\n" + rows).sessions
    np.testing.assert_array_equal(session.rows[:, 0], [1, *[np.nan] * 6, 2])


def test_columns_that_are_no_features(tmp_path):
    header = "player,time,x, x ,arousal,meanArousal,arousal_delta,[output]y,[control]epoch,map,void"
    log = read(tmp_path, f"{header}\np,0,1,2,1,1,1,1,1,docks,\n")
    assert log.features == ("x", " x ")
    assert log.left_out["meanArousal"] == log.left_out["arousal_delta"] == "named after the label"
    assert (log.left_out["map"], log.left_out["void"]) == ("text", "empty")


def test_keep_overrides_what_a_name_suggests(tmp_path):
    content = CLEAN.replace("alive", "weaponId")
    assert read(tmp_path, content).features == ("speed",)
    assert read(tmp_path, content, keep=("weapon*",)).features == ("speed", "weaponId")


def test_game_chooses_rows(tmp_path):
    content = "player,[control]game,time,x,arousal\np,Solid,0,1,1\np,Heist!,0,2,1\n"
    assert read(tmp_path, content, game="heist!").sessions[0].rows.tolist() == [[2]]
    with pytest.raises(InputError, match="choose one with --game"):
        read(tmp_path, content)
    with pytest.raises(InputError, match=r"no rows.*'Solid'"):
        read(tmp_path, content, game="Soli")


def test_a_misspelt_pattern_is_refused(tmp_path):
    with pytest.raises(InputError, match="--ignore 'sped' matches no column"):
        read(tmp_path, CLEAN, ignore=("sped",))
