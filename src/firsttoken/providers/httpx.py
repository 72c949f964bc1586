"""httpx and httpx2, sync and async, where a program uses them with no SDK of ours."""

from collections.abc import Iterator
from typing import Any

from firsttoken.calls.current import outside_calls
from firsttoken.patching.hooks import Hook, LateHook
from firsttoken.providers.session import Session
from firsttoken.starts.http_requests import Library, request_wrapper


def hooks(session: Session) -> Iterator[Hook]:
    library = Library(
        "httpx",
        lambda: session.get_pipeline(),
        _read_post,
        _read_url,
        "status_code",
        "httpx_taps",
        read_type=_read_type,
    )
    for package in ("httpx", "httpx2"):
        for client, is_async in (("Client", False), ("AsyncClient", True)):
            # This follows redirects and authenticates as `send` does, but leaves the body unread.
            name = f"{client}._send_handling_auth"
            wrapper = request_wrapper(library, is_async=is_async)
            yield LateHook(f"{package}._client", name, wrapper, only_if=outside_calls)


def _read_post(client: Any, args: Any, kwargs: Any) -> tuple[str, object] | None:
    request = args[0] if args else kwargs["request"]
    if request.method != "POST":
        return None
    return request.url.path, getattr(request, "_content", None)


def _read_url(client: Any, args: Any, kwargs: Any) -> object:
    return (args[0] if args else kwargs["request"]).url


def _read_type(response: Any) -> object:
    """Asking the headers by name would first decode them all."""
    for _, name, value in getattr(getattr(response, "headers", None), "_list", ()):
        if name == b"content-type":
            return value.decode("latin-1")
    return "" if hasattr(response, "headers") else None
