"""What is particular to ClickHouse: its failures, and the SQL that back ends run."""

import base64
import contextlib
import json
import os
import socket
import statistics
from pathlib import Path

import pytest

from firsttoken.report.errors import ReportError
from tests.report import spans
from tests.report.spans import document, ours
from tests.report.warehouse import HttpFront
from tests.support import manual
from tests.support.must_run import no_outside_data
from tests.support.server import Response


def refused(done, words):
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert words in done.err
    assert "hunter2" not in done.err


def test_a_server_that_is_not_listening(cli):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        done = cli("report", f"clickhouse://me:hunter2@{address}/otel?password=hunter2")

    refused(done, f"cannot reach ClickHouse at clickhouse://{address}/otel: check that it is")


def test_a_server_that_is_something_else(cli, server):
    server.queue(Response([b"<html>Welcome</html>"], content_type="text/html"))

    refused(cli("report", server.url), "names its HTTP port")


def test_a_refused_password(cli, server, monkeypatch):
    said = b"Code: 516. DB::Exception: me: Authentication failed. (AUTHENTICATION_FAILED)"
    server.queue(Response([said], 403, "text/plain", {"x-clickhouse-exception-code": "516"}))
    monkeypatch.setenv("CLICKHOUSE_PASSWORD", "hunter2")

    refused(cli("report", server.url.replace("http://", "clickhouse://me@")), "refused the user")
    sent = server.requests[0].headers["authorization"]
    assert base64.b64decode(sent.removeprefix("Basic ")) == b"me:hunter2"


@pytest.mark.parametrize("url", ["clickhouse://me:hunter2/x", "clickhouse:///otel"])
def test_a_bad_url(cli, url):
    refused(cli("report", url), "clickhouse://USER@HOST:8123/DATABASE")


def test_tables(cli, warehouse):
    url = warehouse.load([])
    warehouse.client.command("CREATE DATABASE other")
    warehouse.load([document(ours(0.5))], "other.`odd name`")
    warehouse.client.command("CREATE VIEW other.logs AS SELECT now64(9) AS Timestamp")

    assert cli("check", url, "streams>=1", "--table", "other.odd name").code == 0
    refused(cli("report", url), "no streams in")
    refused(cli("report", url, "--table", "other.logs"), "it has no column Duration")
    refused(cli("report", url, "--table", "x`; DROP TABLE otel_traces; --"), "has no table")
    refused(cli("report", f"{url}/missing"), "no such folder")
    assert warehouse.client.command("EXISTS otel_traces") == 1


def test_over_http_queries_are_read_only_and_users_words_are_parameters(cli, warehouse):
    url = warehouse.load([document(ours(0.5, more={"x; DROP TABLE t": "found"}))])
    with HttpFront(warehouse) as front:
        done = cli("report", front.url, "--by", "x; DROP TABLE t", "--json")

    assert done.json == cli("report", url, "--by", "x; DROP TABLE t", "--json").json
    assert done.json["groups"][0]["name"] == "found"
    reads = [(query, options) for query, options in front.queries if "SpanAttributes" in query]
    assert {options["readonly"] for _, options in reads} == {"1"}
    assert not any("DROP" in query or "otel_traces" in query for query, _ in reads)


def test_the_connection_cannot_write(warehouse):
    from firsttoken.report.clickhouse.connection import Connection

    url = warehouse.load([document(ours(0.5))])
    with contextlib.closing(Connection(url)) as connection:
        assert connection.rows("SELECT getSetting('readonly') AS mode", {}) == [{"mode": 1}]
        with pytest.raises(ReportError, match="readonly"):
            connection.rows("INSERT INTO otel_traces SELECT * FROM otel_traces", {})
    assert warehouse.client.command("SELECT count() FROM otel_traces") == 1


def marked(documents, model, marker):
    """Milliseconds by this event or attribute, in the spans of the real calls to this model."""
    for each in documents:
        if model in json.dumps(each):
            for span in each["resourceSpans"][0]["scopeSpans"][0]["spans"]:
                for event in span.get("events", ()):
                    if event["name"] == marker:
                        yield (int(event["timeUnixNano"]) - int(span["startTimeUnixNano"])) / 1e6
                for pair in span["attributes"]:
                    if pair["key"] == marker:
                        yield pair["value"]["doubleValue"] * 1000


MODELS = ("ours-openai", "theirs-openai", "both-openai")
OURS, THEIRS = "gen_ai.first_token", "First Token Stream Event"
#: An adopted span starts before the SDK's call, so our event there is later than our figure.
FIGURE = "firsttoken.time_to_first_token"


def p95_by_model(documents, **markers):
    return {
        f"{model}-openai": pytest.approx(statistics.quantiles(times, n=20, method="inclusive")[18])
        for model, marker in markers.items()
        for times in [marked(documents, f"{model}-openai", marker)]
    }


def manuals_queries():
    return [block.code for block in manual.blocks("sql", pages=[manual.REFERENCE / "commands.md"])]


@pytest.fixture
def ask(warehouse, real_spans):
    """Runs a query on real spans, after the manual's view. Its argument may index the manual."""
    view, *queries = manuals_queries()
    warehouse.load(real_spans)
    warehouse.client.command("DROP VIEW IF EXISTS spans")
    warehouse.client.command(view)

    def rows(query):
        found = warehouse.client.query(queries[query] if isinstance(query, int) else query)
        return {model: p95 for model, p95, *_ in found.result_rows if model in MODELS}

    return rows


def test_the_manuals_query_prefers_our_marker(ask, real_spans):
    assert ask(0) == p95_by_model(real_spans, ours=OURS, theirs=THEIRS, both=FIGURE)


def test_the_manuals_queries_keep_turns_streams_and_cache_hits_apart(warehouse):
    view, of_streams, of_turns = manuals_queries()
    made = [spans.turn(2.0), spans.turn(5.0, outcome="left"), spans.ours(0.5)]
    made.append(spans.ours(0.001, more={"firsttoken.cache_hit": True}))
    warehouse.load([spans.document(*made)])
    warehouse.client.command("DROP VIEW IF EXISTS spans")
    warehouse.client.command(view)

    assert warehouse.client.query(of_streams).result_rows == [("m", 500, 1)]
    assert warehouse.client.query(of_turns).result_rows == [("/chat", 2, 0.5, 2)]


def test_the_reference_query_works_unchanged(ask, real_spans):
    if not (path := os.environ.get("FIRSTTOKEN_TEST_REFERENCE_SQL")):
        pytest.skip(no_outside_data("set FIRSTTOKEN_TEST_REFERENCE_SQL to the reference query"))
    found = ask(Path(path).read_text())

    assert found == p95_by_model(real_spans, ours=OURS, theirs=THEIRS, both=THEIRS)


def test_real_calls_count_once_under_the_best_marker(report, real_spans):
    groups = {group["name"]: group for group in report(real_spans)["groups"]}

    expected = p95_by_model(real_spans, ours=OURS, theirs=THEIRS, both=FIGURE, apart=OURS)
    assert {name: groups[name]["ttft"]["p95"] * 1000 for name in expected} == expected
    markers = {
        name: {marker: count for marker, count in group["markers"].items() if count}
        for name, group in groups.items()
    }
    assert markers == {
        **{
            f"{tools}-{sdk}": {"firsttoken": 3, "no_first_token": 1}
            for tools in ("ours", "both", "apart")
            for sdk in ("openai", "anthropic")
        },
        "theirs-openai": {"openinference": 3, "no_first_token": 1},
        "theirs-anthropic": {"time_to_first_chunk": 3, "no_first_token": 1},
    }
    assert groups["theirs-openai"]["output_tokens"] == 21
