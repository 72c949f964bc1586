"""aiohttp's client, where a program uses it with no SDK of ours."""

from collections.abc import Iterator
from typing import Any

from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.http_requests import Library, request_wrapper


def hooks(session: Session) -> Iterator[Hook]:
    library = Library(
        *("aiohttp", lambda: session.get_pipeline(), _read_post, _read_url),
        *("status", "aiohttp_taps"),
        decodes=_decodes,
    )
    yield Hook("aiohttp.client", "ClientSession._request", request_wrapper(library, is_async=True))


def _read_post(client: Any, args: Any, kwargs: Any) -> tuple[str, object] | None:
    if (args[0] if args else kwargs.get("method")) not in ("POST", "post"):
        return None
    if not isinstance(body := kwargs.get("json"), dict):
        data = kwargs.get("data")
        # A dictionary here is a form. A `Payload` holds its bytes, or else a file.
        body = None if isinstance(data, dict) else getattr(data, "_value", data)
    # The URL may be relative to the client's base, and so have no slash before its first name.
    return f"/{_target(args, kwargs)}", body


def _target(args: Any, kwargs: Any) -> object:
    return args[1] if len(args) > 1 else kwargs.get("str_or_url")


def _read_url(client: Any, args: Any, kwargs: Any) -> object:
    try:
        return client._build_url(_target(args, kwargs))
    except (ValueError, AssertionError):
        return ""  # aiohttp is about to tell the program.


def _decodes(client: Any, args: Any, kwargs: Any) -> object:
    chosen = kwargs.get("auto_decompress")
    return client.auto_decompress if chosen is None else chosen
