"""The parts of OTLP JSON that a report reads. What is `Raw` is decoded only when it is needed."""

import base64
from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Raw, Struct

Nanoseconds = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_EMPTY_LIST = Raw(b"[]")
_NULL = Raw(b"null")
_EMPTY_OBJECT = Raw(b"{}")


class Value(Struct, rename="camel", gc=False):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: "Array | None" = None


class Array(Struct, gc=False):
    values: tuple[Value, ...] = ()


class Attribute(Struct, gc=False):
    key: str = ""
    value: Value | None = None


class Resource(Struct, gc=False):
    attributes: tuple[Attribute, ...] = ()


class Event(Struct, rename="camel", gc=False):
    time_unix_nano: Nanoseconds = 0
    name: str = ""
    attributes: Raw = _EMPTY_LIST


class Status(Struct, gc=False, frozen=True):
    code: int | str = 0


class Span(Struct, rename="camel", gc=False):
    start_time_unix_nano: Nanoseconds
    end_time_unix_nano: Nanoseconds = 0
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str = ""
    attributes: tuple[Attribute, ...] = ()
    events: tuple[Event, ...] = ()
    status: Status = Status()
    name: Raw = _NULL
    links: Raw = _EMPTY_LIST


class Link(Struct, rename="camel", gc=False):
    trace_id: str = ""
    span_id: str = ""


class ScopeSpans(Struct, gc=False):
    spans: tuple[Span, ...] = ()


class ResourceSpans(Struct, rename="camel", gc=False):
    resource: Raw = _EMPTY_OBJECT
    scope_spans: tuple[ScopeSpans, ...] = ()
    #: The name before OTLP 0.15, which Tempo 1 and Grafana's downloads have.
    instrumentation_library_spans: tuple[ScopeSpans, ...] = ()

    @property
    def scopes(self) -> tuple[ScopeSpans, ...]:
        return self.scope_spans or self.instrumentation_library_spans


class Document(Struct, rename="camel", gc=False):
    resource_spans: tuple[ResourceSpans, ...]


# Not strict: protobuf's JSON may write any number as a string.
decode_document = msgspec.json.Decoder(Document, strict=False).decode
_decode_resource = msgspec.json.Decoder(Resource | None, strict=False).decode
_decode_attributes = msgspec.json.Decoder(tuple[Attribute, ...] | None, strict=False).decode
decode_name = msgspec.json.Decoder(str | None).decode
decode_links = msgspec.json.Decoder(tuple[Link, ...] | None).decode

Attributes = dict[str, Value | None]
FAILED = (2, "2", "STATUS_CODE_ERROR")
#: What decoding raises for bad input.
UNDECODABLE = (msgspec.DecodeError, ValueError, RecursionError)


def resource_attributes(raw: bytes) -> Attributes:
    resource = _decode_resource(raw) or Resource()
    return {pair.key: pair.value for pair in resource.attributes}


def event_attributes(event: Event) -> Attributes:
    return {pair.key: pair.value for pair in _decode_attributes(event.attributes) or ()}


def number(value: Value | None) -> float | None:
    if value is None:
        return None
    if value.double_value is not None:
        return value.double_value
    if value.int_value is not None:
        return value.int_value + 0.0
    try:
        return float(value.string_value or "")
    except ValueError:
        return None


def text(value: Value | None) -> str:
    """A value as the Collector spells it in ClickHouse, so that both sources group alike."""
    if value is None:
        return ""
    if value.string_value is not None:
        return value.string_value
    unwrapped = _unwrapped(value)
    return "" if unwrapped is None else msgspec.json.encode(unwrapped).decode()


def first_text(attributes: Attributes, keys: Iterable[str]) -> str:
    return next(filter(None, (text(attributes.get(key)) for key in keys)), "")


def _unwrapped(value: Value) -> object:
    if value.array_value is not None:
        return [_unwrapped(item) for item in value.array_value.values]
    if value.double_value is not None and value.double_value.is_integer():
        return int(value.double_value)
    scalars = (value.string_value, value.int_value, value.double_value, value.bool_value)
    return next((scalar for scalar in scalars if scalar is not None), None)


def as_hex(identifier: str) -> str:
    """Protobuf's own JSON has ids in base64, of either alphabet and perhaps without padding."""
    if len(identifier.rstrip("=")) not in (11, 22):
        return identifier
    try:
        return base64.urlsafe_b64decode(f"{identifier}==").hex()
    except ValueError:
        return identifier
