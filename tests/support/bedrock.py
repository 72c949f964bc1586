"""Bedrock's wire formats, and real clients with made-up credentials on a loopback endpoint."""

import asyncio
import base64
import functools
import json

from tests.support import eventstream
from tests.support.script import Usage, Wire
from tests.support.wires import MessagesWire

CREDENTIALS = {
    "region_name": "us-east-1",
    "aws_access_key_id": "made-up-id",
    "aws_secret_access_key": "made-up-secret",
}
METRICS = "amazon-bedrock-invocationMetrics"
_holders = set()


def _settings(retries=0, timeout=60):
    return {"retries": {"mode": "legacy", "max_attempts": retries}, "read_timeout": timeout}


@functools.cache
def _session():
    import boto3

    return boto3.Session(**CREDENTIALS)


@functools.cache
def _async_session():
    from aiobotocore.session import get_session

    return get_session()


def client(url, service="bedrock-runtime", **options):
    from botocore.config import Config

    return _session().client(service, endpoint_url=url, config=Config(**_settings(**options)))


async def async_client(url, service="bedrock-runtime", **options):
    """It stays open until the event loop ends."""
    from aiobotocore.config import AioConfig

    config = AioConfig(**_settings(**options))
    opening = _async_session().create_client(
        service, endpoint_url=url, config=config, **CREDENTIALS
    )
    opened = asyncio.get_running_loop().create_future()

    async def hold():
        async with opening as entered:
            opened.set_result(entered)
            await asyncio.Event().wait()

    _holders.add(holder := asyncio.create_task(hold()))
    holder.add_done_callback(_holders.discard)
    await asyncio.wait([opened, holder], return_when=asyncio.FIRST_COMPLETED)
    return (opened if opened.done() else holder).result()


def chunk_frame(chunk):
    """One chunk of a model's own, as InvokeModel wraps it."""
    payload = chunk if isinstance(chunk, bytes) else json.dumps(chunk).encode()
    wrapped = {"bytes": base64.b64encode(payload).decode()}
    return eventstream.frame("chunk", json.dumps(wrapped).encode())


def metrics(usage):
    counts = {"inputTokenCount": usage.input - usage.cached, "outputTokenCount": usage.output}
    return {METRICS: {**counts, "cacheReadInputTokenCount": usage.cached}}


class BedrockWire(Wire):
    content_type = eventstream.CONTENT_TYPE

    def failure(self, step):
        payload = json.dumps({"message": step.message}).encode()
        yield eventstream.frame("modelStreamErrorException", payload, "exception")


class ConverseWire(BedrockWire):
    cached_name = "cacheReadInputTokens"

    def event(self, name, **fields):
        return eventstream.frame(name, json.dumps(fields).encode())

    def delta(self, **delta):
        return self.event("contentBlockDelta", contentBlockIndex=0, delta=delta)

    def opening(self, _):
        yield self.event("messageStart", role="assistant")
        yield self.delta(text="")

    def text(self, step):
        yield self.delta(text=step.text)

    def reasoning(self, step):
        yield self.delta(reasoningContent={"text": step.text})
        yield self.delta(reasoningContent={"signature": "signed"})

    def tool(self, step):
        start = {"toolUse": {"toolUseId": "call-1", "name": step.name}}
        yield self.event("contentBlockStart", contentBlockIndex=0, start=start)
        yield self.delta(toolUse={"input": step.arguments})

    def finish(self, step):
        yield self.event("contentBlockStop", contentBlockIndex=0)
        yield self.event("messageStop", stopReason="max_tokens" if step.at_limit else "end_turn")
        if usage := step.usage:
            counts = {
                "inputTokens": usage.input - usage.cached,
                "outputTokens": usage.output,
                "totalTokens": usage.input + usage.output,
                self.cached_name: usage.cached,
            }
            yield self.event("metadata", usage=counts, metrics={"latencyMs": 1})


class NovaWire(ConverseWire):
    cached_name = "cacheReadInputTokenCount"

    def event(self, name, **fields):
        return chunk_frame({name: fields})


class ClaudeWire(BedrockWire, MessagesWire):
    def event(self, name, **fields):
        return chunk_frame({"type": name, **fields})


class LlamaWire(BedrockWire):
    generated = 0

    def generation(self, text, stop_reason=None, **more):
        counts = {"prompt_token_count": None, "generation_token_count": self.generated}
        return chunk_frame({"generation": text, "stop_reason": stop_reason, **counts, **more})

    def opening(self, _):
        yield self.generation("")

    def text(self, step):
        self.generated += 1
        yield self.generation(step.text)

    def finish(self, step):
        usage = step.usage or Usage()
        self.generated = usage.output
        yield self.generation("", "length" if step.at_limit else "stop", **metrics(usage))
