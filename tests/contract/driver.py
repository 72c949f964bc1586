"""A way of making a streaming call through a real SDK, behind one interface, sync or async."""

import importlib.util
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field

PROMPT = "Say something."
MESSAGES = [{"role": "user", "content": PROMPT}]
API_KEY = "made-up-key"

#: What a dialect and an SDK can do. Tests that need one ask for it in their `drivers` mark.
FEATURES = frozenset(
    {
        "text",  # the answer is text, and not audio
        "words",  # each chunk of the answer has its words, as text or as a transcript
        "reasoning",
        "tools",
        "usage",  # the provider counts tokens
        "cached_tokens",
        "length_limit",  # the request takes a limit on the output's tokens
        "finish",  # an event says that the response is over, and why
        "events",  # the body is made of events, and not of bare audio
        "span_before_output",  # a request is sure of a response, so it has a span at once
        "http",  # the call is an HTTP request, and not a message on a socket
        "optional_usage",  # the provider may send no token count
        "uncounted_chunks",  # a chunk does not say how many tokens it holds
        "in_stream_errors",
        "event_per_chunk",  # the SDK yields each event by itself, however the bytes arrive
        "eager",  # the request is sent by the call, not by the first read
        "visible_http",  # the requests and their headers can be seen from Python
        "callers_context",  # the SDK keeps the caller's context variables in its inner calls
        "close",  # the stream object can be closed
        "retries",  # takes `retries=`, and retries an HTTP 429
        "timeout",  # takes `timeout=`, in seconds
        "sdk",  # an SDK makes the call, and not the program's own HTTP client
        "untimed_span",  # a call has its span even if our clock fails
        "collected",  # nothing closes a half-read stream that is dropped, or keeps it open
    }
)


@dataclass
class Driver:
    """`call(url, **options)` makes the SDK's call and returns what the SDK does."""

    name: str
    #: The SDK's module, and the name of its instrumentor in `firsttoken`.
    sdk: str
    instrumentor: str
    wire: type
    call: Callable
    is_async: bool
    provider: str
    operation: str = "chat"
    lacks: set = field(default_factory=set)
    #: The `error.type` of a refusal, where we do not see the exception that the program gets.
    refused_as: str | None = None
    #: How many events that are no part of the response the program reads, to see that it is over.
    events_after_end: int = 0

    @property
    def kind(self):
        """The kind of output that a `Text` step gives."""
        return "text" if self.has("text") else "audio"

    def count(self, chunks):
        """How many of all that the program has read are chunks of the response."""
        return len(chunks) - self.events_after_end

    @property
    def installed(self):
        try:
            return importlib.util.find_spec(self.sdk) is not None
        except ModuleNotFoundError:
            return False

    def has(self, *features):
        assert set(features) <= FEATURES
        return self.lacks.isdisjoint(features)

    async def open(self, server, *steps, **options):
        """Make the call. With `steps`, the server first gets them as its next response."""
        if steps:
            server.queue(self.wire.response(*steps))
        stream = self.call(server.url, **options)
        return Reader(await stream if inspect.isawaitable(stream) else stream, self.is_async)

    async def run(self, server, *steps, **options):
        """Make the call and read all of it. Returns the chunks."""
        return await (await self.open(server, *steps, **options)).read_all()


class Reader:
    def __init__(self, stream, is_async):
        self.stream = stream
        self.is_async = is_async
        self.chunks = []
        self._iterator = None

    async def read(self):
        """Read one chunk; False at the end."""
        if self._iterator is None:
            self._iterator = aiter(self.stream) if self.is_async else iter(self.stream)
        try:
            self.chunks.append(
                await anext(self._iterator) if self.is_async else next(self._iterator)
            )
        except (StopIteration, StopAsyncIteration):
            return False
        return True

    async def read_all(self):
        while await self.read():
            pass
        return self.chunks

    async def read_past(self, text):
        """Read up to and including the chunk that holds `text`."""
        while await self.read():
            if text in repr(self.chunks[-1]):
                return
        raise AssertionError(f"the stream ended without {text!r}")

    async def close(self):
        names = ("aclose", "close") if self.is_async else ("close",)
        close = next(filter(None, (getattr(self.stream, name, None) for name in names)))
        if inspect.isawaitable(closing := close()):
            await closing
