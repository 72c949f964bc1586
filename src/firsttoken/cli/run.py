"""`firsttoken run`: a program with our instrumentors, and its spans in a local file."""

import argparse
import contextlib
import os
import secrets
import shutil
import stat
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from firsttoken import distro, semconv
from firsttoken.cli.child import run_child
from firsttoken.cli.errors import CommandError
from firsttoken.cli.report import report_of_run
from firsttoken.cli.stream_table import describe_streams
from firsttoken.distro.startup import RUN_ID_VARIABLE, TRACE_FILE_VARIABLE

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
        description="Run a program with firsttoken's instrumentors, and show its streams.",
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
    with contextlib.ExitStack() as stack:
        try:
            lines, start = stack.enter_context(_lines_of(environment[RUN_ID_VARIABLE], out, offset))
        except OSError as error:
            print(f"\n{_cannot_read(error)}", file=shown_on)
            return exit_code
        summary, report = summary_of(lines, start, out), report_of_run(lines, start, out)
    if "No streams were seen" in summary:
        for name in _HIDING_STREAMS:
            if environment.get(name, "").strip().lower() not in ("", "false"):
                summary += f"\n{name} is set, which can hide them."
        if os.path.dirname(executable) != sysconfig.get_path("scripts"):
            summary += "\nfirsttoken starts only in the Python that it is installed in."
    print(f"\n{summary}", file=shown_on, flush=True)
    if report:
        print(f"\n{report}", file=shown_on)
    return exit_code


@contextlib.contextmanager
def _lines_of(run_id: str, out: Path, offset: int) -> Iterator[tuple[Path, int]]:
    """A file and an offset in it, from which on it has no line of an overlapping run or capture."""
    ours, marker = run_id.encode(), semconv.RUN_ID.encode()

    def is_anothers(line: bytes) -> bool:
        # A line that is cut short before it names its run is ours to report as damaged.
        return ours not in line and (marker in line or b'"scopeSpans"' in line)

    with out.open("rb") as file:
        file.seek(offset)
        if not any(map(is_anothers, file)):
            yield out, offset
            return
        file.seek(offset)
        with tempfile.TemporaryDirectory() as folder:
            with (copy := Path(folder, "run.jsonl")).open("wb") as sifted:
                sifted.writelines(line for line in file if not is_anothers(line))
            yield copy, 0


def summary_of(lines: Path, offset: int, shown_as: Path | None = None) -> str:
    try:
        return describe_streams(lines, offset, shown_as)
    except OSError as error:
        return _cannot_read(error)


def _cannot_read(error: OSError) -> str:
    return f"firsttoken: cannot read the trace file back: {error.strerror}."


def prepare_out(out: Path) -> int:
    """Make sure that the file can be appended to and is its owner's alone, and give its size."""
    # Not at the top, where every other command would wait for the SDK.
    from firsttoken.distro.trace_file import for_owner_only

    if out.exists() and not out.is_file():
        raise CommandError(f"cannot write to {out}: not a regular file. Choose another with --out.")
    try:
        with open(out, "ab", opener=for_owner_only) as file:
            with contextlib.suppress(PermissionError):  # Another user has shared it on purpose.
                out.chmod(out.stat().st_mode & stat.S_IRWXU)
            return file.tell()
    except OSError as error:
        message = f"cannot write to {out}: {error.strerror}. Choose another file with --out."
        raise CommandError(message) from error


def _environment(out: Path) -> dict[str, str]:
    environment = dict(os.environ)
    environment[TRACE_FILE_VARIABLE] = str(out.resolve())
    environment[RUN_ID_VARIABLE] = secrets.token_hex(8)
    # `python` then means the one that firsttoken is installed in, activated or not.
    path = environment.get("PATH", os.defpath)
    environment["PATH"] = os.pathsep.join((sysconfig.get_path("scripts"), path))
    site = str(Path(distro.__file__).with_name("guest_site"))
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, (site, environment.get("PYTHONPATH"))))
    return environment
