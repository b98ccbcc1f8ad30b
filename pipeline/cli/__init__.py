"""The command line's front door. It imports nothing heavy until a command is named."""

import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

COMMANDS = {
    "demo": "build a model from a simulated play-test",
    "annotate": "write a page in which a player labels their session's video",
    "build": "train, prune, export, verify and measure",
    "train": "the first step of build",
    "prune": "the second step of build; or prune your own ONNX file",
    "export": "the last step of build",
    "predict": "write a log's predictions as CSV",
    "bench": "measure on this machine or a Pi, and hold to budgets",
    "sweep": "study sparsity against accuracy, on one machine or a cluster",
    "inspect": "show what is understood of a log or a bundle",
}
_HELP = """usage: affectedge COMMAND [--help] ...

Turn play-test logs into a player-affect model that fits in a game's frame.

{}

Exit status: 0 done, 1 a budget or check failed, 2 bad input or usage."""


def _fail(message: object, status: int) -> int:
    print("affectedge:", " ".join(str(message).splitlines()), file=sys.stderr)
    return status


def main(argv: Sequence[str] | None = None) -> int:
    name, *arguments = (sys.argv[1:] if argv is None else argv) or [""]
    if name in ("-h", "--help"):
        lines = (f"  {command:10}{about}" for command, about in COMMANDS.items())
        print(_HELP.format("\n".join(lines)))
        return 0
    if name not in COMMANDS:
        return _fail(f"name one of the commands {', '.join(COMMANDS)}; see `affectedge --help`", 2)

    from ...edge import CheckFailed, InputError
    from . import commands
    from .arguments import parse

    log = logging.getLogger("affectedge")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    progress = logging.StreamHandler()
    log.addHandler(progress)
    log.setLevel(logging.INFO)
    log.propagate = False
    on_term = signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    try:
        getattr(commands, name)(*parse(name, COMMANDS[name], arguments))
        sys.stdout.flush()
    except CheckFailed as error:
        return _fail(error, 1)
    except InputError as error:
        return _fail(error, 2)
    except BrokenPipeError:  # the reader, such as `head`, has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        return _fail(f"{error}; check the path, its permissions and the free space", 2)
    except MemoryError:
        return _fail("out of memory; use fewer logs or columns, or a smaller --hidden", 2)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    finally:
        signal.signal(signal.SIGTERM, on_term)
        log.removeHandler(progress)
    return 0
