"""What the exporters that we set up send of spans and logs, and what they keep back."""

import json
import logging

import pytest
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import Link, Status, StatusCode

import firsttoken
from firsttoken.distro import content_filter
from firsttoken.peers import content
from tests.support.collector import Collector
from tests.support.must_run import need_sdk
from tests.support.program import INSTRUMENT, run, write_program
from tests.support.script import MODEL, answer
from tests.support.sdks import openai_client
from tests.support.server import refusal
from tests.support.wires import ChatWire

SECRET = "the launch code"
#: As each tool's source has them.
CONTENT = {
    "conventions": """
        gen_ai.input.messages gen_ai.output.messages gen_ai.system_instructions gen_ai.prompt
        gen_ai.completion gen_ai.tool.call.arguments gen_ai.tool.call.result gen_ai.tool.definitions
        gen_ai.retrieval.query.text gen_ai.retrieval.documents gen_ai.evaluation.explanation
        gen_ai.request.stop_sequences gen_ai.prompt.variable.name gen_ai.memory.records url.query
        gen_ai.speech.input_text gen_ai.transcription.text""",
    "openinference": """
        input.value output.value llm.input_messages.0.message.content llm.function_call
        llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments llm.prompts
        llm.choices.0.completion.text llm.prompt_template.template llm.prompt_template.variables
        llm.tools.0.tool.json_schema embedding.embeddings.0.embedding.text reranker.query
        retrieval.documents.0.document.content reranker.output_documents.0.document.content
        input.audio.transcript tool.parameters smolagents.task llm.invocation_parameters""",
    "openllmetry": """
        gen_ai.prompt.0.content gen_ai.prompt.0.user gen_ai.completion.0.content gen_ai.task.input
        traceloop.entity.input traceloop.entity.output traceloop.prompt.template crewai.task.prompt
        traceloop.association.properties.literal.prompt mcp.response.value gen_ai.guardrail.input
        llm.request.functions.0.description""",
    "logfire": """
        request_data response_data logfire.msg fastapi.arguments.values http.request.body.text""",
    "langfuse": """
        langfuse.observation.input langfuse.observation.output langfuse.trace.input
        langfuse.observation.status_message langfuse.experiment.item.expected_output""",
    "litellm": """
        llm.anthropic.system llm.openai.messages llm.openai.stringified_raw_response weave.output
        guardrail_response litellm.guardrail.response litellm.provider.error.stack_trace""",
    "pydantic_ai": """
        pydantic_ai.all_messages pydantic_ai.decision.state final_result all_messages_events
        tool_arguments tool_response""",
    "livekit": "lk.pii.chat_ctx lk.pii.user_transcript lk.pii.response.text lk.pii.room_name",
    "anthropic": "anthropic.tool_result.content",
    "google_adk": """
        gcp.vertex.agent.llm_request gcp.vertex.agent.llm_response gcp.vertex.agent.tool_call_args
        gcp.vertex.agent.data adk.experimental.grounding.web_search_queries""",
    "others": "mellea.action.response mlflow.spanInputs mlflow.spanOutputs langsmith.metadata",
}
DESCRIPTIONS = {
    "gen_ai.system": "openai",
    "gen_ai.request.model": "m",
    "gen_ai.response.finish_reasons": ("stop",),
    "gen_ai.usage.input_tokens": 3,
    "gen_ai.prompt.name": "greeting",
    "gen_ai.tool.name": "look_up",
    "llm.model_name": "m",
    "llm.is_streaming": True,
    "llm.token_count.prompt": 3,
    "openinference.span.kind": "LLM",
    "langfuse.observation.usage_details": '{"input": 3}',
    "lk.response.ttft": 0.25,
    "input.mime_type": "text/plain",
    "http.request.body.size": 9,
    "http.route": "^items/(?P<id>[0-9]+)/?$",
    "session.id": "s-1",
    "shop.basket": "three pears",
}


class Exporters:
    """One exporter that is set up as ours are, and after it one of the program's."""

    def __init__(self, **options):
        self.provider = TracerProvider(shutdown_on_exit=False, **options)
        self.ours, self.programs = InMemorySpanExporter(), InMemorySpanExporter()
        with content_filter.on_new_exporters():
            self.provider.add_span_processor(SimpleSpanProcessor(self.ours))
        self.provider.add_span_processor(SimpleSpanProcessor(self.programs))

    def span(self, scope="shop", name="work", **options):
        return self.provider.get_tracer(scope).start_as_current_span(name, **options)

    def end(self, scope="shop", name="work", **options):
        with self.span(scope, name, **options):
            pass
        return self.sent

    @property
    def sent(self):
        return self.ours.get_finished_spans()[-1]

    @property
    def original(self):
        return self.programs.get_finished_spans()[-1]


@pytest.fixture
def exporters():
    return Exporters()


@pytest.mark.parametrize("tool", CONTENT)
def test_content_is_left_out_of_attributes_events_and_links(tool, exporters):
    attributes = dict.fromkeys(CONTENT[tool].split(), SECRET) | DESCRIPTIONS
    links = [Link(exporters.end().context, attributes)]
    with exporters.span(attributes=attributes, links=links) as span:
        span.add_event("step", attributes)

    for span, expected in ((exporters.sent, DESCRIPTIONS), (exporters.original, attributes)):
        for holder in (span, *span.events, *span.links):
            assert dict(holder.attributes) == expected


def test_output_that_is_numbers_is_left_out(exporters):
    numbers = {"output.value": 42, "gen_ai.tool.call.result": 42, "llm.openai.input": (9, 8)}

    assert dict(exporters.end(attributes=numbers).attributes) == {}


def test_a_request_as_json_keeps_its_model_and_numbers(exporters):
    request = {"model": "m", "stream": True, "top_p": 0.5, "instructions": SECRET}
    sent = exporters.end(attributes={"llm.invocation_parameters": json.dumps(request)})

    del request["instructions"]
    assert json.loads(sent.attributes["llm.invocation_parameters"]) == request


@pytest.mark.parametrize(
    "scope",
    """
    openinference.instrumentation.crewai opentelemetry.instrumentation.openai.v1 pydantic-ai litellm
    opentelemetry.instrumentation.chromadb logfire.openai_agents strands.telemetry.tracer
    livekit-agents langfuse-sdk gcp.vertex.agent com.anthropic.sdk.python traceloop.tracer
    """.split(),  # noqa: SIM905
)
def test_a_common_word_is_content_only_on_a_tools_span(scope, exporters):
    names = [
        "events",
        "crew_inputs",
        "task_name",
        "agent.backstory",
        "memory.query",
        "db.query.text",
    ]
    attributes = dict.fromkeys(names, SECRET) | DESCRIPTIONS

    assert dict(exporters.end(scope, attributes=attributes).attributes) == DESCRIPTIONS
    for other in ("shop", "opentelemetry.instrumentation.psycopg", "openair"):
        assert dict(exporters.end(other, attributes=attributes).attributes) == attributes


@pytest.mark.parametrize(
    ("scope", "name"), [("shop", "gen_ai.choice"), ("strands.telemetry.tracer", "memory.results")]
)
def test_a_tools_event_keeps_its_name_and_time_but_no_text(scope, name, exporters):
    with exporters.span(scope) as span:
        span.add_event(name, {"message": SECRET, "finish_reason": "stop", "index": 0}, 7)

    (event,) = exporters.sent.events
    assert (event.name, event.timestamp) == (name, 7)
    assert dict(event.attributes) == {"finish_reason": "stop", "index": 0}


def test_a_query_string_is_cut_off_wherever_a_url_is(exporters):
    attributes = {
        "http.url": "http://shop/ask?q=the launch code",
        "url.full": "http://shop/ask?launch",
        "http.target": "/ask?q=launch",
        "http.request.header.referer": ["http://shop/?q=launch"],
    }
    with pytest.raises(OSError), exporters.span(name="GET /ask?q=launch", attributes=attributes):
        raise OSError("Why? No answer for url 'http://shop/ask?q=launch' (refused)")

    sent = exporters.sent
    assert sent.name == "GET /ask"
    assert list(sent.attributes.values()) == [
        *("http://shop/ask", "http://shop/ask", "/ask", ("http://shop/",))
    ]
    assert sent.status.description == "OSError: Why? No answer for url 'http://shop/ask' (refused)"
    assert "launch" not in sent.to_json()


@pytest.mark.parametrize(
    ("scope", "name", "expected"),
    [
        ("opentelemetry.instrumentation.crewai.instrumentation", f"{SECRET}.task", "crewai.task"),
        ("openinference.instrumentation.crewai", f"Spy.{SECRET}.execute", "Agent.execute"),
        ("shop", "nightly.task", "nightly.task"),
        ("shop", "GET ^items/(?P<id>[0-9]+)/?$", "GET ^items/(?P<id>[0-9]+)/?$"),
    ],
)
def test_a_span_is_renamed_only_if_it_is_named_after_a_prompt(scope, name, expected, exporters):
    assert exporters.end(scope, name).name == expected


def reraised_by_the_program(error):
    raise RuntimeError("no answer") from error


def repeated_by_the_program(error):
    raise RuntimeError(f"no answer: {error}") from None


def passed_on(error):
    raise error


@pytest.mark.parametrize("handle", [passed_on, reraised_by_the_program, repeated_by_the_program])
def test_a_providers_error_is_not_quoted_by_the_programs_own_span(handle, exporters, server):
    openai = need_sdk("openai")
    server.queue(refusal(400, f"cannot answer {SECRET}"))
    with pytest.raises((RuntimeError, openai.APIError)), exporters.span():
        try:
            openai_client(server.url).chat.completions.create(model=MODEL, messages=[])
        except openai.APIError as error:
            handle(error)

    assert SECRET in exporters.original.to_json()
    assert SECRET not in exporters.sent.to_json()
    assert exporters.sent.status.status_code is StatusCode.ERROR
    kinds = [
        span.events[0].attributes["exception.type"] for span in (exporters.sent, exporters.original)
    ]
    assert kinds[0] == kinds[1]


def test_an_error_in_validating_a_reply_is_not_quoted(exporters):
    pydantic = need_sdk("pydantic")
    with pytest.raises(pydantic.ValidationError), exporters.span():
        pydantic.TypeAdapter(int).validate_python(SECRET)

    assert SECRET in exporters.original.to_json()
    assert SECRET not in exporters.sent.to_json()


@pytest.mark.parametrize(
    ("scope", "attributes"), [("pydantic-ai", {}), ("shop", {"gen_ai.operation.name": "chat"})]
)
def test_no_error_is_quoted_on_a_span_about_a_model(scope, attributes, exporters):
    with exporters.span(scope, attributes=attributes | {"error.message": SECRET}) as span:
        span.record_exception(ValueError(SECRET))
        span.set_status(Status(StatusCode.ERROR, SECRET))

    assert SECRET not in exporters.sent.to_json()
    assert exporters.sent.events[0].attributes["exception.type"] == "ValueError"


def test_a_span_of_the_programs_is_sent_as_it_is(warnings_logged):
    exporters = Exporters(span_limits=SpanLimits(max_span_attributes=2, max_events=1, max_links=1))
    attributes = {"lost": 1, "output.format": "csv", "note": "Why not?"}
    links = [Link(exporters.end().context, {"note": "retried"})] * 2
    with pytest.raises(KeyError), exporters.span(attributes=attributes, links=links) as span:
        span.add_event("lost")
        raise KeyError("basket")
    warnings_logged.clear()  # The SDK says that a limit was reached.

    sent = exporters.sent
    assert sent.to_json() == exporters.original.to_json()
    assert (sent.dropped_attributes, sent.dropped_events, sent.dropped_links) == (1, 1, 1)


@pytest.mark.parametrize("adopted", [False, True])
@pytest.mark.parametrize("event_names", ["gen_ai", "plain"])
def test_all_that_we_record_is_sent(adopted, event_names, exporters, instrument, server):
    need_sdk("openai")
    options = {"trace_chunks": True, "sample_rate": 1, "langfuse": True, "event_names": event_names}
    instrument("OpenAIInstrumentor", tracer_provider=exporters.provider, **options)
    server.queue(ChatWire.response(*answer()))
    around = {"gen_ai.operation.name": "chat" if adopted else "invoke_agent"}
    with firsttoken.labels(tenant="pears"), exporters.span("pydantic-ai", attributes=around):
        create = openai_client(server.url).chat.completions.create
        list(create(model=MODEL, messages=[], stream=True, temperature=0.5))

    sent, originals = exporters.ours.get_finished_spans(), exporters.programs.get_finished_spans()
    assert len(sent) == (1 if adopted else 2)
    assert sent[0].attributes["tenant"] == "pears"
    assert [span.to_json() for span in sent] == [span.to_json() for span in originals]


@pytest.mark.faults
def test_a_span_that_cannot_be_filtered_is_not_sent(exporters, monkeypatch, caplog):
    monkeypatch.setattr(content, "is_tool", None)
    with caplog.at_level(logging.WARNING), exporters.span():
        pass

    assert not exporters.ours.get_finished_spans()
    assert exporters.original.name == "work"
    assert "taking the content out of a span" in caplog.text


SPANS_AND_LOGS = """
from opentelemetry import _logs, trace
from opentelemetry.sdk import _logs as sdk
from opentelemetry.sdk._logs.export import SimpleLogRecordProcessor

class Mine:
    def export(self, batch):
        print(*(each.log_record.body for each in batch))

    def shutdown(self):
        pass

def log(scope, body, **more):
    # OpenTelemetry 1.36 can export only the SDK's class of record, which later releases lack.
    old = {"resource": _logs.get_logger_provider().resource} if hasattr(sdk, "LogRecord") else {}
    record = getattr(sdk, "LogRecord", _logs.LogRecord)
    level = _logs.SeverityNumber.INFO
    _logs.get_logger(scope).emit(record(body=body, severity_number=level, **old, **more))

_logs.get_logger_provider().add_log_record_processor(SimpleLogRecordProcessor(Mine()))
trace.get_tracer("shop").start_span("work", attributes={"input.value": "SPAN_SECRET"}).end()
log("shop", {"content": "LOG_SECRET"}, event_name="gen_ai.user.message")
log("shop", {"content": "LOG_SECRET"}, attributes={"event.name": "gen_ai.choice"})
log("shop", "details", attributes={"gen_ai.input.messages": [{"content": "LOG_SECRET"}]})
log("openai._base_client", "Request options: LOG_SECRET")
log("shop", "failed: Error code: 400 - LOG_SECRET")
error = {"exception.type": "openai.APIError", "exception.message": "LOG_SECRET"}
log("shop", "failed: LOG_SECRET", attributes=error)
log("uvicorn.access", "GET /plain_path?q=LOG_SECRET HTTP/1.1")
"""


@pytest.mark.parametrize(
    ("asked", "secrets"),
    [
        (None, []),
        ("NO_CONTENT", []),
        ("span_only", ["SPAN_SECRET"]),
        ("EVENT_ONLY", ["LOG_SECRET"]),
        (" True", ["SPAN_SECRET", "LOG_SECRET"]),
    ],
)
def test_the_distro_sends_content_only_where_it_is_asked_for(asked, secrets, tmp_path):
    with Collector() as collector:
        environment = {**collector.environment, "OTEL_LOGS_EXPORTER": "otlp"}
        environment |= {content_filter.CAPTURE_VARIABLE: asked} if asked else {}
        done = run([*INSTRUMENT, *write_program(tmp_path, SPANS_AND_LOGS)], tmp_path, environment)

    sent = b"".join(body for _, body, _ in collector.requests)
    assert done.returncode == 0, done.stderr
    assert [each for each in ("SPAN_SECRET", "LOG_SECRET") if each.encode() in sent] == secrets
    assert all(each in sent for each in (b"work", b"gen_ai.user.message", b"GET /plain_path"))
    assert done.stdout.count("LOG_SECRET") == 6
