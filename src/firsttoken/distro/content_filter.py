"""Keeps prompts, output and query strings from the exporters that we set up.

An exporter gets copies, made as it exports. The program's own exporters still get the originals,
and a batching exporter does the work in its own thread.
"""

import contextlib
import copy
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from opentelemetry.attributes import BoundedAttributes
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status

from firsttoken import semconv
from firsttoken.guard import guarded
from firsttoken.patching import patches
from firsttoken.peers import content
from firsttoken.telemetry import own_providers

CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
# OpenTelemetry's GenAI instrumentors took `true` at first, and now take the other values.
_ASKS_FOR_SPANS = ("true", "span_only", "span_and_event")
_ASKS_FOR_LOGS = ("true", "event_only", "span_and_event")

_OUR_EVENTS = frozenset(value for name, value in vars(semconv).items() if "EVENT_" in name)
_ERROR_TEXTS = ("exception.message", "exception.stacktrace", "error.message", "error.stack_trace")
_URLS = re.compile(r"http\.(url|target|request\.header\.referer)|url\.(full|original|path)")
# A word with a slash and then a query. The question marks of a route's pattern do not match.
_QUERY_IN_TEXT = re.compile(r"""(?<!\S)([^\s?/]*/[^\s?]*)(?<!\()\?(?=[\w%])\S*(?<!['"),])""")

Attributes = Mapping[str, Any] | None


@contextlib.contextmanager
def on_new_exporters() -> Iterator[None]:
    """Filter each exporter that is given to one of the SDK's processors inside the block."""
    from opentelemetry.sdk._logs import export as logs
    from opentelemetry.sdk.trace import export as spans

    asked = os.environ.get(CAPTURE_VARIABLE, "").strip().lower()
    filters: dict[type, Callable[[Any], Any]] = {}
    if asked not in _ASKS_FOR_SPANS:
        filters |= dict.fromkeys((spans.BatchSpanProcessor, spans.SimpleSpanProcessor), safe_span)
    if asked not in _ASKS_FOR_LOGS:
        processors = logs.BatchLogRecordProcessor, logs.SimpleLogRecordProcessor
        filters |= dict.fromkeys(processors, safe_log)
    with contextlib.ExitStack() as undo:
        for processor, safe in filters.items():
            undo.callback(patches.wrap(processor, "__init__", functools.partial(_attach, safe)))
        yield


def _attach(safe: Callable[[Any], Any], init: Any, _: Any, args: Any, kwargs: Any) -> None:
    exporter = args[0] if args else kwargs.get("span_exporter", kwargs.get("exporter"))
    export = exporter.export

    def export_safely(batch: Any, *more: Any, **named: Any) -> Any:
        # An item that could not be filtered is None, and is not sent.
        return export([each for each in map(safe, batch) if each is not None], *more, **named)

    exporter.export = patches.looking_like(export, export_safely)
    init(*args, **kwargs)


class _SpanCopy(ReadableSpan):
    """Counts as dropped only what the SDK's limits dropped from the original."""

    def __init__(self, original: ReadableSpan, **changed: Any) -> None:
        super().__init__(
            context=original.context,
            parent=original.parent,
            resource=original.resource,
            kind=original.kind,
            start_time=original.start_time,
            end_time=original.end_time,
            instrumentation_scope=original.instrumentation_scope,
            **changed,
        )
        self._original = original

    @property
    def dropped_attributes(self) -> int:
        return self._original.dropped_attributes

    @property
    def dropped_events(self) -> int:
        return self._original.dropped_events

    @property
    def dropped_links(self) -> int:
        return self._original.dropped_links


@guarded("taking the content out of a span")
def safe_span(span: ReadableSpan) -> ReadableSpan:
    scope = span.instrumentation_scope.name if span.instrumentation_scope else ""
    by_tool = content.is_tool(scope)
    is_tools = content.may_be_tools_name if by_tool else _none
    attributes, description = span.attributes or {}, span.status.description
    hide_errors = (
        by_tool
        or any(map(content.is_tools_name, attributes))
        or content.is_quoting_error(description)
        or _has_quoting_error(attributes)
        or any(_has_quoting_error(event.attributes) for event in span.events)
    )
    description = _without_queries(description) if description and not hide_errors else None
    return _SpanCopy(
        span,
        name=_without_queries(content.safe_span_name(scope, span.name)),
        attributes=_safe_attributes(attributes, is_tools, hide_errors),
        events=[_safe_event(event, by_tool, hide_errors) for event in span.events],
        links=[
            Link(link.context, _safe_attributes(link.attributes, is_tools, hide_errors))
            for link in span.links
        ],
        status=Status(span.status.status_code, description),
    )


def _safe_event(event: Event, by_tool: bool, hide_errors: bool) -> Event:
    if event.name in _OUR_EVENTS:
        return event
    is_tools = _all if by_tool or content.is_tools_name(event.name) else _none
    attributes = _safe_attributes(event.attributes, is_tools, hide_errors)
    return Event(event.name, attributes, event.timestamp)


@guarded("taking the content out of a log record")
def safe_log(item: Any) -> Any:
    """`item` holds a record and its scope. Its class differs between OpenTelemetry's releases."""
    record = copy.copy(item.log_record)
    scope = item.instrumentation_scope.name if item.instrumentation_scope else ""
    attributes = record.attributes or {}
    event_name = str(record.event_name or attributes.get("event.name", ""))
    by_tool = content.is_tool(scope) or content.is_tools_name(event_name)
    hide_errors = by_tool or _has_quoting_error(attributes)
    message = attributes.get("exception.message") if hide_errors else None
    repeats_error = bool(message) and str(message) in str(record.body)
    if by_tool or repeats_error or content.is_quoting_error(record.body):
        record.body = None
    elif isinstance(record.body, str):
        record.body = _without_queries(record.body)
    safe = _safe_attributes(attributes, _all if by_tool else _none, hide_errors)
    record.attributes = BoundedAttributes(attributes=safe, extended_attributes=True)
    record.attributes.dropped = getattr(attributes, "dropped", 0)
    if dataclasses.is_dataclass(type(item)):
        return dataclasses.replace(item, log_record=record)
    return type(item)(record, item.instrumentation_scope)


def _all(_: str) -> bool:
    return True


def _none(_: str) -> bool:
    return False


def _has_quoting_error(attributes: Attributes) -> bool:
    names = ("exception.type", *_ERROR_TEXTS)
    return any(content.is_quoting_error((attributes or {}).get(name)) for name in names)


def _safe_attributes(
    attributes: Attributes, is_tools: Callable[[str], bool], hide_errors: bool
) -> dict[str, Any]:
    """`is_tools` says which names are a tool's here, beyond those that are so everywhere."""
    safe = {}
    for name, value in (attributes or {}).items():
        if name in own_providers.label_names:
            pass
        elif content.is_content(name):
            continue
        elif name in _ERROR_TEXTS:
            value = None if hide_errors else _without_queries(str(value))
        elif _URLS.fullmatch(name):
            value = _before_query(value)
        elif content.is_tools_name(name) or is_tools(name):
            value = content.safe_value(name, value)
            value = _without_queries(value) if isinstance(value, str) else value
        if value is not None:
            safe[name] = value
    return safe


def _before_query(url: Any) -> Any:
    if isinstance(url, (tuple, list)):  # A header has a list of values.
        return tuple(map(_before_query, url))
    return url.partition("?")[0] if isinstance(url, str) else url


def _without_queries(text: str) -> str:
    return _QUERY_IN_TEXT.sub(r"\1", text) if "?" in text else text
