"""Tells an exception that the program raises into our code from a fault of our own.

A job queue times a job out by raising from a signal handler, or from another thread. That can land
on any line, also inside one of our `except Exception`, and has to reach the program all the same.
Only evidence counts: the frame of a signal handler, or a class that is known to be injected.
"""

import _thread
import functools
import inspect
import itertools
import signal
import traceback
from types import FrameType

# Another thread raises these, which leaves no frame to see. Dramatiq's, gevent's and eventlet's
# timeouts need no entry: they are not an `Exception`, so we never catch them.
_INJECTED_TIMEOUTS = {
    ("billiard.exceptions", "SoftTimeLimitExceeded"),  # Celery
    ("huey.exceptions", "TaskTimeout"),
    ("rq.timeouts", "BaseTimeoutException"),
    ("stopit.utils", "TimeoutException"),
}


def is_interruption(error: BaseException) -> bool:
    classes = ((each.__module__, each.__name__) for each in type(error).__mro__)
    return not _INJECTED_TIMEOUTS.isdisjoint(classes) or _signal_behind(error) is not None


def _signal_behind(error: BaseException) -> int | None:
    """The signal whose handler is among the frames that `error` has come through, if any."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    signals = signal.valid_signals()
    installed = {_code_of(signal.getsignal(number)): number for number in signals}
    for interrupted, handler in itertools.pairwise(frames):
        # Python calls a handler with the signal's number and the frame that it has interrupted.
        for number, frame in itertools.pairwise(_arguments(handler)):
            if frame is interrupted and isinstance(number, int) and number in signals:
                return number
        # A handler may have deleted its arguments. But a function that takes `*args` may be a
        # decorator's wrapper, whose code also runs for functions that handle no signal.
        if handler.f_code in installed and not handler.f_code.co_flags & inspect.CO_VARARGS:
            return installed[handler.f_code]
    return None


def _code_of(handler: object) -> object:
    function = handler.func if isinstance(handler, functools.partial) else handler
    if not callable(function):  # Such as `SIG_DFL`.
        return None
    return getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)


def _arguments(frame: FrameType) -> list[object]:
    code, values = frame.f_code, frame.f_locals
    named = [values.get(name) for name in code.co_varnames[: code.co_argcount]]
    if not code.co_flags & inspect.CO_VARARGS:
        return named
    more = values.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
    return [*named, *more] if type(more) is tuple else named


def signal_again(error: BaseException) -> object:
    """For a finaliser, whose exceptions Python discards: its signal comes again when this is freed.

    The finaliser returns this. Freeing it runs no Python code, so the handler runs in the program.
    """
    if (number := _signal_behind(error)) is None:
        raise error
    resend = staticmethod(functools.partial(_thread.interrupt_main, signal.Signals(number)))
    return type("SignalAgain", (), {"__del__": resend})()
