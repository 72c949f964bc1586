"""`firsttoken capture`, with real exporters and with requests that are wrong in one way each."""

import contextlib
import gzip
import http.client
import json
import re
import signal
import socket
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.rpc.status_pb2 import Status
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from firsttoken.cli.main import main
from firsttoken.cli.reading import has_extra
from firsttoken.cli.receiver import spans
from firsttoken.cli.receiver.bodies import MOST_BYTES, Refusal
from firsttoken.cli.receiver.server import Receiver
from tests.support.program import FIRSTTOKEN, INSTRUMENT, run, spans_in, write_program

JSON = {"content-type": "application/json"}
PROTOBUF = {"content-type": "application/x-protobuf"}
GZIP = {**PROTOBUF, "content-encoding": "gzip"}
DEFLATE = {**PROTOBUF, "content-encoding": "deflate"}
SPAN = {
    "traceId": "ab" * 16,
    "spanId": "01" * 8,
    "parentSpanId": "02" * 8,
    "name": "é\n",
    "kind": 3,
    "startTimeUnixNano": "1700000000000000001",
    "attributes": [{"key": "traceId", "value": {"bytesValue": "AAE="}}],
    "links": [{"traceId": "cd" * 16, "spanId": "03" * 8}],
    "status": {"code": 2},
}
SERVICE = """
import firsttoken
from opentelemetry import trace
with trace.get_tracer("app").start_as_current_span("request"):
    for _ in range(3):
        with firsttoken.start_generation(model="m", attributes={"list": [1.5]}) as generation:
            generation.record_chunk("a")
"""


def as_json(*listed):
    scope = {"scope": {"name": "app"}, "spans": list(listed)}
    return json.dumps({"resourceSpans": [{"resource": {}, "scopeSpans": [scope]}]}).encode()


def as_protobuf(count=1, trace_id=b"\xab" * 16, name="one"):
    request = ExportTraceServiceRequest()
    scope = request.resource_spans.add().scope_spans.add(scope={"name": "app"})
    for number in range(count):
        scope.spans.add(trace_id=trace_id, span_id=(number + 1).to_bytes(8, "big"), name=name)
    return request.SerializeToString()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "t.jsonl"


@pytest.fixture
def told():
    return []


@pytest.fixture
def receiver(out, told):
    with Receiver("127.0.0.1", 0, str(out), told.append) as running:
        threading.Thread(target=running.serve_forever, args=(0.005,), daemon=True).start()
        yield running
        running.shutdown()


def post(address, body, headers=PROTOBUF, path="/v1/traces", method="POST"):
    with contextlib.closing(http.client.HTTPConnection(*address, timeout=60)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        assert response.getheader("content-type") in (*JSON.values(), *PROTOBUF.values())
        return response.status, response.read()


@contextlib.contextmanager
def capturing(folder, *options):
    command = [*FIRSTTOKEN, "capture", "--port", "0", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        try:
            port = re.search(r"on http://127\.0\.0\.1:(\d+) ", process.stderr.readline())[1]
            yield process, ("127.0.0.1", int(port))
        finally:
            process.kill()


def test_a_services_spans_are_written_as_run_writes_them_and_it_logs_nothing(tmp_path):
    with capturing(tmp_path) as (process, address):
        environment = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": "http://{}:{}".format(*address),
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        }
        command = [
            *FIRSTTOKEN,
            "run",
            "--out",
            "own.jsonl",
            *INSTRUMENT,
            *write_program(tmp_path, SERVICE),
        ]
        service = run(command, tmp_path, environment)
        process.send_signal(signal.SIGINT)
        shown, errors = process.communicate(timeout=60)

    assert service.stderr.startswith("\nmodel ")
    assert (process.returncode, errors) == (0, "Took 4 span(s), and refused 0 request(s).\n")
    assert "3 streams added to firsttoken-traces.jsonl" in shown
    assert ("first token" in shown.partition("streams added")[2]) == has_extra()

    def comparable(name):
        found = spans_in(tmp_path / name)
        return {span["spanId"]: {**span, "flags": None} for span in found}

    assert comparable("firsttoken-traces.jsonl") == comparable("own.jsonl")


def test_sigterm_ends_it_while_a_sender_stalls_and_causes_are_shown_once(tmp_path, out):
    out.write_bytes(as_json(SPAN) + b"\n")
    with (
        capturing(tmp_path, "--out", "t.jsonl") as (process, address),
        socket.create_connection(address) as stalled,
    ):
        stalled.sendall(b"POST /v1/traces HTTP/1.1\r\nContent-Length: 9\r\n\r\n")
        statuses = [post(address, body)[0] for body in (b"\xff", as_protobuf(), b"\xff")]
        process.terminate()
        _, errors = process.communicate(timeout=60)

    assert (statuses, process.returncode) == ([400, 200, 400], 0)
    assert errors.splitlines() == [
        "Refused a request: the body is not an OTLP request of spans in protobuf.",
        "Took 1 span(s), and refused 2 request(s).",
    ]
    assert [span["name"] for span in spans_in(out)] == ["é\n", "one"]


def test_it_ends_when_the_time_is_up(out, capsys):
    assert main(["capture", "--port", "0", "--out", str(out), "--duration", "0.001m"]) == 0
    assert "Took 0 span(s)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--duration", "soon"], "not a time such as"),
        (["--duration", "0"], "not a time such as"),
        (["--port", "70000"], "not from 0 to 65535"),
        (["--host", ""], "--host is empty"),
        (["--port", "{taken}"], "cannot listen on 127.0.0.1 port"),
        (["--out", "."], "not a regular file"),
    ],
)
def test_bad_options_are_one_sentence(options, words, out, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = [option.format(taken=taken.getsockname()[1]) for option in options]
        assert main(["capture", "--port", "0", "--out", str(out), *options]) == 2

    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not out.exists()


def test_json_is_written_as_it_came_in_any_spelling(receiver, out):
    other = {**SPAN, "trace_id": "AB" * 16, "kind": "SPAN_KIND_CLIENT", "newField": 1}
    other["startTimeUnixNano"] = int(SPAN["startTimeUnixNano"])
    del other["traceId"]
    headers = {"content-type": "application/json; charset=utf-8"}

    assert post(receiver.server_address, as_json(SPAN, other), headers) == (200, b"{}")
    assert json.loads(out.read_text()) == json.loads(as_json(SPAN, SPAN))


@pytest.mark.parametrize(
    ("encode", "headers"),
    [
        (gzip.compress, GZIP),
        (lambda body: gzip.compress(body[:9]) + gzip.compress(body[9:]), GZIP),
        (zlib.compress, DEFLATE),
        (lambda body: iter([body[:9], body[9:]]), PROTOBUF),
    ],
    ids=["gzip", "two gzip members", "deflate", "chunked"],
)
def test_each_encoding(receiver, out, encode, headers):
    assert post(receiver.server_address, encode(as_protobuf(250)), headers) == (200, b"")
    assert [int(span["spanId"], 16) for span in spans_in(out)] == list(range(1, 251))


def test_metrics_and_logs_are_dropped_on_a_connection_that_stays_open(receiver, out, told):
    with contextlib.closing(http.client.HTTPConnection(*receiver.server_address)) as connection:
        for path in ("/v1/metrics", "/v1/logs", "/v1/traces"):
            connection.request("POST", path, as_protobuf(name=path), PROTOBUF)
            response = connection.getresponse()
            assert (response.status, response.read(), response.will_close) == (200, b"", False)

    assert ([span["name"] for span in spans_in(out)], told) == (["/v1/traces"], [])


def too_long():
    return bytes(MOST_BYTES + 1)


REFUSED = {
    "cut short": (400, "in protobuf", lambda: as_protobuf()[:-1], PROTOBUF),
    "a short id": (400, "16 bytes", lambda: as_protobuf() + as_protobuf(1, b"a"), PROTOBUF),
    "no JSON": (400, "in JSON", lambda: b"{", JSON),
    "a list": (400, "not an object", lambda: b"[]", JSON),
    "deep": (400, "in JSON", lambda: b"[" * 100_000, JSON),
    "base64 ids": (400, "not in hex", lambda: as_json({**SPAN, "spanId": "AQEBAQEBAQE="}), JSON),
    "a wrong type": (400, "in JSON", lambda: as_json(SPAN, {**SPAN, "name": 1}), JSON),
    "no gzip": (400, "valid gzip", as_protobuf, GZIP),
    "cut gzip": (400, "valid gzip", lambda: gzip.compress(as_protobuf())[:-4], GZIP),
    "cut deflate": (400, "valid deflate", lambda: zlib.compress(as_protobuf())[:-4], DEFLATE),
    "no length": (411, "Content-Length", bytes, {**PROTOBUF, "content-length": "-1"}),
    "a bad chunk": (400, "chunk", lambda: b"x\r\n", {**PROTOBUF, "transfer-encoding": "chunked"}),
    "long": (413, "20 MiB", too_long, PROTOBUF),
    "said to be long": (413, "20 MiB", bytes, {**PROTOBUF, "content-length": str(10**15)}),
    "long in chunks": (413, "20 MiB", lambda: iter([b"a", bytes(MOST_BYTES)]), PROTOBUF),
    "long as gzip": (413, "expands", lambda: gzip.compress(too_long(), 1), GZIP),
    "long as deflate": (413, "expands", lambda: zlib.compress(too_long(), 1), DEFLATE),
    "long as JSON": (413, "64 MiB", lambda: as_protobuf(name="\0" * (11 << 20)), PROTOBUF),
    "text": (415, "content type", as_protobuf, {"content-type": "text/plain"}),
    "zstd": (415, "gzip", as_protobuf, {**PROTOBUF, "content-encoding": "zstd"}),
    "another path": (404, "/v1/traces", as_protobuf, PROTOBUF, "/"),
    "GET": (405, "POST", bytes, PROTOBUF, "/v1/traces", "GET"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_request_is_refused_with_its_cause_and_loses_nothing(receiver, out, told, case):
    expected, words, body, headers, *rest = REFUSED[case]
    post(receiver.server_address, as_protobuf(name="before"))
    status, answer = post(receiver.server_address, body(), headers, *rest)
    post(receiver.server_address, as_protobuf(name="after"))

    message = (
        json.loads(answer)["message"] if headers is JSON else Status.FromString(answer).message
    )
    assert status == expected
    assert words in message
    assert words in told[0]
    assert [span["name"] for span in spans_in(out)] == ["before", "after"]


def test_grpc_is_named(receiver, told):
    with socket.create_connection(receiver.server_address) as connection:
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 400")

    assert "gRPC" in told[0]


def test_a_file_that_cannot_be_written_asks_the_sender_to_try_again(receiver, out):
    out.mkdir()

    assert post(receiver.server_address, as_protobuf())[0] == 503
    assert receiver.spans == 0


def test_many_senders_at_once(receiver, out):
    bodies = [as_protobuf(20, name=str(number)) for number in range(24)]
    with ThreadPoolExecutor(8) as pool:
        answers = set(pool.map(lambda body: post(receiver.server_address, body), bodies))

    assert answers == {(200, b"")}
    assert len({(span["name"], span["spanId"]) for span in spans_in(out)}) == receiver.spans == 480


FIELDS = st.sampled_from([*SPAN, "events", "key", "value", "intValue", "doubleValue", "code"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "a", "\ud83d"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=300)
@given(FIELDS, VALUES)
def test_any_value_in_any_field_is_refused_or_written_as_strict_json(field, value):
    try:
        request = spans.from_json(as_json({**SPAN, field: value}))
        assert spans.count(request) == 1
    except Refusal as refusal:
        assert refusal.status == 400
    else:
        line = spans.as_lines(request)
        json.loads(line, parse_constant=pytest.fail)
        assert spans.as_lines(spans.from_json(line)) == line
