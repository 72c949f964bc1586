"""The operating system's threads and locks, also under gevent.

Waiting on one of gevent's would let the program's other greenlets run on in a dying process.
"""

import _thread
import sys
from typing import Any


def _original(name: str) -> Any:
    monkey = sys.modules.get("gevent.monkey")
    return monkey.get_original("_thread", name) if monkey else getattr(_thread, name)


start_thread = _original("start_new_thread")
new_lock = _original("allocate_lock")


def threads_are_greenlets() -> bool:
    return _thread.start_new_thread is not start_thread
