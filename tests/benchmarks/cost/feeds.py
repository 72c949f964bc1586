"""The real SDKs, fed from memory, with their own model construction taken out.

An SDK spends tens of microseconds building each chunk's model, and LiteLLM hundreds, which would
drown the microsecond that is to be seen. So the chunks are built once, and then handed out again.
"""

import importlib
import itertools
import sys

from tests.contract.driver import MESSAGES, PROMPT
from tests.support.script import Finish, Opening, Text, Usage
from tests.support.wires import ChatWire, MessagesWire, ResponsesWire

SDK_OF = {"chat": "openai", "responses": "openai", "anthropic": "anthropic", "litellm": "litellm"}
#: The words of the two streams between which the cost of a chunk is the slope.
SHORT, LONG = 2, 1002
_WIRES = {"responses": ResponsesWire, "anthropic": MessagesWire}
_WORD = " word"


class _Sequence:
    """A stream's items as those before its words, one word, and those after."""

    def __init__(self, items):
        at = next(index for index, item in enumerate(items) if _WORD in repr(item))
        self.before, self.word, self.after = items[:at], items[at], items[at + 1 :]

    def with_words(self, count):
        return itertools.chain(self.before, itertools.repeat(self.word, count), self.after)


def _chat_key(choices):
    return len(choices[0]["delta"]) if choices else None


class Feed:
    """`open(words)` makes a streaming call; with `is_async` it returns an awaitable."""

    #: The length of the stream that is being opened, by whichever feed.
    words = 1

    def __init__(self, api, is_async):
        self.api, self.is_async = api, is_async
        steps = Opening(), Text(_WORD), Finish(Usage())
        self._events = _Sequence(_WIRES.get(api, ChatWire).response(*steps).body)
        self.client = self._client()

    def _client(self):
        name = "Anthropic" if self.api == "anthropic" else "OpenAI"
        sdk = importlib.import_module(name.lower())
        httpx = sys.modules.get("httpx2") or sys.modules["httpx"]

        async def pieces(items):
            for item in items:
                yield item

        def answer(request):
            body = self._events.with_words(Feed.words)
            content = pieces(body) if self.is_async else body
            return httpx.Response(
                200, headers={"content-type": "text/event-stream"}, content=content
            )

        prefix = "Async" * self.is_async
        http = getattr(httpx, f"{prefix}Client")(transport=httpx.MockTransport(answer))
        return getattr(sdk, prefix + name)(
            api_key="none", base_url="http://127.0.0.1", http_client=http
        )

    def open(self, words):
        Feed.words = words
        if self.api == "responses":
            return self.client.responses.create(model="m", input=PROMPT, stream=True)
        ask = {"model": "m", "messages": MESSAGES, "stream": True, "max_tokens": 50}
        if self.api == "litellm":
            litellm = importlib.import_module("litellm")
            call = litellm.acompletion if self.is_async else litellm.completion
            return call(**ask | {"model": "openai/m"}, api_key="none", client=self.client)
        return (
            self.client.messages if self.api == "anthropic" else self.client.chat.completions
        ).create(**ask)

    def renew_client(self):
        self.client = self._client()
        build, built = self.client._process_response_data, {}

        def lookup(*, data, **rest):
            key = data.get("type") or _chat_key(data["choices"])
            if key not in built:
                built[key] = build(data=data, **rest)
            return built[key]

        self.client._process_response_data = lookup


def replay_in_litellm(feed):
    """Have LiteLLM's streams hand out the chunks of one stream again, and build no others."""
    chunks = _Sequence(list(feed.open(1)))
    wrapper_class = sys.modules["litellm"].CustomStreamWrapper
    start = wrapper_class.__init__

    def init(wrapper, *args, **kwargs):
        start(wrapper, *args, **kwargs)
        wrapper.replay = chunks.with_words(Feed.words)
        wrapper.received_finish_reason = "stop"

    async def next_async(wrapper):
        if (chunk := next(wrapper.replay, None)) is None:
            raise StopAsyncIteration
        return chunk

    wrapper_class.__init__ = init
    wrapper_class.__next__ = lambda wrapper: next(wrapper.replay)
    wrapper_class.__anext__ = next_async
