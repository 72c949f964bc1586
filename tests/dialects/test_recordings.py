"""Real providers' streams, replayed through the real SDKs."""

import contextlib

import pytest
from opentelemetry.sdk.trace import SpanLimits

from tests.contract.driver import MESSAGES, PROMPT
from tests.dialects.oracle import events_in, has_output, usage_of
from tests.support.must_run import does_not_apply, need_sdk
from tests.support.recordings import recordings
from tests.support.sdks import anthropic_client, openai_client
from tests.support.server import Response
from tests.support.telemetry import CHUNK, COMPLETE, FIRST_TOKEN, Telemetry, event, events, outcome

pytestmark = pytest.mark.also_in("openai-oldest", "anthropic-oldest")
DIALECTS = ("openai-chat", "openai-completions", "openai-responses", "anthropic-messages")


def resource_and_arguments(dialect, url):
    if dialect == "anthropic-messages":
        need_sdk("anthropic")
        return anthropic_client(url).beta.messages, {"messages": MESSAGES, "max_tokens": 9}
    need_sdk("openai")
    client = openai_client(url)
    if dialect == "openai-chat":
        return client.chat.completions, {"messages": MESSAGES}
    if dialect == "openai-completions":
        return client.completions, {"prompt": PROMPT}
    if not hasattr(client, "responses"):
        pytest.skip(does_not_apply("no Responses API yet"))
    return client.responses, {"input": PROMPT}


@pytest.mark.parametrize("raw", [False, True], ids=["parsed", "relayed"])
@pytest.mark.parametrize("path", recordings(*DIALECTS))
def test_first_token_and_usage(path, raw, server, instrument):
    telemetry = Telemetry(span_limits=SpanLimits(max_events=100_000))
    for name in ("OpenAIInstrumentor", "AnthropicInstrumentor"):
        instrument(name, **telemetry.providers, trace_chunks=True, sample_rate=1)
    body = path.read_bytes()
    server.queue(Response([body]))
    resource, arguments = resource_and_arguments(path.parent.name, server.url)
    with contextlib.suppress(Exception):
        if raw:
            with resource.with_streaming_response.create(
                model="m", stream=True, **arguments
            ) as response:
                response.read()
        else:
            list(resource.create(model="m", stream=True, **arguments))

    span = telemetry.span
    sent = [e for e in events_in(body) if raw or e.get("type") != "ping"]
    first = next((index for index, e in enumerate(sent) if has_output(e)), None)
    chunks = events(span, CHUNK)
    assert outcome(span) == ("error" if any(e.get("error") for e in sent) else "complete")
    assert [bool(c.attributes["tokens"]) for c in chunks[: len(sent)]] == [
        has_output(e) for e in sent[: len(chunks)]
    ]
    first_tokens = [e.timestamp for e in events(span, FIRST_TOKEN)]
    assert first_tokens == ([] if first is None else [chunks[first].timestamp])
    usage = tuple(
        span.attributes.get(f"gen_ai.usage.{side}_tokens") for side in ("input", "output")
    )
    assert usage == usage_of(sent)
    assert event(span, COMPLETE).attributes.get("tokens_estimated", False) == (usage[1] is None)
