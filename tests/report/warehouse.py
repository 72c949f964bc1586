"""An embedded ClickHouse, with the table that the Collector's exporter makes."""

import ast
import json
from urllib.parse import parse_qsl, urlsplit

from tests.support.program import attributes_of
from tests.support.server import Response, ScriptedServer

_MAP = "Map(LowCardinality(String), String)"
# The exporter's columns, partitions and order. Its codecs and skip indexes change no answer.
_COLUMNS = {
    "Timestamp": "DateTime64(9)",
    **dict.fromkeys(("TraceId", "SpanId", "ParentSpanId", "TraceState"), "String"),
    **dict.fromkeys(("SpanName", "SpanKind", "ServiceName"), "LowCardinality(String)"),
    "ResourceAttributes": _MAP,
    **dict.fromkeys(("ScopeName", "ScopeVersion"), "String"),
    "SpanAttributes": _MAP,
    "Duration": "UInt64",
    "StatusCode": "LowCardinality(String)",
    "StatusMessage": "String",
    "Events": f"Nested(Timestamp DateTime64(9), Name LowCardinality(String), Attributes {_MAP})",
    "Links": f"Nested(TraceId String, SpanId String, TraceState String, Attributes {_MAP})",
}


def _as_strings(holder):
    return {
        key: value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        for key, value in attributes_of(holder).items()
    }


def _rows(documents):
    for resource_spans in (each for doc in documents for each in doc["resourceSpans"]):
        resource = _as_strings(resource_spans["resource"])
        for span in (span for scope in resource_spans["scopeSpans"] for span in scope["spans"]):
            start, events = int(span["startTimeUnixNano"]), span.get("events", ())
            links = span.get("links", ())
            yield {
                "Timestamp": start,
                "TraceId": span["traceId"],
                "SpanId": span["spanId"],
                "ParentSpanId": span.get("parentSpanId", ""),
                "SpanName": span["name"],
                "ServiceName": resource["service.name"],
                "ResourceAttributes": resource,
                "SpanAttributes": _as_strings(span),
                "Duration": int(span["endTimeUnixNano"]) - start,
                "StatusCode": ("Unset", "Ok", "Error")[span["status"].get("code", 0)],
                "Events.Timestamp": [int(event["timeUnixNano"]) for event in events],
                "Events.Name": [event["name"] for event in events],
                "Events.Attributes": [_as_strings(event) for event in events],
                "Links.TraceId": [link["traceId"] for link in links],
                "Links.SpanId": [link["spanId"] for link in links],
                "Links.TraceState": [""] * len(links),
                "Links.Attributes": [{}] * len(links),
            }


class Warehouse:
    def __init__(self, folder):
        import clickhouse_connect

        self.url = f"chdb://{folder}"
        self.client = clickhouse_connect.get_client(dsn=self.url)

    def load(self, documents, table="otel_traces"):
        columns = ", ".join(f"{name} {kind}" for name, kind in _COLUMNS.items())
        self.client.command(f"DROP TABLE IF EXISTS {table} SYNC")
        self.client.command(
            f"CREATE TABLE {table} ({columns}) ENGINE = MergeTree PARTITION BY toDate(Timestamp) "
            "ORDER BY (ServiceName, SpanName, toDateTime(Timestamp))"
        )
        if rows := list(_rows(documents)):
            self.client.insert(table, [list(row.values()) for row in rows], list(rows[0]))
        return self.url


class HttpFront(ScriptedServer):
    """Enough of ClickHouse's HTTP interface, before the embedded engine, for the real driver."""

    def __init__(self, warehouse):
        super().__init__()
        self._client = warehouse.client
        #: The text of each query, and the options that came with it.
        self.queries = []

    def answer(self, request):
        options = dict(parse_qsl(urlsplit(request.path).query, keep_blank_values=True))
        query = options.get("query", "") + request.body.decode()
        self.queries.append((query, options))
        bound = {k.removeprefix("param_"): v for k, v in options.items() if k.startswith("param_")}
        # The embedded engine's driver spells each value again, so an array goes back to a list.
        bound |= {k: ast.literal_eval(v) for k, v in bound.items() if f"{{{k}:Array(" in query}
        text, _, form = query.partition("FORMAT ")
        found = self._client.raw_query(text, bound, fmt=form.strip() or "TabSeparated")
        return Response([found], content_type="application/octet-stream")
