"""Runs jobs in forked processes that meet a fault. test_faults.py looks at what they leave."""

import errno
import json
import os
import random
import shutil
import signal
import sys
import time
import traceback
from importlib import import_module
from itertools import count
from pathlib import Path

from affectedge.edge import InputError
from affectedge.pipeline import cli, folder

OUTCOMES = {0: "done", errno.ENOSPC: "full-disk", -signal.SIGKILL: "kill"}
WRITES = ("os.mkdir", "os.rename", "os.link", "os.chmod")
OTHERS = ("open", "os.remove", "os.rmdir", "ctypes.dlsym")


def forked(job, *arguments):
    sys.stdout.flush()
    if child := os.fork():
        return child
    status = 1
    try:
        os.setpgid(0, 0)
        status = job(*arguments) or 0
    except OSError as error:
        status = error.errno
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


def outcome(child):
    return OUTCOMES[os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]


def small_run(version):
    results = {"tool": folder.TOOL, "files": ["bundle/model", "dense"], "version": version}
    files = {"bundle/model": version, "dense": version, folder.RESULTS: json.dumps(results)}
    return {name: text.encode() for name, text in files.items()}


def write(out, version):
    with folder.claim(out) as output:
        output.commit(small_run(version))


def each_operation(root, fault, swap):
    """The fault comes at the first file operation, then at the second, until none is left."""
    if swap == "in-two-steps":
        folder._exchange = lambda *_: False
    old = Path(root) / "old"
    write(old, "old")
    (old / "notes").mkdir()
    (old / "notes/mine.txt").write_text("mine")

    def job(out, countdown):
        def meet(event, arguments):
            needs_room = event in WRITES or (event == "open" and arguments[2] & os.O_CREAT)
            if (needs_room or (fault == "kill" and event in OTHERS)) and next(countdown) == 0:
                os.write(met, b".")
                if fault == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                raise OSError(errno.ENOSPC, "No space left on device")

        sys.addaudithook(meet)
        write(out, "new")

    met = os.open(Path(root) / "met", os.O_CREAT | os.O_APPEND | os.O_WRONLY)
    for point in count():
        out = shutil.copytree(old, Path(root) / str(point) / "run")
        print(out.parent, outcome(forked(job, out, count(point, -1))))
        if os.fstat(met).st_size == point:
            return


def rivals(out):
    def job():
        done = refused = 0
        while done < 25:
            try:
                with folder.claim(out) as output:
                    output.commit(small_run(str(int(Path(out, "dense").read_text()) + 1)))
                done += 1
            except InputError as error:
                if "another job" not in str(error):
                    raise
                refused += 1
        os.write(sys.stdout.fileno(), f"{done} {refused}\n".encode())

    write(out, "0")
    assert [outcome(child) for child in [forked(job) for _ in range(4)]] == ["done"] * 4


def at_random(run, root, *command):
    """One job runs to its end. Each of the others is killed in its own quarter of that time."""
    for slow_to_import in ("pipeline.steps", "pipeline.estimators", "benchmarks.report.pages"):
        import_module(f"affectedge.{slow_to_import}")

    def job(out):
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        os.environ["TMPDIR"] = root
        status = cli.main([*command, "--out", str(out)])
        if not status and seconds:
            signal.pause()  # it was quicker than the first
        return status

    rng, seconds = random.Random(0), 0.0
    for quarter in range(-1, 4):
        out = shutil.copytree(run, Path(root) / str(quarter) / "run")
        start, child = time.monotonic(), forked(job, out)
        if seconds:
            time.sleep(seconds * (quarter + rng.uniform(0.1, 1)) / 4)
            os.killpg(child, signal.SIGKILL)
        print(out.parent, outcome(child))
        seconds = seconds or time.monotonic() - start


if __name__ == "__main__":
    jobs = {"each-operation": each_operation, "rivals": rivals, "at-random": at_random}
    jobs[sys.argv[1]](*sys.argv[2:])
