"""Keeps the SDK that we set up from waking the program's greenlets in a subprocess.

gevent's `subprocess` forks in Python, so at-fork handlers run in a child that is about to `exec`.
The SDK's handlers start threads and wait for them. Under gevent that switches to the program's
other greenlets, which then run a second time, in the child.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

from firsttoken.stack import callers, module_of


@contextlib.contextmanager
def handlers_skipped_before_exec() -> Iterator[None]:
    """At-fork handlers registered inside pass over such a child, as they do without gevent."""
    register = getattr(os, "register_at_fork", None)
    if register is None:
        yield
        return

    def register_guarded(**handlers: Any) -> None:
        # One that comes with `before` releases a lock, and has to run.
        if handlers.keys() == {"after_in_child"}:
            handlers["after_in_child"] = functools.partial(_run, handlers["after_in_child"])
        register(**handlers)

    os.register_at_fork = register_guarded
    try:
        yield
    finally:
        os.register_at_fork = register


def _run(handler: Callable[[], object]) -> None:
    if "gevent.subprocess" not in map(module_of, callers()):
        handler()
