"""What `firsttoken run` keeps of a span that is not ours: nothing that could hold a user's text."""

import json
import re
from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, SpanContext, Status, TraceFlags

from firsttoken import semconv
from firsttoken.peers.content import (
    OUTLINE_ATTRIBUTES,
    OUTLINE_EVENTS,
    OUTLINE_REQUEST,
    OUTLINE_REQUEST_FIELDS,
)
from firsttoken.telemetry import own_providers

_OUR_NAMES = {name: value for name, value in vars(semconv).items() if name.isupper()}
_ATTRIBUTES = OUTLINE_ATTRIBUTES | {value for value in _OUR_NAMES.values() if "." in value}
_EVENTS = OUTLINE_EVENTS | {value for name, value in _OUR_NAMES.items() if "EVENT_" in name}
_EVENT_ATTRIBUTES = {
    *(semconv.TTFB_MS, semconv.KIND, semconv.CHUNK_INDEX, semconv.CHUNK_SIZE, semconv.OUTCOME),
    *(semconv.TOKENS, semconv.TOKENS_ESTIMATED, semconv.TOTAL_TOKENS),
    *(semconv.TOTAL_CHUNKS, semconv.CHUNKS_RECEIVED),
}
_RESOURCE_ATTRIBUTES = (
    *("service.name", "service.namespace", "service.version", "service.instance.id"),
    *("deployment.environment", "deployment.environment.name"),
)
_QUERY = re.compile(r"(?<=\S)\?[^\s=]*=.*", re.DOTALL)


def outline_of(span: ReadableSpan, resource: Resource, *, is_sampled: bool) -> ReadableSpan:
    events = (event for event in span.events if event.name in _EVENTS)
    return ReadableSpan(
        name=_QUERY.sub("", str(span.name)),
        context=_ids(span.context, is_sampled),
        parent=span.parent and _ids(span.parent, is_sampled),
        resource=resource,
        attributes=_attributes(span.attributes or {}),
        events=[
            Event(event.name, _only(_EVENT_ATTRIBUTES, event.attributes or {}), event.timestamp)
            for event in events
        ],
        links=[Link(_ids(link.context, is_sampled)) for link in span.links],
        kind=span.kind,
        status=Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def has_our_figures(span: ReadableSpan) -> bool:
    """Whether we have adopted the span, or the program has put our events on it."""
    return semconv.FIRSTTOKEN_OUTCOME in (span.attributes or {}) or any(
        event.name in _EVENTS and event.name not in OUTLINE_EVENTS for event in span.events
    )


def with_service_of(theirs: Resource, ours: Resource) -> Resource:
    """Only the service is taken from theirs, which can hold the program's command line."""
    return ours.merge(Resource(_only({*_RESOURCE_ATTRIBUTES}, theirs.attributes)))


def _ids(context: Any, is_sampled: bool) -> SpanContext:
    flags = TraceFlags(TraceFlags.SAMPLED if is_sampled else TraceFlags.DEFAULT)
    return SpanContext(context.trace_id, context.span_id, context.is_remote, flags)


def _only(names: set[str] | frozenset[str], attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: attributes[name] for name in attributes if name in names}


def _attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    kept = _only(_ATTRIBUTES, attributes)
    if semconv.FIRSTTOKEN_OUTCOME in attributes:
        kept |= _only(own_providers.label_names, attributes)
    if fields := _request_fields(attributes.get(OUTLINE_REQUEST)):
        kept[OUTLINE_REQUEST] = json.dumps(fields)
    return kept


def _request_fields(recorded: object) -> dict[str, object]:
    try:
        request = json.loads(recorded) if isinstance(recorded, str) else None
    except (ValueError, RecursionError):  # A limit on the length of attributes can cut it short.
        return {}
    if not isinstance(request, dict):
        return {}
    fields = OUTLINE_REQUEST_FIELDS.items()
    return {name: request[name] for name, kind in fields if isinstance(request.get(name), kind)}
