"""Patches that instrumentors share, made when a stream first needs them.

They do nothing for objects that are not being watched, so they can outlive an instrumentor: a
stream that is open at `uninstrument()` still ends its span.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from firsttoken.patching.patches import Undo

_undo: list[Undo] = []
_patched: set[tuple[object, object]] = set()
_lock = threading.RLock()


def patch_once(target: Any, patch: Callable[[Any], Iterable[Undo]]) -> None:
    if (target, patch) not in _patched:
        with _lock:
            if (target, patch) not in _patched:
                _undo.extend(patch(target))
                _patched.add((target, patch))


def undo_all() -> None:
    with _lock:
        _patched.clear()
        while _undo:
            _undo.pop()()
