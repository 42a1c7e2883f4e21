"""The command line. Each command is a module with `add_options(parser)` and `run(options) -> exit status`.

Those modules import the solver inside `run`, so that `--help` and a mistyped option answer at once.
"""

import argparse
import io
import os
import re
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from dp.errors import InputError
from dp.version import __version__
from refcvar.cli import compare, frontier, grade, learn, problems, rules, scores, solve, verify
from refcvar.cli.advice import in_shell_words

COMMANDS = {
    "solve": solve,
    "frontier": frontier,
    "learn": learn,
    "grade": grade,
    "rules": rules,
    "compare": compare,
    "scores": scores,
    "verify": verify,
    "problems": problems,
}
BAD_INPUT, FAILED, INTERRUPTED, BROKEN_PIPE = 2, 3, 130, 141


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def build_parser() -> Parser:
    parser = Parser(
        prog="refcvar",
        description="Exact optima of CVaR- and chance-constrained MDPs, and learners graded against them.",
        epilog="Start with: refcvar compare stopping",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"refcvar {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, module in COMMANDS.items():
        module.add_options(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        )
    return parser


def attach_negative_values(arguments: Sequence[str]) -> list[str]:
    """`--cvar -1e3` becomes `--cvar=-1e3`, since argparse takes most negative numbers, and `-mean(x)`, for options."""
    attached: list[str] = []
    for argument in arguments:
        if attached and re.match(r"-([\d.]|\w*\()", argument) and re.fullmatch(r"--[\w-]+", attached[-1]):
            attached[-1] += f"={argument}"
        else:
            attached.append(argument)
    return attached


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may not fit the terminal's encoding.
    try:
        options = build_parser().parse_args(attach_negative_values(sys.argv[1:] if arguments is None else arguments))
        status: int = COMMANDS[options.command].run(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return BROKEN_PIPE
    except InputError as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("out of memory; try a shorter --horizon", FAILED)
    except KeyboardInterrupt:
        print("refcvar: interrupted", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        # With a number, it is the system refusing a file. Without, it is some library's failure.
        return _fail(str(error)) if isinstance(error, OSError) and error.errno else _unexpected(error)


def _unexpected(error: Exception) -> int:
    frames = list(traceback.walk_tb(error.__traceback__))
    frame, line = frames[-1]
    cause = f"{type(error).__name__}: {error} ({Path(frame.f_code.co_filename).name}:{line})"
    # An environment is the only code of the user's that a command runs.
    if any(frame.f_globals.get("__name__", "").startswith("gymnasium.") for frame, _ in frames):
        return _fail(f"the Gymnasium environment raised {cause}")
    return _fail(f"internal failure in {__version__}: {cause}; please report it with the command and its files", FAILED)


def _fail(message: str, status: int = BAD_INPUT) -> int:
    print("refcvar: error:", *in_shell_words(message).splitlines(), file=sys.stderr)
    return status
