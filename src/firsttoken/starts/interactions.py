"""For Gemini's Interactions, whose methods give a stream, a raw response or a whole answer."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.calls.options import Options
from firsttoken.dialects.fields import Fields, fields
from firsttoken.dialects.gemini_interactions import (
    InteractionReply,
    read_interaction_event,
    read_interaction_request,
)
from firsttoken.http import httpx, sdk_bodies
from firsttoken.patching.hooks import Hook
from firsttoken.starts.functions import start_safely
from firsttoken.starts.plain_calls import plain_call
from firsttoken.streams.objects import watch_stream
from firsttoken.tracing.sending import send, send_async

_MODULE = "google.genai._gaos.google_genai"
_OPTIONS = Options(may_continue=True)


def interaction_hooks(
    start_call: Callable[..., Call | None], provider_of: Callable[[Any], str]
) -> Iterator[Hook]:
    def start(resumes: bool, interactions: Any, args: Any, kwargs: Any) -> Call | None:
        if (asked := _body_of(kwargs)).get("stream") is not True:
            return None
        request = read_interaction_request(provider_of(interactions._api_client), asked)
        request.resumed = resumes
        return start_call(request, read_interaction_event, InteractionReply(), _OPTIONS)

    def wrapper(
        run: Any, resumes: bool, wrapped: Any, instance: Any, args: Any, kwargs: Any
    ) -> Any:
        if not resumes and kwargs.get("stream") is not True:
            wrapped = _timed_if_plain(wrapped, instance)
        begin = functools.partial(start_safely, functools.partial(start, resumes))
        return run(begin, _watch, wrapped, instance, args, kwargs)

    for form, run in (("", send), ("Async", send_async)):
        for method in ("create", "get"):
            name = f"{form}GeminiNextGenInteractions.{method}"
            hooked = functools.partial(wrapper, run, method == "get")
            yield Hook(_MODULE, name, hooked, optional=True, transport="Interactions")


def _body_of(kwargs: Any) -> Fields:
    """The settings are keyword arguments, or else in the body of a `request`."""
    return fields(fields(kwargs.get("request")).get("body")) or kwargs


def _describe_plain(interactions: Any, args: Any, kwargs: Any) -> tuple[str, object] | None:
    asked = _body_of(kwargs)
    return None if asked.get("stream") is True else ("generate_content", asked.get("model"))


_plain = plain_call(_describe_plain)


def _timed_if_plain(wrapped: Any, instance: Any) -> Any:
    return lambda *args, **kwargs: _plain(wrapped, instance, args, kwargs)


def _watch(call: Call, answer: Any) -> Any:
    response = getattr(answer, "http_response", None)
    if response is None or not httpx.is_success(response):
        return watch_stream(call, answer)
    sdk_bodies.follow(call, response)
    return answer
