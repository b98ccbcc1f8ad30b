"""Native code is tried in a child process first, where a crash can't take the game down."""

import contextlib
import os
import signal
import sys
import warnings
from collections.abc import Callable

_TIMEOUT_SECONDS = 20


def survives(attempt: Callable[[], object]) -> bool:
    """Return whether `attempt` ends, by returning or raising, in a forked copy of this process.

    A fresh interpreter would be slow on a Pi, and in a packaged game sys.executable is the game.
    Only Linux forks safely enough. Elsewhere, and where there is no room to fork, this says yes.
    """
    if sys.platform != "linux":
        return True
    import faulthandler
    import resource

    reading, writing = os.pipe()
    with os.fdopen(reading, "rb", 0) as verdict, os.fdopen(writing, "wb", 0) as report:
        try:
            with warnings.catch_warnings(action="ignore"):  # of threads; the child waits for none
                child = os.fork()
        except (OSError, RuntimeError):
            return True
        if not child:
            try:
                faulthandler.disable()
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                for number in (signal.SIGALRM, signal.SIGBUS, signal.SIGILL, signal.SIGSEGV):
                    signal.signal(number, signal.SIG_DFL)  # not the game's own crash reporter
                signal.alarm(_TIMEOUT_SECONDS)
                attempt()
            finally:
                report.write(b"!")
                os._exit(0)
        report.close()
        ended = bool(verdict.read(1))
    with contextlib.suppress(ChildProcessError):  # the game may reap its own children
        os.waitpid(child, 0)
    return ended
