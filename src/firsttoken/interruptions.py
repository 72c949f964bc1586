"""Tells an exception that the program raises into our code from a fault of our own.

A job queue times a job out by raising from a signal handler, or from another thread. That can land
on any line, also inside one of our `except Exception`, and has to reach the program all the same.
"""

import _thread
import dis
import functools
import itertools
import logging
import signal
import sys
import traceback
from types import FrameType

_RAISING = (dis.opmap["RAISE_VARARGS"], dis.opmap["RERAISE"])
# OpenTelemetry catches and logs the exceptions of what it calls, in these modules.
_CATCHING_LOGGERS = (
    "opentelemetry.context",
    "opentelemetry.sdk._shared_internal",
    "opentelemetry.sdk.metrics._internal._view_instrument_match",
    "opentelemetry.sdk.metrics._internal.measurement_consumer",
    "opentelemetry.sdk.trace",
    "opentelemetry.sdk.trace.export",
)


def is_interruption(error: BaseException) -> bool:
    return _signal_behind(error) is not None or _came_from_another_thread(error)


def _signal_behind(error: BaseException) -> int | None:
    """The signal whose handler is among the frames that `error` has come through, if any."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    installed = {_code_of(signal.getsignal(number)): number for number in signal.valid_signals()}
    for interrupted, handler in itertools.pairwise(frames):
        # A handler may have taken itself out. It was still given the frame that calls it.
        for number, frame in itertools.pairwise(_arguments(handler)):
            if frame is interrupted and isinstance(number, int):
                return number
        if handler.f_code in installed:
            return installed[handler.f_code]
    return None


def _code_of(handler: object) -> object:
    function = handler.func if isinstance(handler, functools.partial) else handler
    return getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)


def _arguments(frame: FrameType) -> list[object]:
    code, values = frame.f_code, frame.f_locals
    named = [values.get(name) for name in code.co_varnames[: code.co_argcount]]
    rest = code.co_varnames[code.co_argcount + code.co_kwonlyargcount :][:1]
    more = values.get(rest[0]) if rest else None
    return [*named, *more] if type(more) is tuple else named


def _came_from_another_thread(error: BaseException) -> bool:
    """Python raises such an exception between two instructions, where nothing is being raised.

    A C function does the same, but it gives a message, and its class is not written in Python.
    """
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or last.tb_frame.f_code.co_code[last.tb_lasti] in _RAISING:
        return False
    if isinstance(error, (MemoryError, StopIteration, StopAsyncIteration)):
        return False
    module = type(error).__module__
    is_in_python = str(getattr(sys.modules.get(module), "__file__", "")).endswith(".py")
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    return not error.args or (is_in_python and not is_standard)


def signal_again(error: BaseException) -> object:
    """For a finaliser, whose exceptions Python discards: its signal comes again when this is freed.

    The finaliser returns this. Freeing it runs no Python code, so the handler runs in the program.
    """
    if (number := _signal_behind(error)) is None:
        raise error
    resend = staticmethod(functools.partial(_thread.interrupt_main, signal.Signals(number)))
    return type("SignalAgain", (), {"__del__": resend})()


def _raise_on(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if error is not None and is_interruption(error):
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
        if any(name.startswith("firsttoken.") and name != __name__ for name in modules):
            raise error
    return True


def pass_through_opentelemetry() -> None:
    """Raise an interruption on as OpenTelemetry logs it, if that happens in a call of ours."""
    for name in _CATCHING_LOGGERS:
        logging.getLogger(name).addFilter(_raise_on)
