"""For `audio.speech.with_streaming_response`, in OpenAI's SDK and Groq's.

The request does not say that it streams. The program only chooses to read its body as it comes.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from firsttoken.calls.attempts import send, send_async
from firsttoken.calls.call import Call
from firsttoken.dialects.fields import fields
from firsttoken.dialects.openai_media import OPERATION, read_audio_piece, read_speech_event
from firsttoken.dialects.requests import provider_of_class, read_request
from firsttoken.facts import Reply
from firsttoken.http import body
from firsttoken.patching.hooks import Hook
from firsttoken.starts.functions import start_safely
from firsttoken.timing.output import ChunkOutput, Reader


def speech_hooks(
    package: str, start_call: Callable[..., Call | None], clouds: tuple[tuple[str, str], ...] = ()
) -> Iterator[Hook]:
    def start(speech: Any, args: Any, kwargs: Any) -> Call | None:
        if fields(kwargs.get("extra_headers")).get("X-Stainless-Raw-Response") != "stream":
            return None
        client = speech._client
        request = read_request(OPERATION, package, kwargs, client.base_url)
        request.provider = provider_of_class(client.__class__, clouds) or request.provider
        if call := start_call(request, read_speech_event):
            call.delegates = lambda: True  # Its `post` is not another call, one that is plain.
        return call

    for form, run in (("", send), ("Async", send_async)):
        wrapper = functools.partial(run, functools.partial(start_safely, start), _watch)
        where = f"{package}.resources.audio.speech", f"{form}Speech.create"
        yield Hook(*where, wrapper, optional=True, transport="speech")


def _watch(call: Call, answer: Any) -> Any:
    response = getattr(answer, "http_response", None)
    if response is None or not body.is_success(response) or response.is_stream_consumed:
        call.unwatchable()
        return answer
    body.follow(call, response)
    if "event-stream" not in response.headers.get("content-type", ""):
        # Audio has no last event. The HTTP client raises if the body is cut short.
        call.read = read_audio_piece
        call.read_piece = functools.partial(_as_one_chunk, call.read)
        timeline = call.timeline
        call.ended_cleanly = lambda: timeline.first_token is not None
    return answer


def _as_one_chunk(read: Reader, piece: bytes, reply: Reply) -> list[ChunkOutput]:
    return [read(piece, reply)] if piece else []
