"""Beside the tools that wrap OpenAI's client. Each sends only to a server of the test's."""

import json
import textwrap

import pytest

from tests.peers.packages import require_installed
from tests.support.program import ROOT, run, write_program
from tests.support.script import Finish, Opening, Tool, Usage, answer
from tests.support.server import Response, ScriptedServer
from tests.support.wires import ChatWire

pytestmark = pytest.mark.only_in("peer-wrappers")
PROGRAM = """
import asyncio, json, sys
from opentelemetry import trace
import firsttoken
from tests.support.telemetry import Telemetry

URL, BACK_END, WITH_US = sys.argv[1:]
ASK = dict(model="test-model", messages=[dict(role="user", content="Hi")], stream=True)
OPTIONS = dict(base_url=URL, api_key="made-up-key")
telemetry = Telemetry()
trace.set_tracer_provider(telemetry.tracer_provider)
if WITH_US == "yes":
    firsttoken.OpenAIInstrumentor().instrument()
wrap = lambda client: client
seen_by_tool = lambda: None
{set_up}

async def read_async():
    stream = await wrap(openai.AsyncOpenAI(**OPTIONS)).chat.completions.create(**ASK)
    return [type(stream).__name__, *[repr(chunk) async for chunk in stream]]

stream = wrap(openai.OpenAI(**OPTIONS)).chat.completions.create(**ASK)
seen = [[type(stream).__name__, *map(repr, stream)], asyncio.run(read_async())]
spans = [dict(span.attributes, scope=span.instrumentation_scope.name) for span in telemetry.spans]
print(json.dumps(dict(seen=seen, tool=seen_by_tool(), spans=spans)))
"""

SET_UPS = {
    "langfuse": """
        from langfuse import Langfuse
        from langfuse.openai import openai
        Langfuse(public_key="pk-made-up", secret_key="sk-made-up", base_url=BACK_END)
    """,
    "ddtrace": """
        import ddtrace, openai
        from ddtrace.trace import TraceFilter, tracer
        ddtrace.patch(openai=True)
        names = []

        class Keep(TraceFilter):
            def process_trace(self, spans):
                names.extend(span.name for span in spans)

        tracer.configure(trace_processors=[Keep()])
        seen_by_tool = lambda: names
    """,
    "mlflow": """
        import mlflow, openai
        names = []
        mlflow.set_tracking_uri(BACK_END)
        mlflow.tracing.set_destination(mlflow.entities.MlflowExperimentLocation("1"))
        mlflow.tracing.configure(span_processors=[lambda span: names.append(span.span_type)])
        mlflow.openai.autolog()
        seen_by_tool = lambda: names
    """,
    "langsmith": """
        import langsmith, openai
        from langsmith.wrappers import wrap_openai
        names = []

        class Keep(langsmith.Client):
            def create_run(self, **run):
                pass

            def update_run(self, **run):
                names.append(run["outputs"]["choices"][0]["message"]["content"])

        extra = {"client": Keep(api_url=BACK_END, api_key="made-up", auto_batch_tracing=False)}
        wrap = lambda client: wrap_openai(client, tracing_extra=extra)
        seen_by_tool = lambda: names
    """,
    "instructor": """
        import instructor, openai, pydantic

        class Place(pydantic.BaseModel):
            city: str

        wrap = instructor.from_openai
        ASK["response_model"] = instructor.Partial[Place]
    """,
}


def play(tool, with_us, server, folder):
    source = PROGRAM.format(set_up=textwrap.dedent(SET_UPS[tool]))
    with ScriptedServer() as back_end:
        back_end.queue(Response([b"{}"], content_type="application/json"))
        settings = {
            "PYTHONPATH": str(ROOT),
            "DD_TRACE_AGENT_URL": back_end.url,
            "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "false",
            "DD_REMOTE_CONFIGURATION_ENABLED": "false",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "LANGSMITH_TRACING": "true",
            "LANGSMITH_ENDPOINT": back_end.url,
        }
        arguments = [server.url, back_end.url, with_us]
        done = run([*write_program(folder, source), *arguments], folder, settings)
    assert done.returncode == 0, done.stderr
    assert "firsttoken" not in done.stderr.replace(str(ROOT), "")
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("tool", SET_UPS)
def test_the_tool_and_the_program_see_the_same_and_each_call_has_one_span(tool, server, tmp_path):
    require_installed(tool)
    steps = (Opening(), Tool("Place"), Finish(Usage())) if tool == "instructor" else answer()
    server.queue(ChatWire.response(*steps))
    alone, beside_us = (play(tool, with_us, server, tmp_path) for with_us in ("no", "yes"))

    assert beside_us["seen"] == alone["seen"]
    assert beside_us["tool"] == alone["tool"]
    assert alone["tool"] is None or len(alone["tool"]) == 2
    scope = "langfuse-sdk" if tool == "langfuse" else "firsttoken"
    assert [
        (span["scope"], span["firsttoken.outcome"], span["gen_ai.usage.output_tokens"])
        for span in beside_us["spans"]
    ] == [(scope, "complete", 7)] * 2
