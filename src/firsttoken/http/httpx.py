"""httpx and httpx2, sync and async. The one tap here serves SDKs' responses and plain ones."""

import functools
import sys
import weakref
from collections.abc import AsyncGenerator, Awaitable, Iterable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

from firsttoken.calls.current import outside_calls
from firsttoken.http.decoding import Decoder, decoder_for
from firsttoken.http.library import Arguments, Body, GetPipeline, Library
from firsttoken.http.plain_requests import request_wrapper
from firsttoken.patching.hooks import Hook, LateHook

if TYPE_CHECKING:
    from firsttoken.http.plain_bodies import PlainBody

_PACKAGES = ("httpx", "httpx2")


def hooks(get_pipeline: GetPipeline) -> Iterator[Hook]:
    library = Library(
        "httpx", get_pipeline, _read_post, _read_url, "status_code", _tap, read_type=_read_type
    )
    for package in _PACKAGES:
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


def client_modules() -> Iterator[ModuleType]:
    # Not by way of the package, in which a test may have put a double in a client's place.
    for name in ("httpx._client", "httpx2._client"):
        if (module := sys.modules.get(name)) and isinstance(module.Client, type):
            yield module


def is_success(response: Any) -> bool:
    """False also for a test's double of a response, which has no body to listen to."""
    # A double that is made with `spec` lies about `__class__`, but not about its `type`.
    return isinstance(getattr(type(response), "is_success", None), property) and (
        response.status_code < 400
    )


def own_decoder(response_class: type, headers: Any) -> Decoder | None:
    """Undoes the body's content encoding as httpx does; None if that leaves it alone."""
    if "content-encoding" not in headers:
        return None
    package = _package_of(response_class)
    twin = package.Response(200, headers=headers, stream=package.SyncByteStream())
    decoder = twin._get_content_decoder()
    if type(decoder).__name__ == "IdentityDecoder":
        return None

    def decode(piece: bytes) -> Iterable[bytes]:
        decoded = decoder.decode(piece)
        return (decoded,) if isinstance(decoded, bytes) else decoded

    return decode


def any_decoder(response_class: type, headers: Any) -> Decoder | None:
    """Also undoes an encoding that httpx cannot, since a relay may pass that on."""
    if "content-encoding" not in headers:
        return None
    return own_decoder(response_class, headers) or decoder_for(headers)


def _tap(response: Any, body: "PlainBody", _: Arguments) -> None:
    if response.is_stream_consumed:  # By an event hook, or a transport that answers from memory
        content = vars(response).get("_content")
        return body.leave() if content is None else body.arrived_unseen(content)
    body.decode = any_decoder(response.__class__, response.headers)
    put_tap(response, body)
    return body.ends_with(weakref.ref(response.stream))


def put_tap(response: Any, body: Body) -> None:
    stream = response.stream
    response.stream = _tap_class(response.__class__, stream.__class__)(stream, body)


def _package_of(response_class: type) -> Any:
    """httpx checks that a body is of its own classes, and there are two packages of that kind."""
    return sys.modules[response_class.__mro__[-2].__module__.partition(".")[0]]


@functools.lru_cache(maxsize=64)
def _tap_class(response_class: type, tapped: type) -> Any:
    """httpx and the SDKs tell by a body's classes whether it is read sync, async or both ways."""
    package = _package_of(response_class)
    bases: tuple[type, ...] = ()
    for tap, kind in ((_SyncTap, package.SyncByteStream), (_AsyncTap, package.AsyncByteStream)):
        bases += (tap, kind) if issubclass(tapped, kind) else ()
    return type("Tap", bases, {})


class _Tap:
    """Stands in the place of a response's stream, and has that stream's other attributes."""

    def __init__(self, stream: Any, body: Body) -> None:
        self._tapped, self.body = stream, body

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_tapped"), name)


class _SyncTap(_Tap):
    def __iter__(self) -> Any:
        bypass = self.body.bypass(pieces := iter(self._tapped), is_async=False)
        return self._shown(pieces) if bypass is None else bypass

    def _shown(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        body = self.body
        while body.is_watched:
            body.ask()
            try:
                piece = next(pieces)
            except StopIteration:
                body.exhausted()
                return
            except BaseException as error:
                body.failed(error)
                raise
            body.arrive(piece)
            yield piece
        yield from pieces

    def close(self) -> None:
        self.body.closed()
        self._tapped.close()


class _AsyncTap(_Tap):
    def __aiter__(self) -> Any:
        bypass = self.body.bypass(pieces := aiter(self._tapped), is_async=True)
        return _AsyncPieces(pieces, self) if bypass is None else bypass

    async def aclose(self) -> None:
        self.body.closed()
        await self._tapped.aclose()


class _AsyncPieces(AsyncGenerator[bytes, None]):
    """Not a real generator, so that an event loop has the same ones to close as without us."""

    def __init__(self, pieces: Any, tap: _Tap) -> None:
        self._pieces, self._tap = pieces, tap

    def __anext__(self) -> Awaitable[bytes]:  # type: ignore[override]
        return self.asend(None) if self._tap.body.is_watched else anext(self._pieces)

    async def asend(self, value: None) -> bytes:
        body = self._tap.body
        body.ask(on_loop=True)
        try:
            piece: bytes = await anext(self._pieces)
        except StopAsyncIteration:
            body.exhausted()
            raise
        except BaseException as error:
            body.failed(error)
            raise
        body.arrive(piece)
        return piece

    async def athrow(self, *error: Any) -> Any:
        return await self._pieces.athrow(*error)

    async def aclose(self) -> None:
        if isinstance(self._pieces, AsyncGenerator):
            await self._pieces.aclose()
