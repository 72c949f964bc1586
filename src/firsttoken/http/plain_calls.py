"""Makes the call of a plain HTTP request, dated back to when that was sent."""

import contextvars
from typing import Any, NamedTuple

from opentelemetry.instrumentation.utils import is_instrumentation_enabled

from firsttoken.calls.call import Call
from firsttoken.calls.options import Options
from firsttoken.dialects.dialect import Dialect
from firsttoken.dialects.fields import Fields
from firsttoken.dialects.recognition import parse_body, read_wire_request
from firsttoken.dialects.server_account import read_headers
from firsttoken.http.library import Library
from firsttoken.tracing.start import new_call

_TENTATIVE = Options(starts_tentative=True)


class Origin(NamedTuple):
    """What a call needs of its request. It leads to no client and no response."""

    library: Library
    at: float
    url: object


class Answered(NamedTuple):
    """A request that did not seem to ask a model, and whose response may be a stream after all."""

    origin: Origin
    #: The context in which it was sent.
    context: contextvars.Context
    #: None unless it is a POST.
    posted_to: str | None
    body: object
    headers: Any
    headers_at: float


def start_call(origin: Origin, dialect: Dialect, body: Fields, resumed: bool = False) -> Call:
    request = read_wire_request(dialect, str(origin.url), body)
    request.resumed, request.began_at = resumed, origin.at
    pipeline, reply = origin.library.get_pipeline(), dialect.new_reply(request.choices)
    return new_call(pipeline, origin.library.name, request, dialect.read, reply, _TENTATIVE)


def start_late(answered: Answered, dialect: Dialect) -> Call | None:
    """An event has shown the dialect. The call is made in the context of its request."""
    return answered.context.run(_start_late, answered, dialect)


def _start_late(answered: Answered, dialect: Dialect) -> Call | None:
    if not is_instrumentation_enabled():
        return None
    origin, posted_to, body = answered.origin, answered.posted_to, parse_body(answered.body)
    call = start_call(origin, dialect, body, resumed=posted_to is None and dialect.is_resumable)
    if posted_to is not None and body.get("stream") is True:
        origin.library.learned.add(posted_to, (call.request.host, call.request.port), dialect)
    read_headers(answered.headers, call.reply)
    call.timeline.note_headers(answered.headers_at)
    call.timeline.stop_waiting(answered.headers_at)
    call.hand_over()
    return call
