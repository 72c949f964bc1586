"""The HTTP requests of aiohttp's client.

Its reader takes no attribute and no weak reference, so the methods of its class are patched, once
a body needs it. Every way of reading waits in one of them, and takes its bytes from another.
"""

import asyncio
import functools
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from firsttoken.http.decoding import decoder_for
from firsttoken.http.library import Arguments, GetPipeline, Library
from firsttoken.http.plain_requests import request_wrapper
from firsttoken.patching import on_demand, patches
from firsttoken.patching.hooks import Hook
from firsttoken.patching.patches import Undo

if TYPE_CHECKING:
    from firsttoken.http.plain_bodies import PlainBody


def hooks(get_pipeline: GetPipeline) -> Iterator[Hook]:
    library = Library("aiohttp", get_pipeline, _read_post, _read_url, "status", _tap)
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


@dataclass(slots=True)
class _Tap:
    body: "PlainBody"
    #: A weak reference to the reader's buffer. When that is collected, the tap is forgotten.
    buffer: Callable[[], object]
    bytes_taken: int = 0
    is_taking: bool = False

    def on_eof(self) -> None:
        if not self.buffer() and not self.is_taking:
            self.body.exhausted()


#: Each tap by the `id` of its reader.
_watched: dict[int, _Tap] = {}


def _tap(response: Any, body: "PlainBody", arguments: Arguments) -> None:
    import aiohttp

    reader = response.content
    body.decode = None if _decodes(*arguments) else decoder_for(response.headers)
    if isinstance(content := getattr(response, "_body", None), bytes):  # Middleware has read it.
        return body.arrived_unseen(content)
    if type(reader) is not aiohttp.StreamReader or reader._cursor:
        return body.leave()
    if (error := reader.exception()) is not None:
        return body.failed(error)
    on_demand.patch_once(aiohttp, _patch)
    # The reader alone holds its buffer, so the two are collected together.
    holder = weakref.ref(reader._buffer, functools.partial(_watched.pop, id(reader)))
    ours = _watched[id(reader)] = _Tap(body, holder)
    body.ends_with(holder)
    return reader.on_eof(ours.on_eof)


def _tap_of(reader: object) -> _Tap | None:
    ours = _watched.get(id(reader))
    if ours is not None and not ours.body.is_watched:
        _watched.pop(id(reader), None)
        return None
    return ours


def _patch(aiohttp: Any) -> Iterator[Undo]:
    for owner, name, make in (
        (aiohttp.StreamReader, "_wait", _wrap_wait),
        (aiohttp.StreamReader, "_read_nowait_chunk", _wrap_take),
        (aiohttp.StreamReader, "set_exception", _wrap_set_exception),
        (aiohttp.ClientResponse, "close", _wrap_close),
        (aiohttp.ClientResponse, "release", _wrap_close),
    ):
        original = getattr(owner, name)
        yield patches.replace(owner, name, patches.looking_like(original, make(original)))


def _wrap_wait(original: Any) -> Any:
    async def wait_watched(body: "PlainBody", reader: Any, args: Any, kwargs: Any) -> None:
        body.ask(on_loop=True)
        try:
            await original(reader, *args, **kwargs)
        except RuntimeError:
            raise  # Another task is reading, and may go on.
        except Exception as error:
            body.failed(error)  # The request's own time limit, which stays passed.
            raise
        except BaseException as error:
            body.interrupted(error)
            raise

    def wait(reader: Any, *args: Any, **kwargs: Any) -> Any:
        if id(reader) in _watched and (ours := _tap_of(reader)):
            return wait_watched(ours.body, reader, args, kwargs)
        return original(reader, *args, **kwargs)

    return wait


def _wrap_take(original: Any) -> Any:
    def take(reader: Any, n: int) -> Any:
        if id(reader) not in _watched or (ours := _tap_of(reader)) is None:
            return original(reader, n)
        body = ours.body
        body.ask(on_loop=True)
        # Taking bytes can make aiohttp parse more, and so reach the end before we have these.
        ours.is_taking = True
        try:
            data = original(reader, n)
        finally:
            ours.is_taking = False
        # Bytes that the program has put back with `unread_data` come a second time.
        new = max(reader._cursor - ours.bytes_taken, 0)
        ours.bytes_taken += new
        body.arrive(data[len(data) - new :])
        if body.is_watched and reader.at_eof():
            body.exhausted()
        return data

    return take


def _wrap_set_exception(original: Any) -> Any:
    def set_exception(reader: Any, exc: BaseException, *args: Any, **kwargs: Any) -> Any:
        if _watched and (ours := _tap_of(reader)):
            ours.body.failed(exc() if isinstance(exc, type) else exc)
        return original(reader, exc, *args, **kwargs)

    return set_exception


def _wrap_close(original: Any) -> Any:
    def close(response: Any) -> Any:
        if _watched and (ours := _tap_of(reader := getattr(response, "content", None))):
            # Past the request's time limit, a read fails before it waits or takes anything.
            if getattr(getattr(reader, "_timer", None), "_cancelled", False):
                ours.body.failed(asyncio.TimeoutError())
            ours.body.closed()
        return original(response)

    return close
