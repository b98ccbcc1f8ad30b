"""The package as users get it: outside the checkout, and with only some of its extras."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from helpers import DEVICE_PYTHON, QUICK, ROOT, assert_refused, needs, python, unless

PIP = ("-m", "pip", "--disable-pip-version-check")
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir")


@needs("git")
def test_a_wheel_from_a_git_url_builds_outside_the_checkout(tmp_path, playtest):
    source = tmp_path / "source"
    junk = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "*run")
    shutil.copytree(ROOT, source, ignore=junk)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (("init",), ("add", "."), (*identity, "commit", "-m", "test")):
        subprocess.run(["git", *command], cwd=source, check=True, capture_output=True)
    done = python(*PIP, "wheel", *OFFLINE, f"git+{source.as_uri()}", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("*.whl")
    top_level = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {name for name in top_level if not name.endswith("-info")} == {"affectedge"}
    packed = set(zipfile.ZipFile(wheel).namelist())
    for package in ("benchmarks", "edge", "export", "pipeline", "train"):
        for path in (ROOT / package).rglob("*.*"):
            wanted = path.suffix != ".pyc" and "figures" not in path.relative_to(ROOT).parts
            assert (f"affectedge/{path.relative_to(ROOT)}" in packed) == wanted, path

    # The new environment borrows this one's libraries, but not its editable affectedge.
    environment = tmp_path / "environment"
    python("-m", "venv", "--without-pip", environment)
    done = python(*PIP, "--python", environment, "install", "--no-deps", "--no-index", wheel)
    assert done.returncode == 0, done.stderr
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    (tmp_path / "train.py").write_text("raise SystemExit('the user has a train.py')")
    command = [environment / "bin/affectedge", "build", playtest, "--out", "run", *QUICK]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "run/report.html").is_file()


@unless(DEVICE_PYTHON.exists(), "the device install that `make test` creates")
class TestDeviceInstall:
    def test_predicts_with_no_torch(self, run):
        script = f"""
import importlib.util
from affectedge.edge import Predictor
assert importlib.util.find_spec("torch") is None
model = Predictor.load({str(run / "bundle")!r})
for frame in range(200):
    score = model.push(dict.fromkeys(model.features, 1.0), frame / 60)
print(model.backend, round(score, 5))
"""
        on_device = python("-c", script, executable=DEVICE_PYTHON)
        here = python("-c", script.replace("is None", ""), executable=sys.executable)
        assert on_device.stdout.startswith("native 0"), on_device.stderr
        assert on_device.stdout == here.stdout

    def test_bench_skips_what_is_not_installed(self, run):
        done = python("-m", "affectedge", "bench", run, "--frames", 0, executable=DEVICE_PYTHON)
        assert done.returncode == 0, done.stderr
        assert "native" in done.stdout
        assert "skipped onnx" in done.stderr

    @pytest.mark.parametrize("extra", ["train", "logs", "onnx"])
    def test_a_missing_extra_is_named(self, run, playtest, tmp_path, extra):
        command = {
            "train": ("build", playtest, "--out", tmp_path),
            "logs": ("predict", run, playtest),
            "onnx": ("predict", run, playtest, "--backend", "onnx"),
        }[extra]
        done = python("-m", "affectedge", *command, executable=DEVICE_PYTHON)
        assert_refused(done, f"affectedge[{extra}]")
