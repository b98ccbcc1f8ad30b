"""The command line starts here, and imports nothing heavy until a command is named."""

import argparse
import io
import logging
import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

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


def _fail(message: object, status: int) -> int:
    print("affectedge:", " ".join(str(message).splitlines()), file=sys.stderr)
    return status


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SystemExit(_fail(f"{message}; see `{self.prog} --help`", 2))


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Parse with only the named command's options, so that `--help` doesn't wait for NumPy."""
    parser = _Parser(
        "affectedge",
        description="Turn play-test logs into a player-affect model that fits in a game's frame.",
        epilog="Exit status: 0 done, 1 a budget or check failed, 2 bad input or usage.",
    )
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, about in COMMANDS.items():
        subparsers.add_parser(name, help=about, description=about, allow_abbrev=False)
    args = parser.parse_args(words[:1])
    from . import arguments

    getattr(arguments, args.command)(subparser := subparsers.choices[args.command])
    # argparse would take a list that starts with a negative number for an option.
    rest = [f" {word}" if re.fullmatch(r"-[\d.]+,.*", word) else word for word in words[1:]]
    return subparser.parse_intermixed_args(rest, args)  # a LOG may follow an option


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = parse(sys.argv[1:] if argv is None else argv)
    except SystemExit as stop:  # argparse has printed the help, or what was wrong
        return int(stop.code or 0)
    from ...edge import CheckFailed, InputError
    from . import arguments, commands

    log = logging.getLogger("affectedge")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    progress = logging.StreamHandler()
    log.addHandler(progress)
    log.setLevel(logging.INFO)
    log.propagate = False
    on_term = signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    try:
        getattr(commands, args.command)(args, arguments.options_of(args))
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
