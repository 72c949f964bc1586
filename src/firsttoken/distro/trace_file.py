"""Appends each span to a local file as it ends, so that a killed program loses none."""

import contextlib
import os
import sys
from typing import Any

import wrapt
from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from firsttoken.distro.otlp_json import encode_line
from firsttoken.guard import guarded, warn_once

if sys.platform != "win32":
    import fcntl


class TraceFile(SpanProcessor):
    def __init__(self, path: str) -> None:
        self._path = path
        self._is_open = True

    @guarded("writing the trace file")
    def on_end(self, span: ReadableSpan) -> None:
        if self._is_open and span.context is not None and span.context.trace_flags.sampled:
            try:
                append_line(self._path, encode_line(span))
            except OSError as error:
                warn_once("firsttoken cannot write spans to %s: %s.", self._path, error.strerror)

    def shutdown(self) -> None:
        # Spans that finalisers end after this meet an interpreter that is half taken down.
        self._is_open = False

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True


def append_line(path: str, line: bytes) -> None:
    """Append a whole line or nothing, beside any number of other threads and processes."""
    # Opened for each line: a lock on a shared or inherited descriptor would keep nobody out.
    with open(path, "a+b", buffering=0) as file:
        if sys.platform != "win32":
            fcntl.flock(file, fcntl.LOCK_EX)
        size = file.seek(0, os.SEEK_END)
        try:
            if size:
                file.seek(size - 1)
                if file.read(1) != b"\n":  # A writer was killed half-way through its line.
                    line = b"\n" + line
            while line:
                line = line[file.write(line) :]
        except OSError:
            with contextlib.suppress(OSError):
                file.truncate(size)
            raise
        finally:
            if sys.platform != "win32":
                # Closing is not enough: a child forked meanwhile shares the lock.
                fcntl.flock(file, fcntl.LOCK_UN)


def write_all_spans_to(path: str) -> None:
    """Add the file to the global provider, and to each one that the program makes later."""
    if isinstance(provider := trace.get_tracer_provider(), TracerProvider):
        provider.add_span_processor(TraceFile(path))

    def add_to_new(wrapped: Any, instance: TracerProvider, args: Any, kwargs: Any) -> None:
        wrapped(*args, **kwargs)
        instance.add_span_processor(TraceFile(path))

    wrapt.wrap_function_wrapper(TracerProvider, "__init__", add_to_new)
