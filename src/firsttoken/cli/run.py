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

_CANNOT_EXECUTE = 126
_NOT_FOUND = 127
# With one of these, a program that streams can leave no stream in the file.
_HIDING_STREAMS = (
    "OTEL_SDK_DISABLED",
    "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS",
    "OTEL_SPAN_EVENT_COUNT_LIMIT",
)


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
    if (executable := shutil.which(program[0], path=environment["PATH"])) is None:
        hint = f" Try: firsttoken run -- python {program[0]}" if program[0].endswith(".py") else ""
        raise CommandError(f"cannot run {program[0]}: no such command.{hint}", _NOT_FOUND)
    offset = prepare_out(out)
    try:
        exit_code = run_child([executable, *program[1:]], environment)
    except OSError as error:
        message = f"cannot run {program[0]}: {error.strerror}."
        raise CommandError(message, _CANNOT_EXECUTE) from error
    summary = summary_of(out, offset)
    if "No streams were seen" in summary:
        for name in _HIDING_STREAMS:
            if environment.get(name, "").strip().lower() not in ("", "false"):
                summary += f"\n{name} is set, which can hide them."
    print(f"\n{summary}", file=shown_on, flush=True)
    if report := report_of_run(out, offset):
        print(f"\n{report}", file=shown_on)
    return exit_code


def summary_of(out: Path, offset: int) -> str:
    try:
        return describe_streams(out, offset)
    except OSError as error:
        return f"firsttoken: cannot read the trace file back: {error.strerror}."


def prepare_out(out: Path) -> int:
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
    # Not at the top, where every other command would wait for it.
    from opentelemetry.instrumentation import auto_instrumentation

    environment = dict(os.environ)
    environment[TRACE_FILE_VARIABLE] = str(out.resolve())
    # `python` then means the one that firsttoken is installed in, activated or not.
    path = environment.get("PATH", os.defpath)
    environment["PATH"] = os.pathsep.join((sysconfig.get_path("scripts"), path))
    for signal in ("TRACES", "METRICS", "LOGS"):
        endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")
        if not any(environment.get(name, "").strip() for name in endpoints):
            exporter = f"OTEL_{signal}_EXPORTER"
            environment[exporter] = environment.get(exporter, "").strip() or "none"
    # What `opentelemetry-instrument` does. That command would take the program's flags as its own.
    loader = os.path.dirname(auto_instrumentation.__file__)
    paths = [path for path in environment.get("PYTHONPATH", "").split(os.pathsep) if path]
    first = [loader] if os.getcwd() in paths else [loader, os.getcwd()]
    environment["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([*first, *paths]))
    return environment
