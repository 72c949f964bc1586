"""Real providers' streams give the same through each HTTP library as through their SDK."""

import contextlib
import gzip
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import SpanLimits

from firsttoken.http.events import ObjectSplitter
from tests.contract.drivers import all_drivers
from tests.dialects.test_more_recordings import hosts
from tests.support.must_run import does_not_apply, need_sdk, why_not
from tests.support.plain_http import IN_FULL, KNOWN, LIBRARIES, UNKNOWN
from tests.support.recordings import recordings
from tests.support.server import Response
from tests.support.telemetry import CHUNK, FIRST_TOKEN, Telemetry, events, outcome

DRIVER_AND_PATH = {
    "openai-chat": ("openai-chat", KNOWN),
    "openai-completions": ("openai-completions", "/v1/completions"),
    "openai-responses": ("openai-responses", "/v1/responses"),
    "anthropic-messages": ("anthropic-messages", "/v1/messages"),
    "gemini": ("google-gemini", "/v1/models/m:streamGenerateContent"),
    "cohere-v2": ("cohere-v2", "/v2/chat"),
    "ollama-generate": ("ollama-generate", "/api/generate"),
}


def figures(telemetry):
    span = telemetry.span
    telemetry.exporter.clear()
    with_output = [chunk for chunk in events(span, CHUNK) if chunk.attributes["tokens"]]
    first = events(span, FIRST_TOKEN)
    assert [each.timestamp for each in first] == [each.timestamp for each in with_output[:1]]
    return {
        "outcome": outcome(span),
        "first": [dict(each.attributes).get("kind") for each in first],
        "chunks with output": len(with_output),
        "size of the first": [each.attributes["chunk_size"] for each in with_output[:1]],
        **{k: v for k, v in span.attributes.items() if k.startswith("gen_ai.usage.")},
    }


def cut(body, chance):
    places = sorted(chance.randrange(len(body)) for _ in range(20))
    return [body[start:end] for start, end in zip([0, *places], [*places, None], strict=True)]


@pytest.mark.parametrize("path", recordings(*DRIVER_AND_PATH))
async def test_the_same_first_token_usage_and_outcome(path, server, instrument, switch_on):
    name, known = DRIVER_AND_PATH[path.parent.name]
    name = "groq" if hosts()[path.name] == "groq.com" and name == "openai-chat" else name
    drivers = [each for each in all_drivers() if each.name == name and not each.is_async]
    if not drivers and name == "openai-responses":
        pytest.skip(does_not_apply("no Responses API yet"))
    (sdk,) = drivers
    need_sdk(sdk.sdk)
    telemetry = Telemetry(span_limits=SpanLimits(max_events=100_000))
    options = {**telemetry.providers, "trace_chunks": True, "sample_rate": 1}
    instrument(sdk.instrumentor, **options)
    switch_on(**options)
    body, kind, chance = path.read_bytes(), sdk.wire.content_type, random.Random(path.name)
    server.queue(Response([body], content_type=kind))
    with contextlib.suppress(Exception):
        await sdk.run(server)
    expected = figures(telemetry)

    # Over all the recordings, each library meets each form many times.
    forms = [(known, False), (UNKNOWN, False), (known, True), (UNKNOWN, True)]
    installed = [each for each in LIBRARIES if not why_not(each.package)]
    for library in installed if IN_FULL else [chance.choice(installed)]:
        where, is_compressed = chance.choice(forms)
        headers = {"content-encoding": "gzip"} if is_compressed else {}
        pieces = cut(gzip.compress(body, 1) if is_compressed else body, chance)
        server.queue(Response(pieces, content_type=kind, headers=headers))
        await library.run(server.url + where)

        assert figures(telemetry) == expected, (library.name, where, is_compressed)


words = st.text('a"\\{}[]\n', max_size=6)
objects = st.dictionaries(words, words | st.dictionaries(words, words, max_size=2), max_size=3)


@given(st.lists(objects, max_size=4), st.integers(1, 9))
def test_json_objects_are_found_wherever_the_bytes_are_cut(sent, size):
    body, splitter = json.dumps(sent, indent=1).encode(), ObjectSplitter()
    pieces = [body[at : at + size] for at in range(0, len(body), size)]

    assert [json.loads(each) for piece in pieces for each in splitter.events_in(piece)] == sent
