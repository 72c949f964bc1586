"""Runs a last piece of work before SIGTERM's default action, where the program has left it that.

The program still reads `SIG_DFL` from `signal.signal` and `signal.getsignal`, and a handler of its
own replaces ours. Until `arm`, the kernel has the default action too.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import ctypes
import faulthandler
import os
import signal
import struct
import sys
import threading
from collections.abc import Callable
from typing import Any

from firsttoken.distro import native
from firsttoken.guard import guarded, raise_if_interruption
from firsttoken.patching import patches

_SIGTERM = int(signal.SIGTERM)
_CREDENTIALS = struct.Struct("iII")  # The sender's process, user and group.

_set_python_handler, _get_python_handler = _signal.signal, _signal.getsignal
# Unlike `signal.signal`, these work in any thread, and leave Python's table of handlers alone.
_set_c_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
    ("PyOS_setsig", ctypes.pythonapi)
)
_get_c_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))

#: Is given the function that ends the process as the default action does.
LastWork = Callable[[Callable[[], object]], object]


def _die() -> None:
    _set_c_handler(_SIGTERM, None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [_SIGTERM])
    signal.raise_signal(_SIGTERM)


class _Listener:
    """Hears of the signal in a thread: Python's handler waits until the main thread leaves C code.

    `faulthandler` is the one way to have a handler in C write to a descriptor of our choice.
    """

    def __init__(self, work: LastWork) -> None:
        self._work = work
        self._is_listening = False
        self._ends: tuple[_socket.socket, ...] = ()

    def listen(self) -> None:
        if sys.platform != "linux":
            return
        if not self._ends:
            self._ends = reading, writing = _socket.socketpair()
            reading.setblocking(True)
            reading.setsockopt(_socket.SOL_SOCKET, _socket.SO_PASSCRED, 1)
            writing.setblocking(False)
            native.start_thread_without_sigterm(self._run, (reading,))
        faulthandler.register(_SIGTERM, self._ends[1].fileno(), all_threads=False, chain=True)
        self._is_listening = True

    def stop(self) -> bool:
        """Says whether it was listening. If so, the signal goes straight to Python again."""
        was_listening, self._is_listening = self._is_listening, False
        return was_listening and faulthandler.unregister(_SIGTERM)  # type: ignore[return-value,func-returns-value]

    def start_afresh(self) -> None:
        """In a forked child, which has the parent's sockets and not its thread."""
        inherited, self._ends = self._ends, ()
        if self._is_listening:
            self.listen()
        for end in inherited:
            end.close()

    def _run(self, reading: _socket.socket) -> None:
        room = _socket.CMSG_SPACE(_CREDENTIALS.size)
        try:
            while (message := reading.recvmsg(1 << 16, room))[0]:
                # A child that C code has forked writes here too, when it is sent the signal.
                if _CREDENTIALS.unpack(message[1][0][2])[0] == os.getpid():
                    self._work(_die)
        except OSError:
            pass
        # The program has closed every descriptor, and may use their numbers for files of its own.
        self.stop()
        for end in self._ends:
            end.detach()
        self._ends = ()


class StandIn:
    def __init__(self, work: LastWork) -> None:
        self._handler = lambda number, frame: work(_die)
        self._listener = _Listener(work)
        self._is_armed = False
        self._pythons_c_handler = None
        self._lock = _thread.RLock()
        self._forking = threading.local()

    @guarded("preparing for SIGTERM")
    def arm(self) -> None:
        with self._lock:
            if self._is_armed:
                return
            self._is_armed = True
            # Only now, so that a child has forgotten its parent's telemetry before it can export.
            os.register_at_fork(
                before=self._before_fork,
                after_in_parent=self._after_fork,
                after_in_child=self._after_fork_in_child,
            )
            # A library written in C may have set a handler that Python does not know of.
            if _get_python_handler(_SIGTERM) is self._handler and not _get_c_handler(_SIGTERM):
                _set_c_handler(_SIGTERM, self._pythons_c_handler)
                self._listener.listen()

    def set_handler(self, wrapped: Any, _: Any, args: Any, kwargs: Any) -> object:
        if kwargs or len(args) != 2 or args[0] != _SIGTERM:
            return wrapped(*args, **kwargs)
        is_default = type(args[1]) is int and args[1] == _signal.SIG_DFL
        handler = self._handler if is_default else args[1]
        with self._lock:
            previous = wrapped(_SIGTERM, handler)
            if self._listener.stop():
                wrapped(_SIGTERM, handler)
            if is_default and self._is_armed:
                self._listen()
            elif is_default:
                self._pythons_c_handler = _set_c_handler(_SIGTERM, None)
        return self._as_the_program_sees(previous)

    def get_handler(self, wrapped: Any, _: Any, args: Any, kwargs: Any) -> object:
        return self._as_the_program_sees(wrapped(*args, **kwargs))

    def _as_the_program_sees(self, handler: object) -> object:
        return _signal.SIG_DFL if handler is self._handler else handler

    @guarded("preparing for SIGTERM")
    def _listen(self) -> None:
        self._listener.listen()

    def _before_fork(self) -> None:
        """Python drops a signal that reaches a child as it starts, so it is held back meanwhile."""
        if _get_python_handler(_SIGTERM) is self._handler:
            blocked = _signal.pthread_sigmask(signal.SIG_BLOCK, [_SIGTERM])
            self._forking.is_held = _SIGTERM not in blocked

    def _after_fork(self) -> None:
        if vars(self._forking).pop("is_held", False):
            _signal.pthread_sigmask(signal.SIG_UNBLOCK, [_SIGTERM])

    @guarded("preparing for SIGTERM")
    def _after_fork_in_child(self) -> None:
        try:
            self._lock = _thread.RLock()
            self._listener.start_afresh()
        finally:
            self._after_fork()


def stand_in_for_default(work: LastWork) -> StandIn | None:
    """None outside the main thread, where Python lets nobody set a handler."""
    stand_in = StandIn(work)
    if _get_python_handler(_SIGTERM) == _signal.SIG_DFL and not _get_c_handler(_SIGTERM):
        try:
            stand_in.set_handler(_set_python_handler, None, (_SIGTERM, _signal.SIG_DFL), {})
        except ValueError:
            raise_if_interruption()
            return None
    # The functions of `signal` call these, also where they were imported by name.
    patches.wrap(_signal, "signal", stand_in.set_handler)
    patches.wrap(_signal, "getsignal", stand_in.get_handler)
    return stand_in
