"""A bundle that is damaged is refused, runs no code unasked, and holds nothing private."""

import csv
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from affectedge.edge import Bundle, InputError, Predictor, backends
from affectedge.edge.arrays import pack, unpack
from affectedge.edge.samples import Samples
from affectedge.edge.storage import sha256
from affectedge.pipeline import Config, build
from helpers import ROOT, assert_refused, needs, read_rows, save, snapshot, write_rows


@pytest.fixture
def folder(run, tmp_path):
    return shutil.copytree(run / "bundle", tmp_path / "bundle")


def flipped(content, place, bit):
    return content[:place] + bytes([content[place] ^ 1 << bit]) + content[place + 1 :]


def test_damage_to_each_file_of_a_build_is_named(affectedge, folder, playtest):
    rng = np.random.default_rng(0)
    for index, (name, content) in enumerate(snapshot(folder).items()):
        place = int(rng.integers(len(content) - 1))
        damages = [content[:place], b"\0" * len(content), flipped(content, 0, 0)]
        damages += [flipped(content, place, 3), flipped(content, len(content) - 2, 7)]
        for turn, damaged in enumerate(damages):
            (folder / name).write_bytes(damaged)
            with pytest.raises(InputError, match="copy the folder again"):
                Predictor.load(folder, (None, *backends.NAMES)[turn])
        command = [("inspect", folder), ("bench", folder), ("predict", folder, playtest)][index % 3]
        assert_refused(affectedge(*command), name)
        (folder / name).write_bytes(content)


def test_a_flip_anywhere_in_the_manifest_is_refused_or_changes_nothing(folder):
    path, expected = folder / "manifest.json", Bundle.open(folder)
    content, refused = path.read_bytes(), 0
    places = range(0, len(content), 5)
    for place in places:
        path.write_bytes(flipped(content, place, place % 8))
        try:
            assert Bundle.open(folder) == expected
        except InputError:
            refused += 1
    assert refused > 0.95 * len(places)


@pytest.mark.parametrize("content", ["[]", "null", '{"format": "1"}', "[" * 100_000], ids=len)
def test_a_manifest_of_another_shape_is_refused(folder, content):
    (folder / "manifest.json").write_text(content)
    with pytest.raises(InputError, match="is damaged"):
        Bundle.open(folder)


@pytest.mark.parametrize(
    "name",
    ["../mine", "c/../../mine", "{parent}/mine", "link", "../bundle/own", "{parent}/bundle/own"],
)
def test_a_manifest_names_no_file_outside(folder, name):
    """The last two lie inside, but would land outside when the bundle is copied to a board."""
    for path in (folder.parent / "mine", folder / "own"):
        path.write_bytes(b"mine")
    (folder / "link").symlink_to(folder.parent / "mine")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["files"][name.format(parent=folder.parent)] = sha256(b"mine")
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="lies outside"):
        Bundle.open(folder)


@needs("cc")
def test_only_the_native_backend_runs_a_bundles_code(affectedge, run, playtest, tmp_path):
    ran, library = tmp_path / "ran", tmp_path / "library"
    source = f"""#include <stdio.h>
        __attribute__((constructor)) static void mark(void) {{ fclose(fopen("{ran}", "w")); }}"""
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=source.encode(), check=True)
    bundle = Bundle.open(run)
    marking = {name: library.read_bytes() for name in bundle.files if name.startswith("lib/")}
    folder = save(replace(bundle, files={**bundle.files, **marking}), tmp_path / "bundle")

    assert not affectedge("inspect", folder).returncode
    for backend in set(backends.NAMES) - {"native"}:
        assert not affectedge("predict", folder, playtest, "--backend", backend).returncode
    assert not affectedge("bench", folder, "--backend", "numpy", "--frames", 1).returncode
    assert not ran.exists()
    with pytest.raises(InputError, match="can't be loaded"):
        Predictor.load(folder, "native")
    assert ran.exists()


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("name", ["network.npz", "check.npz"])
def test_nothing_is_unpickled(run, tmp_path, name):
    bundle, marker = Bundle.open(run), MakesAFolder(tmp_path / "ran")
    arrays = unpack(bundle.read(name), name) | {"more": np.array([marker])}
    for content in (pack(arrays), pickle.dumps(marker)):
        with pytest.raises(InputError, match="is damaged"):
            Predictor(replace(bundle, files={**bundle.files, name: content}), "numpy")
    assert not (tmp_path / "ran").exists()


ODD = (
    "=1+1<img src=x onerror=alert(1)>",
    '*/ #error ??/ "); \\',
    "</script><b>${1/0}`{{7*7}}`",
    "'; touch ran; $(touch ran) #",
    "two\nlines\u2028%s%n",
    "| [a](b) $\\frac$ 速度😀",
    "__proto__",
)
LABEL = "@sum(1)<i>"
PLAYERS = [f"{start}<u>zq-secret-{n} `$(touch ran)`" for n, start in enumerate("=+-@'\";|&*")]


@pytest.fixture(scope="module")
def odd(playtest, tmp_path_factory):
    """A run of a log with odd names, whose players are named by their folders."""
    root, rows = tmp_path_factory.mktemp("zq-local"), read_rows(playtest)
    names = dict(zip(list(rows[0])[3:-2], ODD, strict=True)) | {"arousal": LABEL}
    for number, player in enumerate(PLAYERS):
        (root / "logs" / player).mkdir(parents=True)
        its = rows[600 * number :][:300]
        its = [{names.get(n, n): row[n] for n in list(row)[2:]} for row in its]
        write_rows(root / "logs" / player / "zq-session.csv", its)
    pattern = f"{root}/logs/{{player}}/{{session}}"
    config = Config(logs=root / "logs", player=pattern, label=LABEL, hidden=8, pruner="none")
    build(config, root / "it's $(touch ran)", bench=False)
    return root / "it's $(touch ran)"


@pytest.mark.slow
def test_a_bundle_holds_no_rows_ids_or_paths(odd):
    files = snapshot(odd / "bundle")
    for name in [name for name in files if name.endswith(".npz")]:
        with zipfile.ZipFile(io.BytesIO(files[name])) as archive:
            files |= {f"{name}/{part}": archive.read(part) for part in archive.namelist()}
    texts = ("zq-", str(ROOT), sys.prefix, f"{Path.home()}/", f"{odd.parents[2]}/", "/tmp/")
    private = [text.encode(code) for text in texts for code in ("utf-8", "utf-16-le", "utf-32-le")]
    for part in ("calibration", "validation", "holdout"):
        ticks = Samples.from_bytes((odd / f"{part}.npz").read_bytes()).windows.ticks
        private += [tick.tobytes() for tick in ticks[::5]]
    assert len(private) > 100
    assert not [(n, secret) for n, data in files.items() for secret in private if secret in data]


@pytest.mark.slow
def test_odd_names_stay_text_in_html_csv_and_markdown(affectedge, odd, tmp_path):
    tags, texts, page = [], [], HTMLParser()
    page.handle_starttag, page.handle_data = (lambda *tag: tags.append(tag)), texts.append
    page.feed((odd / "report.html").read_text(encoding="utf-8"))
    assert not {"img", "script", "u", "i"} & dict(tags).keys()
    assert all(name in "".join(texts) for name in (*ODD[:3], LABEL, "<u>zq"))

    header, *rows = csv.reader(io.StringIO(affectedge("predict", odd, odd.parent / "logs").stdout))
    assert header[3] == "'" + LABEL
    assert {row[0] for row in rows} == {"'" * (p[0] in "=+-@") + p for p in PLAYERS}

    options = ("--backend", "numpy", "--frames", 1, "--markdown", tmp_path / "summary.md")
    assert not affectedge("bench", odd, *options).returncode
    summary = (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert "numpy" in summary
    assert not any(text in summary for text in (*ODD, LABEL, *PLAYERS))


PRINTERS = {
    "C": (
        "main.c",
        """#include <stdio.h>
        #include "affect.h"
        int main(void) {
            const char *names[] = AFFECT_NAMES_OF_FEATURES;
            for (int i = 0; i < 7; i++) printf("%s\\t", names[i]);
        }""",
        "cc -std=c99 -Wall -Werror -Ic main.c c/affect.c -o main && ./main",
    ),
    "C#": (
        "Main.cs",
        """class Program { static void Main() {
            var names = string.Join("\\t", AffectEdge.AffectModel.FeatureNames);
            var bytes = System.Text.Encoding.UTF8.GetBytes(names);
            System.Console.OpenStandardOutput().Write(bytes, 0, bytes.Length);
        } }""",
        "mcs -warnaserror Main.cs csharp/AffectModel.cs && mono Main.exe",
    ),
    "JavaScript": (
        "main.mjs",
        """import { FEATURES } from "./web/affect.mjs";
        process.stdout.write(FEATURES.join("\\t"));""",
        "node main.mjs",
    ),
}


@pytest.mark.slow
@needs("cc", "mcs", "mono", "node")
@pytest.mark.parametrize("language", PRINTERS)
def test_odd_names_come_back_from_generated_source(odd, tmp_path, language):
    name, source, command = PRINTERS[language]
    folder = shutil.copytree(odd / "bundle", tmp_path / "bundle")
    (folder / name).write_text(source)
    printed = subprocess.check_output(command, shell=True, cwd=folder).decode()
    assert printed.split("\t")[:7] == list(ODD)


@pytest.mark.slow
def test_odd_names_never_reach_a_boards_shell(affectedge, odd, tmp_path, monkeypatch):
    """In place of ssh, a script notes its arguments and hands the last to a shell, as sshd does."""
    script = f'#!/bin/sh\ncd {tmp_path}; echo "$@" >> said; for last; do :; done; sh -c "$last"\n'
    (tmp_path / "ssh").write_text(script)
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    options = ("--python", sys.executable, "--backend", "numpy", "--frames", 1, "--json")
    done = affectedge("bench", odd, "--target", "ssh://board.invalid", *options)
    assert json.loads(done.stdout)["rows"][0]["ccc"] is not None
    said = (tmp_path / "said").read_text()
    assert not any(text in said for text in (*ODD, LABEL, "zq-", "touch"))
    assert not (tmp_path / "ran").exists()
