"""`bench` over ssh, against an sshd that the test starts on loopback."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from helpers import DEVICE_PYTHON, assert_refused, unless

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = unless(SSHD and DEVICE_PYTHON.exists(), "sshd, and the device install")


@pytest.fixture
def board(tmp_path, monkeypatch):
    """The board's temporary folder. The user's ssh configuration knows the board as `pi`."""
    for key in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True
        )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    scratch = tmp_path / "board's tmp"
    scratch.mkdir()
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nPidFile none\nStrictModes no\n"
        f'AuthorizedKeysFile {tmp_path}/user.pub\nSetEnv "TMPDIR={scratch}"\n'
    )
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "config").write_text(
        f"Host pi\nHostName 127.0.0.1\nPort {port}\nIdentityFile {tmp_path}/user\n"
        f"IdentitiesOnly yes\nUserKnownHostsFile {tmp_path}/known\nBatchMode yes\n"
    )
    # ssh finds ~/.ssh/config by the password file, so the test's own is put first on the path.
    (tmp_path / "ssh").write_text(
        f'#!/bin/sh\nexec {shutil.which("ssh")} -F {tmp_path}/config "$@"\n'
    )
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    command = [SSHD, "-D", "-e", "-f", tmp_path / "sshd_config"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert any("listening" in line for line in server.stderr)
        yield scratch
        server.terminate()


def test_a_board_is_measured_and_left_clean(affectedge, run, board):
    options = ("--python", DEVICE_PYTHON, "--precision", "int8", "--frames", 2, "--json")
    done = affectedge("bench", run, "--target", "ssh://pi", *options, "--min-ccc", 0.5)
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout)["rows"]
    assert [row["backend"] for row in rows][:2] == ["native", "numpy"]
    assert "skipped onnx" in done.stderr
    expected = json.loads((run / "results.json").read_text())["accuracy"]["int8"]["ccc"]
    for row in rows:
        assert (row["target"], row["emulated"]) == ("ssh://pi", False)
        assert row["ccc"] == pytest.approx(expected, abs=1e-4)
        assert min(row["latency_p50_us"], row["paced_p99_us"], row["peak_rss_kb"]) > 0
        assert row["board"]["model"]
    assert not list(board.iterdir())


def test_a_failure_is_named_and_leaves_nothing(affectedge, run, board, tmp_path):
    hostile = f"python3; touch {tmp_path}/ran $(touch {tmp_path}/ran)"
    assert_refused(
        affectedge("bench", run, "--target", "ssh://pi", "--python", hostile), "--python"
    )
    assert not (tmp_path / "ran").exists()
    assert not list(board.iterdir())
    (tmp_path / "user.pub").write_text("")
    assert_refused(affectedge("bench", run, "--target", "ssh://pi"), "Permission denied")


@pytest.mark.parametrize("address", ["ssh://", "ssh://-oProxyCommand=true", "ssh://pi;true"])
def test_an_address_cannot_be_an_option_or_a_command(affectedge, run, address):
    assert_refused(affectedge("bench", run, "--target", address), "not an ssh address")
