"""Real tools record a conversation under `opentelemetry-instrument`, and we send none of it."""

import os
import re

import pytest

from tests.peers.packages import require_installed
from tests.support.collector import Collector
from tests.support.must_run import does_not_apply
from tests.support.program import INSTRUMENT, run, write_program
from tests.support.script import Finish, Opening, Text, Usage
from tests.support.server import refusal
from tests.support.wires import ChatWire, MessagesWire

pytestmark = pytest.mark.also_in("peer-content")
#: The program's own exporter prints each span, which shows that the tool did record the secrets.
START = """
import contextlib
from opentelemetry import trace
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
ASK = [{"role": "user", "content": "SECRET_PROMPT"}]
"""
END = """
for _ in ("answered", "refused"):
    with contextlib.suppress(Exception), trace.get_tracer("shop").start_as_current_span("request"):
        ask()
"""
OPENAI = """
import openai

def ask():
    tools = [{"type": "function", "function": {"name": "find", "description": "SECRET_TOOL"}}]
    create = openai.OpenAI().chat.completions.create
    list(create(model="m", messages=ASK, tools=tools, stop=["SECRET_STOP"], stream=True))
"""
ANTHROPIC = """
import anthropic

def ask():
    create = anthropic.Anthropic().messages.create
    list(create(model="m", system="SECRET_RULES", messages=ASK, max_tokens=9, stream=True))
"""
LITELLM = """
import litellm, time
from litellm.integrations.opentelemetry import OpenTelemetry
# Unless it is given ours, the callback sets up a provider and an exporter of its own.
litellm.callbacks = [OpenTelemetry(tracer_provider=trace.get_tracer_provider())]

def ask():
    try:
        list(litellm.completion("openai/m", ASK, stream=True))
    finally:
        time.sleep(1)  # Its callback runs in another thread.
"""
PYDANTIC_AI = """
from pydantic_ai import Agent
Agent.instrument_all()

def ask():
    agent = Agent("openai-chat:m", instructions="SECRET_RULES")
    agent.run_stream_sync("SECRET_PROMPT").get_output()
"""
FASTAPI = """
import fastapi, fastapi.testclient, openai
app = fastapi.FastAPI()

@app.get("/ask")
def answer(q: str):
    list(openai.OpenAI().chat.completions.create(model="m", messages=ASK, stream=True))

def ask():
    fastapi.testclient.TestClient(app).get("/ask?q=SECRET_QUERY")
"""
HTTPX = """
import httpx, os

def ask():
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions?q=SECRET_QUERY"
    httpx.post(url, json={}).raise_for_status()
"""
ALL = "PROMPT OUTPUT ERROR"
#: The tox environment that runs it, the tool's module, the program, and what the tool records.
SCENES = {
    "anthropic_sdk": ("", "anthropic._tracing", ANTHROPIC, "PROMPT RULES ERROR"),
    "fastapi": ("", "fastapi.telemetry", FASTAPI, "QUERY ERROR"),
    "openinference": ("openinference", "openinference.instrumentation.openai", OPENAI, ALL),
    "openllmetry": ("openllmetry", "opentelemetry.instrumentation.openai", OPENAI, ALL),
    "otel": ("otel", "opentelemetry.instrumentation.genai.openai", OPENAI, "ERROR"),
    "httpx": ("httpx", "opentelemetry.instrumentation.httpx", HTTPX, "QUERY"),
    "pydantic_ai": ("agents", "pydantic_ai", PYDANTIC_AI, ALL),
    "litellm": ("callback", "litellm", LITELLM, ALL),
}


@pytest.mark.parametrize("name", SCENES)
def test_what_a_tool_records_stays_in_the_process(name, server, tmp_path):
    peer, module, program, recorded = SCENES[name]
    if peer != os.environ.get("FIRSTTOKEN_TEST_PEER", "").removeprefix("peer-"):
        pytest.skip(does_not_apply("another environment has this tool"))
    require_installed(module)
    wire = MessagesWire if program is ANTHROPIC else ChatWire
    server.queue(
        wire.response(Opening(), Text("SECRET_OUTPUT"), Finish(Usage())),
        refusal(400, "cannot answer SECRET_ERROR"),
    )
    environment = {
        "OPENAI_BASE_URL": f"{server.url}/v1",
        "OPENAI_API_KEY": "made-up",
        "ANTHROPIC_BASE_URL": server.url,
        "ANTHROPIC_API_KEY": "made-up",
        "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE": "content",
        "OTEL_LOGS_EXPORTER": "otlp",
    }
    command = [*INSTRUMENT, *write_program(tmp_path, START + program + END)]
    with Collector() as collector:
        done = run(command, tmp_path, environment | collector.environment)

    assert done.returncode == 0, done.stderr
    assert set(re.findall(r"SECRET_([A-Z]+)", done.stdout)) >= set(recorded.split())
    sent = b"".join(body for _, body, _ in collector.requests)
    assert re.findall(rb".{0,80}SECRET_\w+", sent, re.DOTALL) == []
    assert len(collector.spans()) == done.stdout.count('"start_time"')
    assert b"gen_ai.first_token" in sent or program is HTTPX
