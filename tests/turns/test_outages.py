"""Requests that fail, hang or are given up, before a model is called or while one runs."""

import asyncio
import contextlib
import itertools

import pytest

import firsttoken
from firsttoken.timing import clock
from firsttoken.turns import open_turns, patrol
from firsttoken.turns.asking import questions
from tests.support.telemetry import until

_numbers = itertools.count()


@pytest.fixture
def route():
    """Routes that have had a turn are remembered for as long as the process lives."""
    return f"/outage/{next(_numbers)}"


@pytest.fixture
def now(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: reading[0])
    reading = [100.0]
    return reading


@pytest.fixture
def serve(telemetry, route):
    async def serve(handler, body=b"", incoming=(), **scope):
        messages = [{"type": "http.request", "body": body}, *incoming]

        async def receive():
            return messages.pop(0)

        async def send(message):
            pass

        async def application(scope, receive, send):
            await receive()
            status = await handler(receive)
            await send({"type": "http.response.start", "status": status or 200})
            await send({"type": "http.response.body", "body": b"Hello"})

        scope = {"type": "http", "method": "POST", "path_template": route, **scope}
        with contextlib.suppress(ConnectionError):
            served = firsttoken.ASGITurnMiddleware(application, **telemetry.providers)
            await served(scope, receive, send)

    yield serve
    open_turns.end_all()
    questions.forget_all()


@pytest.fixture
def answer(telemetry):
    async def answer(_):
        list(firsttoken.observe(["Hello"], **telemetry.providers))

    return answer


def turns(telemetry, *names):
    spans = [span for span in telemetry.spans if span.name.startswith("turn")]
    return [tuple(span.attributes.get(name) for name in names) for span in spans]


def responding(status):
    async def handler(_):
        return status

    return handler


async def raises(_):
    raise ConnectionError("the store is down")


async def test_a_failure_before_any_call_is_a_turn_once_the_route_has_had_one(
    serve, answer, telemetry
):
    await serve(raises)
    for handler in (answer, raises, responding(503), responding(429), responding(200)):
        await serve(handler)
    await serve(raises, method="DELETE")

    assert turns(telemetry, "firsttoken.turn.outcome", "error.type", "firsttoken.turn.calls") == [
        ("answered", None, 1),
        ("error", "ConnectionError", 0),
        ("error", "503", 0),
    ]


def gauges(telemetry, route):
    return [
        point.value
        for name in ("firsttoken.turns.open", "firsttoken.turns.longest_wait")
        for point in telemetry.points(name)
        if point.attributes["http.route"] == route
    ]


async def test_requests_that_hang_before_any_call_show_in_the_gauges(
    serve, answer, telemetry, route, now
):
    released, hanging = asyncio.Event(), []

    async def hangs(_):
        await released.wait()

    async def hangs_in_a_task(_):
        hanging.append(asyncio.create_task(hangs(_)))

    await serve(answer)
    assert gauges(telemetry, route) == [0, 0]
    for arguments in (
        {"handler": hangs},
        {"handler": hangs_in_a_task, "body": b'{"q": "Where is the river?"}'},
        {"handler": hangs, "path_template": "/health"},
    ):
        hanging.append(asyncio.create_task(serve(**arguments)))
        await asyncio.sleep(0)
        now[0] += 4
    assert gauges(telemetry, route) == [2, 12]
    assert gauges(telemetry, "/health") == []
    released.set()
    await asyncio.gather(*hanging)
    assert gauges(telemetry, route) == [0, 0]


async def test_the_time_that_models_run_on_after_a_hang_up(serve, telemetry, now):
    async def handler(receive):
        for seconds in (3, 2):
            with firsttoken.start_generation(**telemetry.providers) as generation:
                now[0] += 1
                if seconds == 3:
                    await receive()
                now[0] += seconds
                generation.record_chunk("Hello")
            now[0] += 10

    await serve(handler, incoming=[{"type": "http.disconnect"}])

    names = ("outcome", "time_to_leave", "hung_up", "time_after_hang_up")
    assert turns(telemetry, *(f"firsttoken.turn.{name}" for name in names)) == [
        ("left", 1, True, 6)
    ]


async def test_a_call_that_has_not_ended_is_not_said_to_have_no_text(telemetry):
    with firsttoken.start_turn("bot", **telemetry.providers):
        generation = firsttoken.start_generation(**telemetry.providers)
    generation.end()

    assert turns(telemetry, "firsttoken.turn.outcome") == [("unseen",)]


async def test_a_body_that_an_adapter_collects_has_no_first_word(serve, telemetry, now):
    async def application(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        for word in firsttoken.observe(["Hello", " there"], **telemetry.providers):
            await send({"type": "http.response.body", "body": word.encode(), "more_body": True})
            now[0] += scope["pace"]
        await send({"type": "http.response.body"})

    async def send(message):
        pass

    served = firsttoken.ASGITurnMiddleware(application, **telemetry.providers)
    for pace in (1, 0):
        await served({"type": "http", "aws.event": {}, "pace": pace}, None, send)

    found = turns(telemetry, "firsttoken.turn.outcome", "firsttoken.turn.unseen_reason")
    assert found == [("unseen", "buffered"), ("answered", None)]


async def test_what_is_held_of_requests_is_bounded_in_bytes_and_in_age(serve, now):
    def held():
        return [turn.question.size for turn in questions.held_since(0)]

    questions.forget_all()
    for size in (50_000_000, *[100_000] * 60):
        await serve(responding(200), b"x" * size)
        assert sum(held()) <= questions.MOST_HELD_BYTES
        assert max(held()) <= 256 * 1024
    assert len(held()) == questions.MOST_HELD_BYTES // max(held())

    now[0] += questions.LONGEST_HELD_SECONDS
    await serve(responding(200), b"new")
    patrol.come_within(0)
    await until(lambda: len(held()) == 1)


@pytest.mark.parametrize("work_goes_on", [False, True])
async def test_an_answered_question_is_held_only_while_its_work_goes_on(
    serve, telemetry, work_goes_on
):
    async def answer(receive):
        list(firsttoken.observe(["Hello"], **telemetry.providers))
        tasks.extend(asyncio.create_task(asyncio.sleep(60)) for _ in range(work_goes_on))

    tasks = []
    questions.forget_all()
    await serve(answer, b"Where is Paris?")

    assert len(questions.held_since(0)) == work_goes_on
    for task in tasks:
        task.cancel()


def test_a_turn_by_hand_shows_in_the_gauges_too(telemetry, route, now):
    with firsttoken.start_turn(route, **telemetry.providers):
        list(firsttoken.observe(["Hello"], **telemetry.providers))
    with firsttoken.start_turn(route, **telemetry.providers):
        now[0] += 7
        assert gauges(telemetry, route) == [1, 7]
    assert gauges(telemetry, route) == [0, 0]
