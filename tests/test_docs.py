"""Follows each page as a reader would: its commands and its Python, in order, in one folder.

The logs are short, and long commands get options that shrink them. The examples' own instructions
are followed in test_examples.py.
"""

import contextlib
import re
import shlex
import shutil
from glob import glob
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pixel_helpers import write_video

from affectedge.pipeline import cli
from affectedge.train.pruning import user_scores
from affectedge.train.simulation import sensors
from helpers import ROOT, read_rows, write_rows

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NAMES = [str(page.relative_to(ROOT)) for page in PAGES]
ELSEWHERE = ("ssh://", "--scheduler", "baseline.json")  # test_ssh, test_sweep and `make test-slow`
SHRINKING = {  # what the command holds -> what is added
    "build": "--no-bench",
    "build .*--task states": "--classifier logistic --selection chi2 --balance none --hidden 16",
    "build .*--video": "--frames-per-window 1 --alpha 0.5 --sparsity 0.9",
    "bench": "--backend native",
    "sweep": "--seeds 1 --jobs 1",
    "--protocol paper": "--hidden 8 --sparsity 0.8",
    "--protocol privileged": "--window 1 --alpha 0.5 --max-epochs 1",
    "--protocol privileged --video": "--frames-per-window 1",
}


def blocks(page):
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S)


def commands(block):
    return re.findall(r"^affectedge (.*)", block, re.M)


@pytest.mark.parametrize("page", PAGES, ids=NAMES)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_option_exists_and_is_documented(capsys):
    known = set()
    for name in cli.COMMANDS:
        with pytest.raises(SystemExit):
            cli.parse([name, "--help"])
        known |= {*re.findall(r"--[a-z][a-z-]*[a-z]", capsys.readouterr().out)}
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    named = {*re.findall(r"--[a-z][a-z-]*[a-z]", text)}
    other_programs = {"--avx", "--bot", "--headless", "--model", "--nthreads", "--nworkers"}
    assert named ^ known <= {"--help", "--seconds", *other_programs}


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """What the pages take the reader to have."""
    folder = tmp_path_factory.mktemp("workplace")
    for name in ("playtests", "logs"):
        (folder / name).mkdir()
    times = np.arange(0, 8, 0.25)
    for index, player in enumerate(("ana", "ben", "cy", "di", "ed")):
        rng, arousal = np.random.default_rng(index), 0.5 + 0.5 * np.sin(times * 0.7 + index)
        values = {"speed": 40 * arousal, "health": 100 - 50 * arousal, "shots[event]": arousal}
        columns = {name: v + rng.normal(0, v.std() / 2, len(v)) for name, v in values.items()}
        columns |= {"time": times, "arousal": arousal}
        rows = [
            {"player": player, "session": 1, **dict(zip(columns, row, strict=True))}
            for row in zip(*columns.values(), strict=True)
        ]
        write_rows(folder / f"playtests/{player}_1.csv", rows)
        worn = ({"EDA": a + rng.normal(0, 0.2), "HR": rng.normal(70, 5)} for a in arousal)
        write_rows(folder / f"logs/{player}.csv", [r | s for r, s in zip(rows, worn, strict=True)])

        def draw(t, arousal=arousal):
            return np.full((36, 64, 3), round(255 * np.interp(t, times, arousal)))

        write_video(folder / f"playtests/{player}_1.webm", times, draw, last=0.25)
    shutil.copytree(folder / "playtests", folder / "recordings")
    shutil.copy(folder / "playtests/ana_1.webm", folder / "clip.webm")
    (folder / "lab").mkdir()
    sensors.write_playtest(folder / "lab", players=12, observations=8)
    for file in ("wrist", "observations"):
        names = {"skin": "EDA", "pulse": "HR", "first": "state"}
        rows = read_rows(folder / f"lab/{file}.csv")
        renamed = [{names.get(n, n): v for n, v in row.items() if n != "second"} for row in rows]
        write_rows(folder / f"lab/{file}.csv", renamed)

    with contextlib.chdir(folder):
        assert cli.main(["build", "playtests", "--out", "run", "--no-bench"]) == 0
        shutil.copytree("run/bundle", "bundle")
        shutil.copy("bundle/model.onnx", "model.onnx")
        x = np.random.default_rng(0).normal([20, 75, 0.5], [10, 15, 0.3], (300, 12, 3))
        np.savez("data.npz", x=x, groups=np.arange(300) % 5)
    return folder


class Frames:
    """`while running:` goes round this many times."""

    left = 400

    def __bool__(self):
        self.left -= 1
        return self.left > 0


def readers_own_names():
    import pygame

    rng, ship = np.random.default_rng(0), SimpleNamespace(speed=30.0, health=70.0, shots=0)
    game = {"t": 0.0, "now": 0.0, "ship": ship, "running": Frames(), "adapt": float}
    game["clock"] = SimpleNamespace(tick=lambda rate: 1000 / rate)
    screens = {"screen": 3, "bgr": 3, "bgra": 4}
    game |= {name: np.zeros((72, 128, depth), np.uint8) for name, depth in screens.items()}
    arrays = {"X": rng.normal(size=(60, 4)), "y": np.arange(60) % 6 == 0}
    return {**game, **arrays, "pygame": pygame, "surface": pygame.Surface((128, 72), depth=32)}


def runs(page):
    return any(kind in ("python", "toml") or commands(block) for kind, block in blocks(page))


@pytest.mark.slow
@pytest.mark.parametrize("page", [n for n, page in zip(NAMES, PAGES, strict=True) if runs(page)])
def test_a_page_works_as_written(affectedge, workplace, tmp_path, monkeypatch, request, page):
    monkeypatch.chdir(shutil.copytree(workplace, tmp_path / "reader"))
    request.addfinalizer(user_scores.REGISTERED.clear)
    if "--video" in (ROOT / page).read_text(encoding="utf-8"):
        monkeypatch.setenv("AFFECTEDGE_CACHE", str(tmp_path))
    names = readers_own_names()
    for kind, block in blocks(ROOT / page):
        if kind == "python":
            exec(block, names)
        if kind == "toml":
            Path("options.toml").write_text(block)
            assert (
                affectedge("train", "--config", "options.toml", "--out", "of-toml").returncode == 0
            )
        for line in commands(block):
            words = shlex.split(line.partition(">")[0], comments=True)
            words = [found for word in words for found in sorted(glob(word)) or [word]]  # noqa: PTH207
            cli.parse(words)
            if any(sign in line for sign in ELSEWHERE):
                continue
            if "again-" in line:
                request.getfixturevalue("real_data")
            added = (more for sign, more in SHRINKING.items() if re.search(sign, " ".join(words)))
            done = affectedge(*words, *" ".join(added).split())
            assert done.returncode == 0, (line, done.stderr)
