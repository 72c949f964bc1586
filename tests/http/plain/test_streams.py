"""A model's stream that is requested with an HTTP library and no SDK: its span and its figures."""

import asyncio
import gzip
import json
import time

import pytest

import firsttoken
from tests.support.cohere_wire import CohereV1Wire, CohereWire
from tests.support.gemini_wire import GeminiWire
from tests.support.must_run import need_sdk
from tests.support.ollama_wire import OllamaChatWire, OllamaGenerateWire
from tests.support.pauses import tolerance
from tests.support.plain_http import (
    ASKS,
    KNOWN,
    UNKNOWN,
    each_library,
    each_way,
    either_path,
    pieces_of,
    read_past,
)
from tests.support.program import FIRSTTOKEN, run, spans_in, write_program
from tests.support.script import MODEL, Failure, Finish, Opening, Text, Usage, answer
from tests.support.server import Pause, Response
from tests.support.telemetry import FIRST_TOKEN, event, outcome, wait_parts
from tests.support.wires import ChatWire, CompletionsWire, MessagesWire, ResponsesWire

pytestmark = [pytest.mark.also_in("plain-http"), pytest.mark.usefixtures("plain")]
one_library = each_library(lambda library: library.name == "urllib3")
TTFT = "firsttoken.time_to_first_token"


def usage(span):
    return [span.attributes.get(f"gen_ai.usage.{side}_tokens") for side in ("input", "output")]


@each_way()
async def test_the_first_token_is_true_however_the_body_is_read(library, way, server, telemetry):
    steps = Opening(), Pause(0.06), Text("w0"), Pause(0.15), Text("w1"), Finish(Usage())
    server.queue(ChatWire.response(*steps))
    await library.run(server.url + KNOWN, way=way)

    found = telemetry.span.attributes
    with tolerance():
        assert 0.05 <= found[TTFT] - found["firsttoken.time_to_headers"] < 0.16
        assert found["firsttoken.longest_gap"] >= 0.1
    assert (outcome(telemetry.span), usage(telemetry.span)) == ("complete", [30, 7])


@either_path
@each_library()
async def test_the_span(library, path, server, telemetry):
    server.queue(ChatWire.response(*answer(), headers={"x-secret": "hunter2"}))
    url = server.url.replace("//", "//me:hunter2@") + path + "?key=hunter2"
    with telemetry.tracer.start_as_current_span("request") as parent:
        await library.run(url)

    span = telemetry.span
    assert (span.name, span.kind.name) == (f"chat {MODEL}", "CLIENT")
    assert span.parent.span_id == parent.get_span_context().span_id
    expected = {
        "gen_ai.provider.name": "openai",
        "gen_ai.request.temperature": 0.5,
        "server.address": "127.0.0.1",
        "server.port": server.server_port,
    }
    assert expected.items() <= dict(span.attributes).items()
    assert "hunter2" not in span.to_json()
    assert [point.value for point in telemetry.points("firsttoken.streams")] == [1]


@each_library()
async def test_a_stream_that_is_recognised_late_is_dated_back(library, server, telemetry):
    server.queue(ChatWire.response(*answer(), before_headers=Pause(0.2)))
    async with library.client() as client:
        with firsttoken.start_turn("job", **telemetry.providers):
            before = time.time_ns()
            response = await library.send(client, server.url + UNKNOWN)
            await asyncio.sleep(0.1)
            with telemetry.tracer.start_as_current_span("reading"):
                await pieces_of(library.pieces(response))
            firsttoken.record_first_word()

    (span,), turn = telemetry.streams, telemetry.spans[-1]
    with tolerance():
        assert -2e6 < span.start_time - before < 100e6
        assert 0.2 <= span.attributes["firsttoken.time_to_headers"] < 0.3 <= span.attributes[TTFT]
        assert 0.1 <= span.attributes["firsttoken.app_time"] < 0.2
    since_start = (event(span, FIRST_TOKEN).timestamp - span.start_time) / 1e9
    assert since_start == pytest.approx(span.attributes[TTFT], abs=1e-3)
    assert span.parent.span_id == turn.context.span_id
    assert turn.attributes["firsttoken.turn.wait.first_token"] == pytest.approx(
        since_start, abs=1e-3
    )


@either_path
@each_library()
async def test_the_parts_of_the_wait(library, path, server, telemetry):
    headers = {"x-request-id": "req-1"}
    server.queue(ChatWire.response(*answer(), before_headers=Pause(0.1), headers=headers))
    await library.run(server.url + path)

    found, parts = telemetry.span.attributes, wait_parts(telemetry.span)
    seen_as_sent = {"sdk", "retries", "pool", "connect"} if path == KNOWN else set()
    assert parts.keys() == {"provider", "program"} | seen_as_sent
    assert sum(parts.values()) == pytest.approx(found[TTFT])
    with tolerance():
        assert 0.09 <= parts["provider"] < 0.2
    assert found["firsttoken.server.request_id"] == "req-1"
    assert found.get("firsttoken.connection.reused") is (False if path == KNOWN else None)


def test_the_connection_to_a_proxy_is_a_part_of_the_wait(server, telemetry):
    server.queue(ChatWire.response(*answer()))
    url = f"http://localhost:{server.server_port}{KNOWN}"
    need_sdk("requests").post(url, json=ASKS, proxies={"http": server.url})

    found = telemetry.span.attributes
    assert (server.requests[0].path, found["server.address"]) == (url, "localhost")
    assert found["firsttoken.wait.connect"] > 0


@pytest.mark.parametrize("package", ["requests", "urllib3"])
def test_a_retry_of_the_librarys_own(package, server, telemetry):
    library, url = need_sdk(package), server.url + KNOWN
    retry = need_sdk("urllib3").Retry(1, allowed_methods=None, status_forcelist=[503])
    server.queue(Response([], 503, before_headers=Pause(0.1)), ChatWire.response(*answer()))
    if package == "requests":
        with library.Session() as session:
            session.mount("http://", library.adapters.HTTPAdapter(max_retries=retry))
            session.post(url, json=ASKS)
    else:
        options = {"body": json.dumps(ASKS), "retries": retry, "preload_content": False}
        library.PoolManager().request("POST", url, **options).read()

    found = telemetry.span.attributes
    assert (outcome(telemetry.span), found["firsttoken.retry_reasons"]) == ("complete", ("503",))
    assert found["firsttoken.wait.retries"] >= 0.1


@either_path
@each_library(lambda library: library.is_async)
async def test_a_blocked_loop_is_no_gap(library, path, server, telemetry):
    start = b"".join(ChatWire.response(Opening(), Text("w0")).body)
    server.queue(ChatWire.response(start, Pause(0.05), Text("w1"), Finish(Usage())))
    async with library.client() as client:
        pieces = library.pieces(await library.send(client, server.url + path))
        await read_past(pieces, b"w0")
        asyncio.get_running_loop().call_soon(time.sleep, 0.25)
        await pieces_of(pieces)

    with tolerance():
        assert telemetry.span.attributes["firsttoken.loop_blocked"] > 0.15
        assert telemetry.span.attributes["firsttoken.longest_gap"] < 0.1


DIALECTS = [
    (ChatWire, KNOWN, "chat", "openai"),
    (CompletionsWire, "/v1/completions", "text_completion", "openai"),
    (ResponsesWire, "/v1/responses", "chat", "openai"),
    (MessagesWire, "/v1/messages", "chat", "anthropic"),
    (GeminiWire, f"/v1/models/{MODEL}:streamGenerateContent", "generate_content", "gcp.gemini"),
    (OllamaChatWire, "/api/chat", "chat", "ollama"),
    (OllamaGenerateWire, "/api/generate", "text_completion", "ollama"),
    (CohereWire, "/v2/chat", "chat", "cohere"),
    (CohereV1Wire, "/v1/chat", "chat", "cohere"),
]


@one_library
@pytest.mark.parametrize(("wire", "path", "operation", "provider"), DIALECTS)
async def test_each_dialect(library, wire, path, operation, provider, server, telemetry):
    server.queue(*[wire.response(*answer())] * 3, wire.response(Opening(), Text("w0"), Failure()))
    for each in (path, UNKNOWN, "/v1/chat", UNKNOWN):
        await library.run(server.url + each)

    *whole, failed = telemetry.spans
    assert [(s.name, outcome(s), usage(s)) for s in whole] == [
        (f"{operation} {MODEL}", "complete", [30, 7])
    ] * 3
    assert [span.attributes["gen_ai.provider.name"] for span in whole] == [provider] * 3
    assert outcome(failed) == "error"


@one_library
async def test_gemini_as_one_json_array(library, server, telemetry):
    events = GeminiWire.response(Text('a "}{ \\'), Text("w1"), Finish(Usage())).body
    array = json.dumps([json.loads(each[5:]) for each in events], indent=2).encode()
    server.queue(
        Response([array[at : at + 1] for at in range(len(array))], 200, "application/json")
    )
    body = {"contents": [], "generationConfig": {"maxOutputTokens": 9}}
    await library.run(f"{server.url}/v1/models/gem:streamGenerateContent", body)

    span = telemetry.span
    assert (span.name, outcome(span), usage(span)) == ("generate_content gem", "complete", [30, 7])
    assert span.attributes["gen_ai.request.max_tokens"] == 9


WHOLE = b"".join(ChatWire.response(*answer()).body)
LAYOUTS = {
    "no blank lines": WHOLE.replace(b"\n\n", b"\n"),
    "no last line break": WHOLE.removesuffix(b"\n\ndata: [DONE]\n\n"),
    "data on several lines": WHOLE.replace(b"}", b"}\ndata: "),
}


@either_path
@one_library
@pytest.mark.parametrize("layout", LAYOUTS)
async def test_however_the_events_are_laid_out(library, layout, path, server, telemetry):
    server.queue(Response([LAYOUTS[layout]]))
    await library.run(server.url + path, way="lines")

    assert (outcome(telemetry.span), usage(telemetry.span)) == ("complete", [30, 7])
    assert TTFT in telemetry.span.attributes


@each_library()
@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br"])
async def test_a_compressed_body(library, encoding, server, telemetry):
    plain = b"".join(ChatWire.response(*answer()).body)
    body = need_sdk({"gzip": "gzip", "deflate": "zlib", "br": "brotli"}[encoding]).compress(plain)
    server.queue(Response([body[:9], body[9:]], headers={"content-encoding": encoding}))

    assert b"".join(await library.run(server.url + UNKNOWN)) == plain
    assert (outcome(telemetry.span), usage(telemetry.span)) == ("complete", [30, 7])


@each_library()
async def test_an_encoding_that_is_no_compression(library, server, telemetry):
    server.queue(Response([WHOLE], headers={"content-encoding": "none"}))
    await library.run(server.url + KNOWN)

    assert (outcome(telemetry.span), usage(telemetry.span)) == ("complete", [30, 7])


@each_library(lambda library: library.name != "aiohttp")
async def test_a_body_that_cannot_be_decoded_is_not_called_truncated(library, server, telemetry):
    server.queue(Response([b"\x1f\x9d\x90 packed"], headers={"content-encoding": "compress"}))
    await library.run(server.url + KNOWN)

    assert (telemetry.spans, telemetry.open_streams()) == ([], {})


@each_library(lambda library: library.name in ("httpx", "httpx2", "requests", "aiohttp"))
async def test_a_request_body_that_is_not_in_memory_is_left_unread(
    library, server, telemetry, tmp_path
):
    (path := tmp_path / "request.json").write_text(json.dumps(ASKS))
    server.queue(ChatWire.response(*answer()))
    with path.open("rb") as file:
        await library.run(server.url + KNOWN, file)

    assert json.loads(server.requests[0].body) == ASKS
    assert (telemetry.span.name, outcome(telemetry.span)) == ("chat", "complete")


async def test_aiohttp_with_a_base_url_and_no_decompression(server, telemetry):
    body = gzip.compress(b"".join(ChatWire.response(*answer()).body))
    server.queue(Response([body], headers={"content-encoding": "gzip"}))
    async with need_sdk("aiohttp").ClientSession(server.url, auto_decompress=False) as client:
        assert await (await client.post(KNOWN, json=ASKS)).read() == body

    assert (outcome(telemetry.span), usage(telemetry.span)) == ("complete", [30, 7])
    assert telemetry.span.attributes["server.port"] == server.server_port


async def test_a_compressed_body_that_a_hook_of_aiohttps_has_read(server, telemetry):
    async def log_the_answer(response):
        await response.read()

    server.queue(Response([gzip.compress(WHOLE)], headers={"content-encoding": "gzip"}))
    options = {"auto_decompress": False, "raise_for_status": log_the_answer}
    async with need_sdk("aiohttp").ClientSession(**options) as client:
        await client.post(server.url + KNOWN, json=ASKS)

    assert (outcome(telemetry.span), usage(telemetry.span)) == ("complete", [30, 7])
    assert TTFT not in telemetry.span.attributes


@either_path
@pytest.mark.filterwarnings("ignore:unread_data")
async def test_bytes_that_are_put_back_count_once(path, server, telemetry):
    server.queue(ChatWire.response(*answer()))
    async with need_sdk("aiohttp").ClientSession() as client:
        reader = (await client.post(server.url + path, json=ASKS)).content
        while piece := await reader.read(50):
            reader.unread_data(piece[30:])

    assert (outcome(telemetry.span), usage(telemetry.span)) == ("complete", [30, 7])


async def test_a_payload_of_aiohttps_asks_for_a_stream_and_a_form_does_not(server, telemetry):
    aiohttp = need_sdk("aiohttp")
    server.queue(Response([], 429))
    async with aiohttp.ClientSession() as client:
        for data in (aiohttp.JsonPayload(ASKS), {"model": "of a form", "stream": True}):
            await (await client.post(server.url + KNOWN, data=data)).read()

    assert (telemetry.span.name, outcome(telemetry.span)) == (f"chat {MODEL}", "error")


@each_library()
async def test_a_redirect_makes_one_span(library, server, telemetry):
    moved = Response([], 307, headers={"location": f"/moved{KNOWN}"})
    server.queue(moved, ChatWire.response(*answer()))
    await library.run(server.url + KNOWN)

    assert (len(server.requests), outcome(telemetry.span)) == (2, "complete")


@one_library
async def test_a_resumed_response_has_no_first_token(library, server, telemetry):
    server.queue(ResponsesWire.response(*answer()))
    await library.run(f"{server.url}/v1/responses/r1?stream=true", None, method="GET")

    assert outcome(telemetry.span) == "complete"
    assert TTFT not in telemetry.span.attributes


@either_path
def test_a_body_that_the_library_preloads_has_usage_and_no_times(path, server, telemetry):
    server.queue(ChatWire.response(*answer()))
    need_sdk("urllib3").PoolManager().request("POST", server.url + path, body=json.dumps(ASKS))

    assert (outcome(telemetry.span), usage(telemetry.span)) == ("complete", [30, 7])
    assert TTFT not in telemetry.span.attributes


@pytest.mark.parametrize("package", ["httpx", "httpx2", "requests"])
def test_a_post_that_reads_the_whole_stream_itself(package, server, telemetry):
    server.queue(ChatWire.response(*answer()))
    response = need_sdk(package).post(server.url + KNOWN, json=ASKS)

    assert response.elapsed.total_seconds() > 0
    assert outcome(telemetry.span) == "complete"
    assert TTFT in telemetry.span.attributes


def with_hugging_face(url):
    client = need_sdk("huggingface_hub").InferenceClient(base_url=url, api_key="made-up")
    return client.chat_completion(ASKS["messages"], model=MODEL, stream=True)


def with_together(url):
    client = need_sdk("together").Together(base_url=url, api_key="made-up")
    return client.chat.completions.create(**ASKS)


def with_httpx_sse(url):
    connect = need_sdk("httpx_sse").connect_sse
    with need_sdk("httpx").Client() as client, connect(client, "POST", url, json=ASKS) as source:
        yield from source.iter_sse()


@pytest.mark.parametrize("stream", [with_hugging_face, with_together, with_httpx_sse])
def test_a_client_on_top(stream, server, telemetry):
    server.queue(ChatWire.response(*answer()))

    assert len(list(stream(f"{server.url}/v1"))) >= 6
    span = telemetry.span
    assert (span.name, outcome(span), usage(span)) == (f"chat {MODEL}", "complete", [30, 7])


async def test_hugging_faces_async_client_need_not_be_closed(server, telemetry):
    server.queue(ChatWire.response(*answer()))
    client = need_sdk("huggingface_hub").AsyncInferenceClient(f"{server.url}/v1", api_key="made-up")
    async with client:
        await pieces_of(client.chat_completion(ASKS["messages"], stream=True))

        assert outcome(telemetry.span) == "complete"


PROGRAM = """
import sys, urllib3

assert "firsttoken.calls.call" not in sys.modules
body = '{"model": "m", "stream": true}'
list(urllib3.PoolManager().request("POST", sys.argv[1], body=body, preload_content=False))
"""


def test_an_unchanged_program(server, tmp_path):
    need_sdk("urllib3")
    server.queue(ChatWire.response(*answer()))
    program = write_program(tmp_path, PROGRAM)
    done = run([*FIRSTTOKEN, "run", "--out", "t.jsonl", *program, server.url + KNOWN], tmp_path)

    assert done.returncode == 0, done.stderr
    (span,) = [each for each in spans_in(tmp_path / "t.jsonl") if each["scope"] == "firsttoken"]
    assert span["events"]["gen_ai.stream_complete"]["total_tokens"] == 7
