"""The HTTP connections of the exporters that we set up.

A forked child inherits those that are kept alive. If it used them too, its requests and the
parent's would be mixed up on one socket.
"""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator
from typing import Any

_managers: list[Any] = []
# Closing a pool takes its lock, which a thread of the parent's may have held at the fork.
_left_open: list[object] = []


@contextlib.contextmanager
def noted() -> Iterator[None]:
    """Note each of urllib3's pool managers that is made inside. Exporters do not show theirs."""
    before = _all_managers()
    yield
    _managers.extend(manager for manager in _all_managers() if manager not in before)


def _all_managers() -> list[Any]:
    urllib3 = sys.modules.get("urllib3")
    if urllib3 is None:
        return []
    return [each for each in gc.get_objects() if type(each) is urllib3.PoolManager]


def start_afresh() -> None:
    for manager in _managers:
        _left_open.append(manager.pools)
        manager.pools = type(manager.pools)()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=start_afresh)
