"""Appends each span to a local file as it ends, so that a killed program loses none."""

import logging
import os
import sys
import threading
from collections import deque
from typing import Any

import wrapt
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult
from opentelemetry.util.types import Attributes

from firsttoken.distro.otlp_json import encode_line
from firsttoken.guard import guarded, raise_if_interruption, warn_once

if sys.platform != "win32":
    import fcntl


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.is_writing = False
        self.waiting: deque[tuple[str, bytes]] = deque()


_this_thread = _ThisThread()


class TraceFile(SpanProcessor):
    def __init__(self, path: str) -> None:
        self._path = path
        self._is_open = True

    @guarded("writing the trace file")
    def on_end(self, span: ReadableSpan) -> None:
        if self._is_open and span.context is not None:
            _this_thread.waiting.append((self._path, encode_line(span)))
            _write_waiting()

    def shutdown(self) -> None:
        # Spans that finalisers end after this meet an interpreter that is half taken down.
        self._is_open = False

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True


def _write_waiting() -> None:
    """A signal handler or finaliser that interrupts a write leaves its line to that write."""
    while _this_thread.waiting and not _this_thread.is_writing:
        try:
            _this_thread.is_writing = True
            if _this_thread.waiting:
                path, line = _this_thread.waiting.popleft()
                append_line(path, line)
        except OSError as error:
            raise_if_interruption()
            warn_once("firsttoken cannot write spans to %s: %s.", path, error.strerror)
        finally:
            _this_thread.is_writing = False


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
            raise_if_interruption()
            file.truncate(size)
            raise
        finally:
            if sys.platform != "win32":
                # Closing is not enough: a child forked meanwhile shares the lock.
                fcntl.flock(file, fcntl.LOCK_UN)


class _RecordingAll(Sampler):
    """Records for the file what another sampler drops. Exporters still pass over those spans."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def should_sample(
        self,
        parent_context: Context | None,
        trace_id: int,
        name: str,
        kind: trace.SpanKind | None = None,
        attributes: Attributes = None,
        *args: Any,
        **kwargs: Any,
    ) -> SamplingResult:
        result = self._sampler.should_sample(
            parent_context, trace_id, name, kind, attributes, *args, **kwargs
        )
        if result.decision is not Decision.DROP:
            return result
        return SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)

    def get_description(self) -> str:
        return self._sampler.get_description()


def _raise_interruption(record: logging.LogRecord) -> bool:
    """The SDK logs and drops what a processor raises, also the program's own time-out."""
    if record.exc_info:
        raise_if_interruption()
    return True


def write_all_spans_to(path: str) -> None:
    """Add the file to the global provider, and to each one that the program makes later."""

    def add_to(provider: TracerProvider) -> None:
        provider.sampler = _RecordingAll(provider.sampler)
        provider.add_span_processor(TraceFile(path))

    def add_to_new(wrapped: Any, instance: TracerProvider, args: Any, kwargs: Any) -> None:
        wrapped(*args, **kwargs)
        add_to(instance)

    logging.getLogger("opentelemetry.sdk.trace").addFilter(_raise_interruption)
    if isinstance(provider := trace.get_tracer_provider(), TracerProvider):
        add_to(provider)
    wrapt.wrap_function_wrapper(TracerProvider, "__init__", add_to_new)
