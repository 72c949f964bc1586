"""Parses the command line. Each command is a module with `register(subparsers)`."""

import argparse
import sys
from collections.abc import Sequence

from firsttoken import __version__
from firsttoken.cli import capture, check, compare, demo, doctor, report, run, show
from firsttoken.cli.errors import CommandError
from firsttoken.cli.terminal import printable

_COMMANDS = (run, capture, demo, report, show, compare, check, doctor)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="firsttoken",
        description="When each LLM stream's first token came, how it flowed and how it ended.",
    )
    parser.add_argument("--version", action="version", version=f"firsttoken {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.register(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        exit_code: int = arguments.handle(arguments)
    except CommandError as error:
        print(f"firsttoken: {printable(str(error))}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    return exit_code
