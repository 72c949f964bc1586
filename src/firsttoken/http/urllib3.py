"""urllib3, and the tap that requests uses too.

The tap stands in for the file from which `http.client` reads the socket. Higher up, a read waits
until it has as many bytes as were asked for, which would hide when each event came.
"""

import http.client
import io
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from firsttoken.http.decoding import decoder_for
from firsttoken.http.library import Arguments, GetPipeline, Library
from firsttoken.http.plain_requests import request_wrapper
from firsttoken.patching.hooks import Hook

if TYPE_CHECKING:
    from firsttoken.http.plain_bodies import PlainBody


def hooks(get_pipeline: GetPipeline) -> Iterator[Hook]:
    library = Library(
        *("urllib3", get_pipeline, _read_post, _read_url, "status", tap),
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


def tap(response: Any, body: "PlainBody", _: Arguments) -> None:
    raw = getattr(response, "raw", response)
    if isinstance(content := getattr(raw, "_body", None), bytes):  # `preload_content`
        body.decode = None if raw.decode_content else decoder_for(raw.headers)
        return body.arrived_unseen(content)
    source = getattr(raw, "_fp", None)
    if not isinstance(source, http.client.HTTPResponse):
        return body.leave()  # A cache or a test's double answers.
    if source.fp is None or source.length == 0:
        return body.exhausted()
    if type(source.fp) is not io.BufferedReader:
        return body.leave()
    body.decode = decoder_for(raw.headers)
    source.fp = _Tap(source, raw, body)  # type: ignore[assignment]
    return body.ends_with(weakref.ref(raw))


class _Tap:
    def __init__(self, source: http.client.HTTPResponse, raw: Any, body: "PlainBody") -> None:
        self._file, self._body = source.fp, body
        self._source, self._raw = weakref.ref(source), weakref.ref(raw)
        self._is_chunked = source.chunked
        #: The bytes to come of the present HTTP chunk, or else of the body if that has a length.
        self._left = 0 if source.chunked else source.length

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_file"), name)

    def read(self, size: int | None = -1) -> bytes:
        if self._is_chunked or size == 0 or (size is not None and size < -1):
            data = self._pass(self._file.read, size)
            if size is not None and len(data) < size:
                self._body.failed(http.client.IncompleteRead(b""))
            return data
        # The same as the file's own loop, but each part is seen as it comes.
        parts, left = [], -1 if size is None else size
        while left and (part := self._pass(self._file.read1, left)):
            parts.append(part)
            left = left if left < 0 else left - len(part)
        return b"".join(parts)

    def read1(self, size: int = -1) -> bytes:
        return self._pass(self._file.read1, size)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def readline(self, size: int = -1) -> bytes:
        return self._pass(self._file.readline, size, is_size_line=bool(self._is_chunked))

    def close(self) -> None:
        # Python sets this on a file object before its finaliser closes it.
        self._body.closed(by_collector=getattr(self._raw(), "_finalizing", False))
        self._file.close()

    def _pass(self, read: Callable[[Any], bytes], size: Any, is_size_line: bool = False) -> bytes:
        body = self._body
        if not body.is_watched or size == 0:
            self._step_aside()
            return read(size)
        body.ask()
        try:
            data = read(size)
        except BaseException as error:
            body.failed(error)
            raise
        if not data and self._left is None:
            body.exhausted()
        elif not data:
            body.failed(http.client.IncompleteRead(b""))
        elif is_size_line:
            self._begin_chunk(data)
        else:
            self._take(data)
        return data

    def _begin_chunk(self, line: bytes) -> None:
        try:
            self._left = int(line.partition(b";")[0], 16)
        except ValueError:
            return self._body.failed(http.client.IncompleteRead(b""))
        # Unless the body is over, the chunk is read next, and the wait goes on until then.
        return None if self._left else self._body.exhausted()

    def _take(self, data: bytes) -> None:
        if self._left is None:
            return self._body.arrive(data)
        content = data[: self._left]  # A line break follows each HTTP chunk.
        self._left -= len(content)
        self._body.arrive(content)
        return None if self._left or self._is_chunked else self._body.exhausted()

    def _step_aside(self) -> None:
        source: Any = self._source()
        if not self._body.is_watched and source is not None and source.fp is self:
            source.fp = self._file
