import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

from affectedge.pipeline import Config, build, cli
from affectedge.train.data.windows import prepare
from affectedge.train.logs.columns import LogOptions
from affectedge.train.logs.reader import read_log
from affectedge.train.simulation.arena import write_playtest

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def playtest(tmp_path_factory):
    """A simulated log."""
    return write_playtest(tmp_path_factory.mktemp("log") / "log.csv", 10, seconds=60, rate=10)


@pytest.fixture(scope="session")
def data(playtest):
    return prepare(read_log([playtest], LogOptions()), seed=0)


@pytest.fixture(scope="session")
def run(playtest, tmp_path_factory):
    """A finished run of the simulated log. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("built") / "run"
    build(Config(logs=playtest, events="firing", hidden=32), folder, bench=False)
    return folder


@pytest.fixture
def affectedge(capsys):
    """The command line, in this process."""

    def call(*arguments):
        capsys.readouterr()
        status = cli.main(list(map(str, arguments)))
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("AFFECTEDGE_DATA", os.devnull))
    if not (folder / "again-solid").is_dir() or not (folder / "again-heist").is_dir():
        pytest.skip("AFFECTEDGE_DATA doesn't hold again-solid and again-heist")
    return folder
