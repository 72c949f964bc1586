"""Prints the spans of real calls. Each model's name says which tools traced it."""

import contextlib
import sys

import anthropic
import openai
from openinference.instrumentation.anthropic import AnthropicInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry import trace

import firsttoken
from firsttoken.distro.otlp_json import encode_line
from tests.support import sdks
from tests.support.script import Finish, Opening, Usage, words
from tests.support.server import Pause, ScriptedServer, refusal
from tests.support.telemetry import Telemetry
from tests.support.wires import ChatWire, MessagesWire


def call(tools):
    """Through each SDK: three streams that open with an empty chunk, and one refusal."""
    request = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 9, "stream": True}
    with ScriptedServer() as server:
        for sdk, wire, create in (
            ("openai", ChatWire, sdks.openai_client(server.url).chat.completions.create),
            ("anthropic", MessagesWire, sdks.anthropic_client(server.url).messages.create),
        ):
            answer = (Opening(), Pause(0.05), *words(), Finish(Usage()))
            server.queue(*(wire.response(*answer) for _ in range(3)), refusal(400))
            for _ in range(4):
                with contextlib.suppress(openai.BadRequestError, anthropic.BadRequestError):
                    list(create(model=f"{tools}-{sdk}", **request))


def main():
    telemetry = Telemetry()
    trace.set_tracer_provider(telemetry.tracer_provider)
    ours = [firsttoken.OpenAIInstrumentor(), firsttoken.AnthropicInstrumentor()]
    theirs = [OpenAIInstrumentor(), AnthropicInstrumentor()]
    for tools, instrumentors, options in (
        ("ours", ours, {}),
        ("theirs", theirs, {}),
        ("both", theirs + ours, {}),
        ("apart", theirs + ours, {"adopt_spans": False}),
    ):
        for instrumentor in instrumentors:
            instrumentor.instrument(**(options if instrumentor in ours else {}))
        call(tools)
        for instrumentor in reversed(instrumentors):
            instrumentor.uninstrument()
    sys.stdout.buffer.writelines(map(encode_line, telemetry.spans))


if __name__ == "__main__":
    main()
