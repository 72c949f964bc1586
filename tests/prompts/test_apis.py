"""What the span of a real SDK's call says of its prompt."""

import json

import pytest
from opentelemetry import trace

from firsttoken.distro.content_filter import safe_span
from firsttoken.distro.outline import outline_of
from tests.prompts import habits
from tests.prompts.apis import APIS, OPENAI, figures
from tests.support.script import MODEL, answer
from tests.support.wires import MessagesWire, ResponsesWire

pytestmark = pytest.mark.also_in("other-sdks")


@pytest.fixture
def connect(instrument, server):
    def to(api, wire=None, **settings):
        instrument(api.instrumentor, **settings)
        server.queue((wire or api.wire).response(*answer()))
        return api.sender(server.url)

    return to


@pytest.mark.parametrize("name", APIS)
def test_each_api_gives_the_place_of_each_change(name, connect, telemetry):
    api = APIS[name]
    send = connect(api)
    for habit, (part, index, line) in habits.WASTEFUL.items():
        send(habit.__name__, habit(0))
        send(habit.__name__, habit(1))

        found = figures(telemetry.streams[-1].attributes)
        place = found["changed_part"], found["changed_index"], found.get("changed_line")
        assert place == (part, api.index_of(part, index), line), habit
        assert found["repeated"] - found["reusable"] > 0.45, habit


@pytest.mark.parametrize("name", APIS)
def test_a_conversation_that_grows_reuses_all_of_its_last_prompt(name, connect, telemetry):
    send = connect(APIS[name])
    prompts = [habits.growing_conversations(call) for call in (0, 1, 4)]
    for prompt in prompts:
        send(MODEL, prompt)

    first, _, last = (len(each.system) + sum(map(len, each.messages)) for each in prompts)
    expected = {"characters": last, "repeated": first / last, "reusable": first / last}
    assert figures(telemetry.streams[-1].attributes) == expected


def test_the_setting_switches_the_comparison_off(connect, telemetry):
    connect(OPENAI, compare_prompts=False)(MODEL, habits.clock_at_the_top(0))

    assert figures(telemetry.span.attributes) == {}


def test_the_figures_reach_an_adopted_span_its_outline_and_its_export(connect, telemetry):
    send = connect(APIS["responses"])
    tracer = telemetry.tracer_provider.get_tracer("openinference.instrumentation.openai")
    for call in range(2):
        theirs = tracer.start_span("theirs", attributes={"gen_ai.operation.name": "chat"})
        with trace.use_span(theirs, end_on_exit=True):
            prompt = habits.clock_at_the_top(call)
            send(MODEL, prompt, reasoning={"effort": "low"})

    span = telemetry.spans[-1]
    characters = len(prompt.system) + len(prompt.messages[0])
    assert span.name == "theirs"
    for copy in (span, safe_span(span), outline_of(span, span.resource, is_sampled=True)):
        assert copy.attributes["gen_ai.request.reasoning.level"] == "low"
        assert figures(copy.attributes) == {
            "characters": characters,
            "repeated": len(habits.RULES) / characters,
            "reusable": 0,
            "changed_part": "system",
            "changed_index": 0,
            "changed_line": 1,
        }


def test_a_generator_of_messages_reaches_the_provider_whole(connect, server, telemetry):
    connect(APIS["ollama"])
    messages = [{"role": "user", "content": text} for text in ("One", "Two")]

    list(APIS["ollama"].connect(server.url)(model=MODEL, messages=(each for each in messages)))

    assert json.loads(server.requests[0].body)["messages"] == messages


def test_a_call_that_continues_a_stored_response_names_it_and_has_no_figures(connect, telemetry):
    connect(APIS["responses"])(MODEL, habits.clock_at_the_top(0), previous_response_id="resp_1")

    assert telemetry.span.attributes["gen_ai.request.previous_response.id"] == "resp_1"
    assert figures(telemetry.span.attributes) == {}


@pytest.mark.parametrize(
    ("name", "arguments", "level"),
    [
        ("openai-chat", {"reasoning_effort": "high"}, "high"),
        ("openai-chat", {"reasoning_effort": "a sentence, which is no level"}, None),
        ("responses", {"reasoning": {"effort": "minimal", "summary": "auto"}}, "minimal"),
        ("responses", {"reasoning": {"summary": "auto"}}, None),
        ("anthropic", {"extra_body": {"output_config": {"effort": "max"}}}, "max"),
        ("converse", {"additionalModelRequestFields": {"reasoning_effort": "low"}}, "low"),
        ("gemini", {"thinking_config": {"thinking_level": "LOW"}}, "LOW"),
        ("gemini", {"thinking_config": {"thinking_budget": 100}}, None),
        ("http-gemini", {"generationConfig": {"thinkingConfig": {"thinkingLevel": "low"}}}, "low"),
        ("ollama", {"think": "medium"}, "medium"),
        ("ollama", {"think": True}, None),
    ],
)
def test_the_reasoning_level_is_the_word_that_was_sent(name, arguments, level, connect, telemetry):
    connect(APIS[name])(MODEL, habits.Prompt("Be brief.", ["Hello"]), **arguments)

    assert telemetry.span.attributes.get("gen_ai.request.reasoning.level") == level


class DiagnosedMessages(MessagesWire):
    def event(self, name, **fields):
        if name == "message_start":
            miss = {"type": "tools_changed", "cache_missed_input_tokens": 900}
            fields["message"]["diagnostics"] = {"cache_miss_reason": miss}
        return super().event(name, **fields)


class DiagnosedResponses(ResponsesWire):
    def snapshot(self, status, **fields):
        miss = {"type": "cache_miss", "reason": "tools_changed", "cache_missed_tokens": 900}
        return super().snapshot(status, prompt_cache_diagnostics=miss, **fields)


@pytest.mark.parametrize(
    ("name", "wire"), [("anthropic", DiagnosedMessages), ("responses", DiagnosedResponses)]
)
def test_the_providers_own_diagnosis_is_recorded(name, wire, connect, telemetry):
    connect(APIS[name], wire)(MODEL, habits.steady_tools(0))

    assert figures(telemetry.span.attributes)["miss_reason"] == "tools_changed"
