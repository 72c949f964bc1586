"""Appends each span to a local file as it ends, so that a killed program loses none."""

import os
import sys
import threading
from collections import deque

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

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
    def __init__(self, path: str, run_id: str = "") -> None:
        self._path, self._run_id = path, run_id
        self._is_open = True

    @guarded("writing the trace file")
    def on_end(self, span: ReadableSpan) -> None:
        if self._is_open and span.context is not None:
            _this_thread.waiting.append((self._path, encode_line(span, self._run_id)))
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


def for_owner_only(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def append_line(path: str, line: bytes) -> None:
    """Append a whole line or nothing, beside any number of other threads and processes."""
    # Opened for each line: a lock on a shared or inherited descriptor would keep nobody out.
    with open(path, "a+b", buffering=0, opener=for_owner_only) as file:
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
