"""Tells an attempt when it waits for a connection, opens one and sends, below any SDK.

The libraries' own trace hooks are left to the program: a request has room for only one.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from firsttoken.calls.attempts import Attempt
from firsttoken.calls.current import current_call, inside_a_call, is_in_http_client, running_call
from firsttoken.guard import guarded, report_fault
from firsttoken.patching import on_demand, patches
from firsttoken.patching.patches import Undo
from firsttoken.timing.measure import CONNECT, PROVIDER

_PART_OF_STEP = {
    "connect_tcp": CONNECT,
    "connect_unix_socket": CONNECT,
    "send_request_headers": PROVIDER,
    # As old releases of httpcore name them
    "connection.connect_tcp": CONNECT,
    "http11.send_request_headers": PROVIDER,
    "http2.send_request_headers": PROVIDER,
}


def watch_pools() -> None:
    """Call as a request is about to be sent, by when its HTTP library has been imported."""
    for name in sys.modules.keys() & _unwatched:
        _watch(name)


@guarded("watching connections")
def _watch(name: str) -> None:
    module = sys.modules.get(name)
    # Another thread may be half way through importing it.
    if module is not None and not getattr(module.__spec__, "_initializing", False):
        _unwatched.discard(name)
        on_demand.patch_once(module, _patch)


def _patch(module: ModuleType) -> Iterator[Undo]:
    yield functools.partial(_unwatched.add, module.__name__)
    yield from _LIBRARIES[module.__name__](module)


def _queue(host_of: Callable[[Any, Any], Any], pool: Any, request: Any) -> Attempt | None:
    """The running attempt, unless this request is another's, such as one for credentials."""
    try:
        call = running_call()
        if (
            call is None
            or (attempt := call.attempt) is None
            or attempt.was_answered
            or attempt.is_in_pool
        ):
            return None
        if call.request.host not in (None, host_of(pool, request)):
            return None
        attempt.enter_pool()
        return attempt
    except Exception:
        report_fault("watching a connection")
        return None


def _attempt_in_pool(*_: Any) -> Attempt | None:
    attempt = (call := current_call.get()) and call.attempt
    return attempt if attempt and attempt.is_in_pool else None


def _step(part: str) -> None:
    if attempt := _attempt_in_pool():
        attempt.step(part)


def _pool_wrapper(find: Callable[[Any, Any], Attempt | None], *, is_async: bool) -> patches.Wrapper:
    """For a pool's method that gives a response or a connection, for the attempt that is found."""

    def send(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
        if (attempt := find(pool, args[0] if args else None)) is None:
            return wrapped(*args, **kwargs)
        try:
            result = wrapped(*args, **kwargs)
        except BaseException as error:
            attempt.leave_pool(error)
            raise
        attempt.leave_pool(result)
        return result

    async def send_async(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
        if (attempt := find(pool, args[0] if args else None)) is None:
            return await wrapped(*args, **kwargs)
        try:
            result = await wrapped(*args, **kwargs)
        except BaseException as error:
            attempt.leave_pool(error)
            raise
        attempt.leave_pool(result)
        return result

    return send_async if is_async else send


def _stepping(before: str | None, after: str | None = None) -> patches.Wrapper:
    def wrapper(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        if before is not None:
            _step(before)
        result = wrapped(*args, **kwargs)
        if after is not None:
            _step(after)
        return result

    return wrapper


def _httpcore(module: ModuleType) -> Iterator[Undo]:
    queue = functools.partial(_queue, lambda _, sent: sent and sent.url.host.decode("latin-1"))
    for owner, name in (
        (module.ConnectionPool, "handle_request"),
        (module.AsyncConnectionPool, "handle_async_request"),
    ):
        yield patches.wrap(
            owner, name, _pool_wrapper(queue, is_async="async" in name), inside_a_call
        )
    # httpcore makes one of these as each step of a request begins, whether or not it is traced.
    trace = module._trace.Trace
    original = trace.__init__

    def begin(
        self: Any, name: str, logger: Any, request: Any = None, *more: Any, **named: Any
    ) -> None:
        original(self, name, logger, request, *more, **named)
        if name in _PART_OF_STEP and current_call.get() is not None:
            is_tunnel = getattr(request, "method", None) == b"CONNECT"
            _step(CONNECT if is_tunnel else _PART_OF_STEP[name])

    yield patches.replace(trace, "__init__", patches.looking_like(original, begin))


def _aiohttp(module: ModuleType) -> Iterator[Undo]:
    queue = functools.partial(_queue, lambda _, sent: sent and sent.url.raw_host)
    wrapper = _pool_wrapper(queue, is_async=True)
    yield patches.wrap(module.BaseConnector, "connect", wrapper, inside_a_call)
    for connector in (module.TCPConnector, module.UnixConnector):
        yield patches.wrap(connector, "_create_connection", _stepping(CONNECT), inside_a_call)


def _host_of_urllib3(pool: Any, _: object) -> Any:
    """A proxy's own pool serves any host, and so the request that is being sent."""
    if pool.proxy is not None and pool.proxy.host == pool.host:
        call = running_call()
        return call.request.host if call is not None and is_in_http_client(call) else None
    return pool.host


def _on_urllib3_connection(wrapped: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    attempt = _queue(_host_of_urllib3, pool, None)
    connection = wrapped(*args, **kwargs)
    if attempt is not None:
        attempt.step(PROVIDER)
    return connection


def _urllib3(module: ModuleType) -> Iterator[Undo]:
    pool, connections = module.HTTPConnectionPool, sys.modules["urllib3.connection"]
    # `urlopen` calls these two for each try, and a plain request's call starts only inside it.
    yield patches.wrap(pool, "_get_conn", _on_urllib3_connection, inside_a_call)
    on_request = _pool_wrapper(_attempt_in_pool, is_async=False)
    yield patches.wrap(pool, "_make_request", on_request, inside_a_call)
    for connection in (connections.HTTPConnection, connections.HTTPSConnection):
        yield patches.wrap(connection, "connect", _stepping(CONNECT, PROVIDER), inside_a_call)


_LIBRARIES: dict[str, Callable[[ModuleType], Iterator[Undo]]] = {
    "httpcore": _httpcore,
    "httpcore2": _httpcore,
    "aiohttp.connector": _aiohttp,
    "urllib3.connectionpool": _urllib3,
}
_unwatched = set(_LIBRARIES)
