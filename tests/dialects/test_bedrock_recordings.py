"""Real Bedrock streams, replayed through boto3 and aiobotocore.

What to expect is found in the JSON text by patterns, which share nothing with the readers.
"""

import base64
import json
import re

import pytest
from opentelemetry.sdk.trace import SpanLimits

from tests.contract.drivers.bedrock import DRIVERS
from tests.support import eventstream
from tests.support.must_run import need_sdk
from tests.support.recordings import recordings
from tests.support.server import Response
from tests.support.telemetry import CHUNK, COMPLETE, FIRST_TOKEN, Telemetry, event, events, outcome

pytestmark = pytest.mark.also_in("bedrock-oldest")
_OUTPUT = re.compile(
    r'"(text|outputText|generation|completion|content|thinking|partial_json|input|redactedContent)"'
    r': "[^"]|"toolUse": \{[^}]*"name"|"type": "tool_use"'
)


def messages_in(body):
    for name, payload in eventstream.unframe(body):
        message = json.loads(payload)
        if name == "chunk":
            message = json.loads(base64.b64decode(message["bytes"]))
        # A guardrail's trace, and Cohere's last event, quote the text again.
        for repeated in ("trace", "amazon-bedrock-trace", "response"):
            message.pop(repeated, None)
            message.get("metadata", {}).pop(repeated, None)
        yield json.dumps(message)


def last_number(text, *names):
    """The last value of the first of these names that has one."""
    for name in names:
        if found := re.findall(rf'"{name}": (\d+)', text):
            return int(found[-1])
    return None


def usage_in(text):
    prompt = last_number(
        text, "input_tokens", "inputTokens", "inputTokenCount", "inputTextTokenCount"
    )
    for side, claudes in (("Read", "read"), ("Write", "creation")):
        names = f"cache_{claudes}_input_tokens", f"cache{side}InputToken(?:s|Count)"
        if cached := last_number(text, *names):
            prompt += cached
    return prompt, last_number(text, "output_tokens", "outputTokens", "outputTokenCount")


@pytest.mark.parametrize("sdk", ["boto3", "aiobotocore"])
@pytest.mark.parametrize("path", recordings("bedrock-converse", "bedrock-invoke"))
async def test_first_token_and_usage(path, sdk, server, instrument):
    need_sdk(sdk)
    name = "bedrock-converse" if path.parent.name == "bedrock-converse" else "bedrock-claude"
    (driver,) = [driver for driver in DRIVERS if (driver.name, driver.sdk) == (name, sdk)]
    telemetry = Telemetry(span_limits=SpanLimits(max_events=100_000))
    instrument("BedrockInstrumentor", **telemetry.providers, trace_chunks=True, sample_rate=1)
    server.queue(Response([path.read_bytes()], content_type=eventstream.CONTENT_TYPE))
    await driver.run(server)

    span, sent = telemetry.span, list(messages_in(path.read_bytes()))
    holds_output = [bool(_OUTPUT.search(message)) for message in sent]
    chunks = events(span, CHUNK)
    assert outcome(span) == "complete"
    assert [bool(chunk.attributes["tokens"]) for chunk in chunks] == holds_output
    assert event(span, FIRST_TOKEN).timestamp == chunks[holds_output.index(True)].timestamp
    usage = tuple(
        span.attributes.get(f"gen_ai.usage.{side}_tokens") for side in ("input", "output")
    )
    assert usage == usage_in("".join(sent))
    assert event(span, COMPLETE).attributes.get("tokens_estimated", False) == (usage[1] is None)
    reasons = re.findall(r'"(?:stopReason|stop_reason|completionReason)": "(\w+)"', "".join(sent))
    assert list(span.attributes.get("gen_ai.response.finish_reasons", ())) == reasons
