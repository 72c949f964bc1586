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

# What the exporters send with: the module, the class, and its dictionary of pool managers for
# proxies. That is filled only at the first export.
_SENDERS = (
    ("requests.adapters", "HTTPAdapter", "proxy_manager"),
    (
        "opentelemetry.exporter.http.transport._urllib3",
        "Urllib3HTTPTransport",
        "_proxy_managers",
    ),
)

_managers: list[Any] = []
_managers_by_proxy: list[dict[str, Any]] = []
# Closing a pool takes its lock, which a thread of the parent's may have held at the fork.
_left_open: list[object] = []


@contextlib.contextmanager
def noted() -> Iterator[None]:
    """Note each of urllib3's pool managers that is made inside. Exporters do not show theirs."""
    before = _managers_and_senders()
    yield
    for each in _managers_and_senders():
        if each not in before:
            fields = vars(each)
            if "pools" in fields:
                _managers.append(each)
            _managers_by_proxy.extend(fields[name] for _, _, name in _SENDERS if name in fields)


def _managers_and_senders() -> list[Any]:
    places = (("urllib3", "PoolManager"), *_SENDERS)
    found = (getattr(sys.modules.get(module), name, None) for module, name, *_ in places)
    classes = tuple(filter(None, found))
    if not classes:
        return []
    return [each for each in gc.get_objects() if issubclass(type(each), classes)]


def start_afresh() -> None:
    through_proxies = [each for by_proxy in _managers_by_proxy for each in by_proxy.values()]
    for manager in (*_managers, *through_proxies):
        _left_open.append(manager.pools)
        manager.pools = type(manager.pools)()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=start_afresh)
