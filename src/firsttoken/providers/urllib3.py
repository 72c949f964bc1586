"""urllib3, where a program uses it with no SDK of ours, and not through requests."""

from collections.abc import Iterator
from typing import Any

from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.http_requests import Library, request_wrapper


def hooks(session: Session) -> Iterator[Hook]:
    library = Library(
        *("urllib3", lambda: session.get_pipeline(), _read_post, _read_url),
        *("status", "urllib3_taps"),
        # `urlopen` calls itself to try again.
        layers_above=("requests", "urllib3.connectionpool"),
    )
    wrapper = request_wrapper(library, is_async=False)
    yield Hook("urllib3.connectionpool", "HTTPConnectionPool.urlopen", wrapper, only_if=_is_direct)


def _is_direct(kwargs: dict[str, Any]) -> bool:
    """A quick way to pass over what requests sends, which `layers_above` would do later."""
    return "chunked" not in kwargs or type(kwargs.get("headers")).__name__ != "CaseInsensitiveDict"


def _read_post(pool: Any, args: Any, kwargs: Any) -> tuple[str, object] | None:
    if (args[0] if args else kwargs.get("method")) not in ("POST", "post"):
        return None
    return _target(args, kwargs), args[2] if len(args) > 2 else kwargs.get("body")


def _target(args: Any, kwargs: Any) -> str:
    return str(args[1] if len(args) > 1 else kwargs.get("url"))


def _read_url(pool: Any, args: Any, kwargs: Any) -> object:
    target = _target(args, kwargs)
    if not target.startswith("/"):  # A proxy is given the whole URL.
        return target
    host = f"[{pool.host}]" if ":" in pool.host else pool.host
    return f"{pool.scheme}://{host}:{pool.port or ''}{target}"
