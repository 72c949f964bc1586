"""Parses the command line. Each command is a module with `register(subparsers)`."""

import argparse
import sys
from collections.abc import Mapping, Sequence

from firsttoken import __version__
from firsttoken.cli import capture, check, compare, demo, doctor, report, run, show
from firsttoken.cli.errors import CommandError
from firsttoken.cli.terminal import printable

_COMMANDS = (run, capture, demo, report, show, compare, check, doctor)
_READING_COMMANDS = ("report", "show", "compare", "check")


def build_parser() -> argparse.ArgumentParser:
    return _parsers()[0]


def _parsers() -> tuple[argparse.ArgumentParser, Mapping[str, argparse.ArgumentParser]]:
    """That of the whole line, and that of each command."""
    parser = argparse.ArgumentParser(
        prog="firsttoken",
        description="When each LLM stream's first token came, how it flowed and how it ended.",
    )
    parser.add_argument("--version", action="version", version=f"firsttoken {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.register(subparsers)
    return parser, subparsers.choices


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser, commands = _parsers()
    arguments, left_over = parser.parse_known_args(words)
    if left_over and words[0] in _READING_COMMANDS:
        # Only a command's own parser can take options between its other arguments.
        return commands[words[0]].parse_intermixed_args(words[1:])
    return parser.parse_args(words) if left_over else arguments


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    try:
        exit_code: int = arguments.handle(arguments)
    except CommandError as error:
        print(f"firsttoken: {printable(str(error))}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    return exit_code
