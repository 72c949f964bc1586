"""What providers say of a call themselves, through the real SDKs, in seconds."""

import json

import pytest

import firsttoken
from firsttoken.timing import clock
from tests.support.script import answer, sse

pytestmark = pytest.mark.also_in("each-sdk")
SERVER = "firsttoken.server."
TIER = "openai.response.service_tier"


def account_of(span):
    return {
        name.removeprefix(SERVER): value
        for name, value in span.attributes.items()
        if name.startswith(SERVER) or name == TIER
    }


def only(*names):
    return pytest.mark.drivers(only=lambda driver: driver.name in names and not driver.is_async)


@pytest.mark.usefixtures("instrumented")
@pytest.mark.drivers("visible_http")
async def test_every_sdk_reads_the_headers(driver, server, telemetry):
    headers = {"X-Request-ID": "req_1", "openai-processing-ms": "250", "set-cookie": "secret"}
    server.queue(driver.wire.response(*answer(), headers=headers))
    await driver.run(server)

    assert account_of(telemetry.span).items() >= {("request_id", "req_1")}
    if not driver.name.startswith("bedrock"):  # Its last chunk has a time of its own.
        assert account_of(telemetry.span)["processing_time"] == 0.25
    assert "secret" not in telemetry.span.to_json()


def limits(left, limit):
    return {"x-ratelimit-remaining-tokens": left, "x-ratelimit-limit-tokens": limit}


HEADERS = [
    (
        {"x-ratelimit-remaining-requests": "75", "x-ratelimit-limit-requests": "100"},
        {"requests_left": 0.75},
    ),
    (
        {"anthropic-ratelimit-tokens-remaining": "0", "anthropic-ratelimit-tokens-limit": "8000"},
        {"tokens_left": 0},
    ),
    ({"request-id": "req_2"}, {"request_id": "req_2"}),
    (
        {"apim-request-id": "a-1", "x-request-id": "b-2", "x-ms-region": "East US 2"},
        {"request_id": "a-1", "region": "East US 2"},
    ),
    ({"x-amzn-RequestId": "c-3", "x-groq-region": "msp"}, {"request_id": "c-3", "region": "msp"}),
    ({"server-timing": "cfL4;desc=x, gfet4t7; dur=812"}, {"processing_time": 0.812}),
    ({"x-envoy-upstream-service-time": "40"}, {"processing_time": 0.04}),
    (
        {"x-envoy-upstream-service-time": "40", "openai-processing-ms": "30"},
        {"processing_time": 0.03},
    ),
    *(({"openai-processing-ms": bad}, {}) for bad in ("", "-1", "nan", "1e3", "9" * 12, "1, 2")),
    *((limits(*bad), {}) for bad in (("11", "10"), ("-1", "-1"), ("0", "0"), ("5", ""))),
    *(({"x-request-id": bad}, {}) for bad in ("null", "<script>", "x" * 300, "caf\xe9")),
    ({"server-timing": "cache;dur=3"}, {}),
]


@pytest.mark.usefixtures("instrumented")
@only("openai-chat")
async def test_each_header_in_its_unit_and_no_absurd_value(driver, server, telemetry):
    for headers, _ in HEADERS:
        server.queue(driver.wire.response(*answer(), headers=headers))
        await driver.run(server)

    assert [account_of(span) for span in telemetry.streams] == [found for _, found in HEADERS]


TIMES = {"queue_time": 0.5, "prefill_time": 0.25}
CHUNKS = [
    ({"x_groq": {"usage": {"queue_time": 0.5, "prompt_time": 0.25}}}, TIMES),
    ({"usage": {"queue_time": 0.5, "prompt_time": 0.25}}, TIMES),
    ({"time_info": {"queue_time": 0.5, "prompt_time": 0.25}}, TIMES),
    ({"metrics": {"queue_time_ms": 500, "time_to_first_token_ms": 250.0}}, TIMES),
    ({"timings": {"prompt_ms": 250, "cache_n": 9}}, {"prefill_time": 0.25}),
    ({"latency_checkpoint": {"pre_inference_ms": 500, "engine_ttft_ms": 250}}, TIMES),
    ({"usage": {"latency_checkpoint": {"service_ttft_ms": 900}}}, {"processing_time": 0.9}),
    ({"provider": "xAI", "service_tier": "flex"}, {"upstream": "xAI", TIER: "flex"}),
    ({"provider": {"a": 1}, "service_tier": "auto", "metrics": [1]}, {}),
    ({"time_info": {"queue_time": -1, "prompt_time": True}, "timings": {"prompt_ms": 1e99}}, {}),
]


@pytest.mark.usefixtures("instrumented")
@only("openai-chat")
async def test_each_field_of_a_chat_chunk_in_its_unit(driver, server, telemetry):
    for fields, _ in CHUNKS:
        response = driver.wire.response(*answer())
        response.body.insert(-1, sse({"choices": [], **fields}))
        server.queue(response)
        await driver.run(server)

    assert [account_of(span) for span in telemetry.streams] == [found for _, found in CHUNKS]
    assert telemetry.streams[4].attributes["gen_ai.usage.cache_read.input_tokens"] == 9


# Where the fields go in the dialect's own bytes, the fields, and what they come to.
DIALECTS = {
    "openai-responses": (
        '"status": "completed", "output"',
        {"service_tier": "flex"},
        {TIER: "flex"},
    ),
    "anthropic-messages": (
        '"output_tokens": 1}',
        {"service_tier": "priority", "inference_geo": "us"},
        {TIER: "priority", "region": "us"},
    ),
    "ollama-chat": (
        '"done": true',
        {"load_duration": 2 * 10**9, "prompt_eval_duration": 25 * 10**7},
        {"load_time": 2, "prefill_time": 0.25},
    ),
}


@pytest.mark.usefixtures("instrumented")
@only(*DIALECTS)
async def test_the_other_dialects(driver, server, telemetry):
    place, fields, expected = DIALECTS[driver.name]
    response, added = driver.wire.response(*answer()), f"{json.dumps(fields)[1:-1]}, {place}"
    response.body = [piece.replace(place.encode(), added.encode()) for piece in response.body]
    server.queue(response)
    await driver.run(server)

    assert account_of(telemetry.span) == expected


def test_the_longest_wait_is_the_age_of_the_oldest_stream_with_no_token(telemetry, monkeypatch):
    def longest():
        return [point.value for point in telemetry.points("firsttoken.streams.longest_wait")]

    streams = []
    for now in (1.0, 4.0, 6.0):
        monkeypatch.setattr(clock, "now", lambda now=now: now)
        streams.append(firsttoken.start_generation(model="m", **telemetry.providers))
    assert longest() == [5]
    streams[0].record_first_token()
    assert longest() == [2]
    for stream in streams:
        stream.end()

    assert longest() == [0]
    assert not [name for name in telemetry.streams[0].attributes if ".wait." in name]


def test_the_longest_wait_is_zero_though_no_collection_saw_a_stream_open(telemetry):
    firsttoken.start_generation(model="m", **telemetry.providers).end()

    assert [point.value for point in telemetry.points("firsttoken.streams.longest_wait")] == [0]
