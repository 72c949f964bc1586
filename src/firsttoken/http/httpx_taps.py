"""Shows a watched body what is read from a response of httpx or httpx2."""

import weakref
from collections.abc import AsyncGenerator, Awaitable, Iterator
from typing import Any

from firsttoken.http.body import Tap, any_decoder, package_of, tap_class
from firsttoken.http.watched_bodies import WatchedBody


def tap(response: Any, body: WatchedBody, _: object) -> None:
    if response.is_stream_consumed:  # By an event hook, or a transport that answers from memory
        content = vars(response).get("_content")
        return body.leave() if content is None else body.arrived_unseen(content)
    package = package_of(response.__class__)
    body.decode = any_decoder(package, response.headers)
    new_tap = tap_class(package, response.stream.__class__, _SyncTap, _AsyncTap)
    response.stream = new_tap(response.stream, body)
    return body.ends_with(weakref.ref(response.stream))


class _Tap(Tap):
    def __init__(self, stream: Any, body: WatchedBody) -> None:
        self._tapped, self.body = stream, body


class _SyncTap(_Tap):
    def __iter__(self) -> Iterator[bytes]:
        body, pieces = self.body, iter(self._tapped)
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
    def __aiter__(self) -> "_AsyncPieces":
        return _AsyncPieces(aiter(self._tapped), self)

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
