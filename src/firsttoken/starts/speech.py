"""For `audio.speech.with_streaming_response`, in OpenAI's SDK and Groq's.

The request does not say that it streams. The program only chooses to read its body as it comes.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.calls.options import Options
from firsttoken.dialects.fields import fields
from firsttoken.dialects.openai_media import OPERATION, read_audio_piece, read_speech_event
from firsttoken.dialects.requests import provider_of_class, read_request
from firsttoken.http import httpx, sdk_bodies
from firsttoken.patching.hooks import Hook
from firsttoken.starts.functions import start_safely
from firsttoken.tracing.sending import send, send_async

# The method's own `post` is not another call, one that does not stream.
_OPTIONS = Options(delegates=lambda: True)


def speech_hooks(
    package: str, start_call: Callable[..., Call | None], clouds: tuple[tuple[str, str], ...] = ()
) -> Iterator[Hook]:
    def start(speech: Any, args: Any, kwargs: Any) -> Call | None:
        if fields(kwargs.get("extra_headers")).get("X-Stainless-Raw-Response") != "stream":
            return None
        client = speech._client
        request = read_request(OPERATION, package, kwargs, client.base_url)
        request.provider = provider_of_class(client.__class__, clouds) or request.provider
        return start_call(request, read_speech_event, None, _OPTIONS)

    for form, run in (("", send), ("Async", send_async)):
        wrapper = functools.partial(run, functools.partial(start_safely, start), _watch)
        where = f"{package}.resources.audio.speech", f"{form}Speech.create"
        yield Hook(*where, wrapper, optional=True, transport="speech")


def _watch(call: Call, answer: Any) -> Any:
    response = getattr(answer, "http_response", None)
    if response is None or not httpx.is_success(response) or response.is_stream_consumed:
        call.unwatchable()
        return answer
    has_events = "event-stream" in response.headers.get("content-type", "")
    sdk_bodies.follow(call, response, has_events=has_events)
    if not has_events:
        # Audio has no last event. The HTTP client raises if the body is cut short.
        timeline = call.timeline
        call.recognise(read_audio_piece, ended_cleanly=lambda: timeline.first_token is not None)
    return answer
