"""`start_turn` and `record_first_word`, the turn's place among the spans, and its limits."""

import asyncio
import functools
import inspect

import pytest
from opentelemetry.sdk.trace import SpanLimits

import firsttoken
from tests.support.must_run import need_sdk
from tests.support.program import FIRSTTOKEN, run, spans_in, write_program
from tests.support.script import MODEL, answer
from tests.support.telemetry import COMPLETE, FIRST_TOKEN, Telemetry, events
from tests.turns.running import TURN

pytestmark = pytest.mark.also_in("lowest")
one_driver = pytest.mark.drivers(only=lambda driver: driver.name == "openai-chat")


def turns(telemetry):
    return [span for span in telemetry.spans if f"{TURN}outcome" in span.attributes]


def figures(telemetry):
    (turn,) = turns(telemetry)
    return {name.removeprefix(TURN): value for name, value in turn.attributes.items()}


@pytest.fixture
def start_turn(telemetry):
    return functools.partial(firsttoken.start_turn, **telemetry.providers)


@pytest.fixture
def speak(telemetry):
    def speak(model=MODEL, chunks=("Hello",), **options):
        return list(firsttoken.observe(chunks, model=model, **options, **telemetry.providers))

    return speak


async def test_each_sdks_stream_is_one_call_and_a_child_of_the_turn(
    driver, server, telemetry, instrumented, start_turn
):
    with start_turn("slack"):
        await driver.run(server, *answer())
        firsttoken.record_first_word()

    (turn,), (stream,), found = turns(telemetry), telemetry.streams, figures(telemetry)
    assert (turn.name, turn.kind.name, turn.parent) == ("turn slack", "INTERNAL", None)
    assert (found["outcome"], found["calls"], found["model"]) == ("answered", 1, MODEL)
    assert found["wait.first_token"] == stream.attributes["firsttoken.time_to_first_token"]
    assert (stream.parent, list(turn.links)) == (turn.context, [])
    assert not events(turn, FIRST_TOKEN) + events(turn, COMPLETE)
    (call,) = events(turn, f"{TURN}call")
    assert call.timestamp == pytest.approx(stream.start_time, abs=20e6)
    assert dict(call.attributes) == {
        "gen_ai.operation.name": driver.operation,
        "gen_ai.request.model": MODEL,
        "streamed": True,
        "duration": pytest.approx((stream.end_time - stream.start_time) / 1e9, abs=1e-6),
        "span_id": f"{stream.context.span_id:016x}",
    }


def test_a_call_keeps_its_parent_and_the_turn_links_to_it(telemetry, start_turn, speak):
    with telemetry.tracer.start_as_current_span("job") as job, start_turn("queue"):
        speak()
        with telemetry.tracer.start_as_current_span("step") as step:
            pass

    (turn,), (stream,) = turns(telemetry), telemetry.streams
    assert turn.parent == stream.parent == step.parent == job.context
    assert [link.context for link in turn.links] == [stream.context]
    assert figures(telemetry)["outcome"] == "unseen"


def test_the_answering_call_is_the_last_that_had_text(telemetry, start_turn, speak):
    with start_turn("voice"):
        speak("first")
        speak("second")
        speak("tools", [("tool_call", "{}")])
        firsttoken.record_first_word()
        speak("later")

    assert (figures(telemetry)["model"], figures(telemetry)["calls"]) == ("second", 3)


def test_with_no_text_a_recorded_first_word_has_no_parts(telemetry, start_turn):
    with start_turn("cached"):
        firsttoken.record_first_word()

    assert figures(telemetry).keys() == {"http.route", "outcome", "time_to_first_word", "calls"}


def test_a_block_with_no_stream_is_no_turn_and_a_word_outside_one_is_nothing(telemetry, start_turn):
    with start_turn("idle"):
        pass
    firsttoken.record_first_word()

    assert telemetry.spans == []


def test_an_exception_before_the_first_word_is_an_error(telemetry, start_turn, speak):
    with pytest.raises(KeyError), start_turn("bot"):
        speak()
        raise KeyError("a secret")

    assert (figures(telemetry)["outcome"], figures(telemetry)["error.type"]) == (
        "error",
        "KeyError",
    )
    assert turns(telemetry)[0].status.status_code.name == "ERROR"
    assert "secret" not in turns(telemetry)[0].to_json()


async def test_a_task_that_outlives_the_turn_adds_nothing_to_it(telemetry, start_turn, speak):
    async def write_title():
        speak("titler")

    with start_turn("bot"):
        speak()
        task = asyncio.create_task(write_title())
    await task

    assert figures(telemetry)["calls"] == 1
    assert [span.parent is None for span in telemetry.streams] == [False, True]


@one_driver
@pytest.mark.parametrize("outer", ["start_generation", "start_as_current_generation"])
async def test_a_call_that_is_traced_twice_counts_once(
    outer, driver, server, telemetry, instrumented, start_turn
):
    with start_turn("bot"), getattr(firsttoken, outer)(model=MODEL, **telemetry.providers):
        await driver.run(server, *answer())
        firsttoken.record_first_word()

    assert (figures(telemetry)["calls"], figures(telemetry)["wait.earlier_calls"]) == (1, 0)


def test_the_first_word_keeps_its_event_when_calls_fill_the_span():
    telemetry = Telemetry(span_limits=SpanLimits(max_events=4))
    with firsttoken.start_turn("agent", **telemetry.providers):
        for _ in range(9):
            list(firsttoken.observe(["Hello"], **telemetry.providers))
        firsttoken.record_first_word()

    (turn,) = turns(telemetry)
    assert [event.name for event in turn.events] == ["firsttoken.first_word", *[f"{TURN}call"] * 3]
    assert (turn.dropped_events, figures(telemetry)["calls"]) == (0, 9)


def test_routes_are_capped_in_number_on_metrics(telemetry, start_turn):
    for number in range(205):
        with start_turn(f"route-{number}"):
            firsttoken.record_first_word()

    counts = {p.attributes["http.route"]: p.value for p in telemetry.points("firsttoken.turns")}
    assert (len(counts), counts["_OTHER"]) == (201, 5)


@pytest.mark.faults
@pytest.mark.parametrize("route", [None, 7, "", "x" * 257])
def test_a_bad_route_is_one_warning(route, telemetry, start_turn, warnings_logged):
    with start_turn(route):
        firsttoken.record_first_word()

    assert warnings_logged == ["firsttoken ignores a route: expected 1 to 256 characters."]
    assert turns(telemetry)[0].name == "turn"


def test_a_turn_that_is_open_at_exit_is_reported(tmp_path):
    source = """
        import firsttoken
        block = firsttoken.start_turn("bot")
        block.__enter__()
        list(firsttoken.observe(["Hello"]))
        firsttoken.record_first_word()
    """
    run([*FIRSTTOKEN, "run", *write_program(tmp_path, source)], tmp_path)

    names = [span["name"] for span in spans_in(tmp_path / "firsttoken-traces.jsonl")]
    assert names == ["chat", "turn bot"]


def test_a_server_can_still_tell_an_application_from_a_factory(instrument):
    application = need_sdk("starlette.applications").Starlette()
    instrument("TurnInstrumentor")

    assert inspect.iscoroutinefunction(application.__call__)
    with pytest.raises(TypeError, match="missing 3 required positional arguments"):
        application()


def test_an_instrumentor_in_code_serves_a_framework_and_can_be_taken_out(
    telemetry, instrument, speak
):
    flask = need_sdk("flask")
    app = flask.Flask("service")
    app.add_url_rule("/chat/<name>", "chat", lambda name: "".join(speak()))
    app.wsgi_app = firsttoken.WSGITurnMiddleware(app.wsgi_app, **Telemetry().providers)
    instrumentor = instrument("TurnInstrumentor")
    assert app.test_client().get("/chat/ada").text == "Hello"
    instrumentor.uninstrument()
    assert app.test_client().get("/chat/ada").text == "Hello"

    found = figures(telemetry)
    assert (found["http.route"], found["outcome"]) == ("/chat/<name>", "answered")
