"""Runs a program as if the user had started it: same streams, same signals, same exit code."""

import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence

_PASSED_ON = {
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
    if hasattr(signal, name)
}
_KILLED_BY_SIGNAL = 128


def run_child(command: Sequence[str], environment: Mapping[str, str]) -> int:
    def start(prepare: Callable[[], object] | None = None) -> "subprocess.Popen[bytes]":
        # Descriptors that the user opened for the program stay open.
        return subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=prepare)

    code = _wait_by_sender(start) if hasattr(signal, "sigtimedwait") else _wait_by_kind(start())
    return code if code >= 0 else _KILLED_BY_SIGNAL - code


def _wait_by_sender(start: Callable[..., "subprocess.Popen[bytes]"]) -> int:
    """Passes on what a process sends. What the terminal sends has reached the child already."""
    awaited = {*_PASSED_ON, signal.SIGCHLD}
    # From before the child starts, or an early signal would end this process and leave the child.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        child = start(lambda: signal.pthread_sigmask(signal.SIG_SETMASK, before))
        while child.poll() is None:
            received = signal.sigtimedwait(awaited, 0.5)
            if received and received.si_signo != signal.SIGCHLD and received.si_pid:
                child.send_signal(received.si_signo)
        while signal.sigtimedwait(awaited, 0):
            pass  # Too late for the child, and not meant for us.
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return child.returncode


def _wait_by_kind(child: "subprocess.Popen[bytes]") -> int:
    """Where the sender cannot be told, an interrupt is taken to come from the terminal."""

    def pass_on(number: int, _: object) -> None:
        if number != signal.SIGINT:
            child.send_signal(number)

    before = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
    try:
        return child.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
