"""`firsttoken run`: a program under `opentelemetry-instrument`, with its spans in a local file."""

import argparse
import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from firsttoken.cli.child import run_child
from firsttoken.cli.errors import CommandError
from firsttoken.cli.report import report_of_run
from firsttoken.cli.stream_table import describe_streams
from firsttoken.distro.startup import TRACE_FILE_VARIABLE

# What the `opentelemetry-instrument` script does, without having to find the script. The working
# directory comes off the path first, where `-c` puts it.
_INSTRUMENT = (
    "import sys; sys.path[:] = filter(None, sys.path);"
    "from opentelemetry.instrumentation.auto_instrumentation import run; run()"
)
_NOT_FOUND = 127


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "run",
        help="run a program, and show its streams",
        usage="firsttoken run [--out FILE] -- PROGRAM [ARGUMENT ...]",
        description="Run a program under opentelemetry-instrument, and show its streams.",
    )
    add_out_option(parser, "firsttoken-traces.jsonl")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="for example: python app.py")
    parser.set_defaults(handle=_handle)


def add_out_option(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(default),
        metavar="FILE",
        help="the file of OTLP JSON lines to append the spans to (default: %(default)s)",
    )


def _handle(arguments: argparse.Namespace) -> int:
    program = arguments.program[1:] if arguments.program[:1] == ["--"] else arguments.program
    if not program:
        raise CommandError("name a program to run, as in: firsttoken run -- python app.py")
    # Standard output is the program's, and may be piped somewhere.
    return run_traced(program, arguments.out, {}, sys.stderr)


def run_traced(
    program: Sequence[str], out: Path, extra: Mapping[str, str], shown_on: TextIO
) -> int:
    environment = {**_environment(out), **extra}
    if shutil.which(program[0], path=environment["PATH"]) is None:
        hint = f" Try: firsttoken run -- python {program[0]}" if program[0].endswith(".py") else ""
        raise CommandError(f"cannot run {program[0]}: no such command.{hint}", _NOT_FOUND)
    offset = _prepare(out)
    exit_code = run_child([sys.executable, "-c", _INSTRUMENT, *program], environment)
    try:
        summary = describe_streams(out, offset)
    except OSError as error:
        summary = f"firsttoken: cannot read the trace file back: {error.strerror}."
    print(f"\n{summary}", file=shown_on, flush=True)
    if report := report_of_run(out, offset):
        print(f"\n{report}", file=shown_on)
    return exit_code


def _prepare(out: Path) -> int:
    """Make sure that the file can be appended to, and give its size."""
    if out.exists() and not out.is_file():
        raise CommandError(f"cannot write to {out}: not a regular file. Choose another with --out.")
    try:
        with out.open("ab") as file:
            return file.tell()
    except OSError as error:
        message = f"cannot write to {out}: {error.strerror}. Choose another file with --out."
        raise CommandError(message) from error


def _environment(out: Path) -> dict[str, str]:
    environment = dict(os.environ)
    environment[TRACE_FILE_VARIABLE] = str(out.resolve())
    # `python` then means the one that firsttoken is installed in, activated or not.
    path = environment.get("PATH", os.defpath)
    environment["PATH"] = os.pathsep.join((sysconfig.get_path("scripts"), path))
    for signal in ("TRACES", "METRICS", "LOGS"):
        endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")
        if not any(map(environment.get, endpoints)):
            environment.setdefault(f"OTEL_{signal}_EXPORTER", "none")
    return environment
