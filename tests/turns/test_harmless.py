"""The same requests with us and without: all that a server or an application sees is compared."""

import asyncio
import contextlib
import copy
import io
from wsgiref.util import FileWrapper, setup_testing_defaults
from wsgiref.validate import validator

import pytest

import firsttoken
from tests.support.must_run import need_sdk

START = {"type": "http.response.start", "status": 200, "headers": [(b"x-a", b"b")]}


def body(data, more=True):
    return {"type": "http.response.body", "body": data, "more_body": more}


class Mine(Exception):
    pass


@pytest.fixture
def speak(telemetry):
    """Makes the request a turn, so that its writes are looked at."""
    return lambda: list(firsttoken.observe(["Hello", " there"], **telemetry.providers))


async def streams(scope, receive, send, note):
    note(await receive())
    for message in (START, body(b"Hello"), body(memoryview(b" there")), body(b"", more=False)):
        note(await send(message))


async def never_reads(scope, receive, send, note):
    await send({**START, "headers": iter([(b"content-type", b"text/plain")])})
    await send({"type": "http.response.body"})


async def listens_for_a_hang_up(scope, receive, send, note):
    note([await receive(), await receive()])


async def raises(scope, receive, send, note):
    await send(START)
    raise Mine("no") from KeyError("cause")


async def is_cancelled(scope, receive, send, note):
    asyncio.current_task().cancel()
    await asyncio.sleep(1)


async def writes_to_a_closed_connection(scope, receive, send, note):
    await send(START)
    await send(body(b"closed"))


async def sends_extensions(scope, receive, send, note):
    await send({**START, "trailers": True})
    await send({"type": "http.response.pathsend", "path": "/a"})
    await send({"type": "http.response.trailers", "headers": []})


async def talks_on_a_socket(scope, receive, send, note):
    for message in ({"text": "Hello"}, {"bytes": b"\xff\x00"}, {"text": None, "bytes": b""}):
        note(await receive())
        await send({"type": "websocket.send", **message})


async def starts_up(scope, receive, send, note):
    note(await receive())
    await send({"type": "lifespan.startup.complete"})


ASGI = {
    **dict.fromkeys((streams, never_reads, listens_for_a_hang_up, raises, is_cancelled), "http"),
    **dict.fromkeys((writes_to_a_closed_connection, sends_extensions), "http"),
    talks_on_a_socket: "websocket",
    starts_up: "lifespan",
}
INCOMING = {
    "http": [{"type": "http.request", "body": b"Hi"}, {"type": "http.disconnect"}],
    "websocket": [
        {"type": "websocket.connect"},
        {"type": "websocket.receive", "bytes": b"\xff"},
        {"type": "websocket.disconnect"},
    ],
    "lifespan": [{"type": "lifespan.startup"}],
}


async def play_asgi(scene, wrap, speak):
    """Each note has the turn of the event loop in which it was made, so a delay would show."""
    notes, turns, incoming = [], [0], copy.deepcopy(INCOMING[ASGI[scene]])
    scope = {"type": ASGI[scene], "path": "/chat"}

    def note(what):
        notes.append((turns[0], what))

    async def count_turns():
        while True:
            turns[0] += 1
            await asyncio.sleep(0)

    async def receive():
        note("asked to receive")
        return incoming.pop(0)

    async def send(message):
        note({**message, "headers": list(message.get("headers", ()))})
        if message.get("body") == b"closed":
            raise ConnectionResetError
        for _ in range(3):  # The client is slow, and the application has to wait for it.
            await asyncio.sleep(0)
        return "sent"

    async def application(given, receive, send):
        note((given is scope, dict(given)))
        speak()
        await scene(given, receive, send, note)
        return "returned"

    counter = asyncio.create_task(count_turns())
    try:
        note(await asyncio.create_task(wrap(application)(scope, receive, send)))
    except (Exception, asyncio.CancelledError) as error:
        note((repr(error), repr(error.__cause__), repr(error.__context__)))
    counter.cancel()
    return notes, scope


@pytest.mark.parametrize("scene", ASGI, ids=lambda scene: scene.__name__)
async def test_asgi(scene, speak, telemetry):
    def wrap(application):
        return firsttoken.ASGITurnMiddleware(application, **telemetry.providers)

    assert await play_asgi(scene, wrap, speak) == await play_asgi(scene, lambda same: same, speak)
    assert [span.name for span in telemetry.spans].count("turn") == (scene is not starts_up)


HEADERS = [("Content-Type", "text/plain")]


def generates(environ, start_response, note):
    start_response("200 OK", HEADERS)
    try:
        for piece in (b"Hello", b"", b" there"):
            note("made")
            yield piece
    finally:
        note("closed")


def returns_a_list(environ, start_response, note):
    start_response("200 OK", HEADERS)
    return [b"Hello there"]


def returns_an_object(environ, start_response, note):
    class Response:
        status_code = 200

        def __iter__(self):
            note("iterated")
            return iter([b"Hello", b" there"])

        def __len__(self):
            return 2

        def close(self):
            note("closed")
            raise Mine("in close")

    start_response("200 OK", HEADERS)
    return Response()


def returns_a_file(environ, start_response, note):
    start_response("200 OK", HEADERS)
    return environ["wsgi.file_wrapper"](io.BytesIO(b"Hello there"))


def uses_write(environ, start_response, note):
    note(environ["wsgi.input"].read(1))
    note(start_response("200 OK", HEADERS)(b"Hello"))
    return iter([b" there"])


def raises_at_once(environ, start_response, note):
    raise Mine("no") from KeyError("cause")


def raises_half_way(environ, start_response, note):
    start_response("200 OK", HEADERS)
    yield b"Hello"
    start_response("500 Oops", HEADERS, (Mine, None, None))
    raise Mine("no")


WSGI = (
    *(generates, returns_a_list, returns_an_object, returns_a_file, uses_write),
    *(raises_at_once, raises_half_way),
)


def play_wsgi(scene, wrap, speak, pieces_wanted):
    notes = []
    environ = {"wsgi.input": io.BytesIO(b"Hi"), "wsgi.file_wrapper": FileWrapper}

    def application(given, start_response):
        notes.append((given is environ, sorted(given)))
        speak()
        return scene(given, start_response, notes.append)

    def start_response(*arguments):
        notes.append(arguments)
        return lambda data: notes.append(("written", data)) or "done"

    try:
        response = wrap(application)(environ, start_response)
        notes.append(hasattr(response, "__len__") and len(response))
        notes.append((isinstance(response, FileWrapper), getattr(response, "status_code", None)))
        with contextlib.closing(response) if hasattr(response, "close") else contextlib.ExitStack():
            for _, piece in zip(range(pieces_wanted), response, strict=False):
                notes.append(piece)
    except Exception as error:
        notes.append((repr(error), repr(error.__cause__), repr(error.__context__)))
    return notes, sorted(environ), environ["wsgi.input"].tell()


@pytest.mark.parametrize("pieces_wanted", [0, 1, 9])
@pytest.mark.parametrize("scene", WSGI, ids=lambda scene: scene.__name__)
def test_wsgi(scene, pieces_wanted, speak, telemetry):
    def wrap(application):
        return firsttoken.WSGITurnMiddleware(application, **telemetry.providers)

    with_us = play_wsgi(scene, wrap, speak, pieces_wanted)

    assert with_us == play_wsgi(scene, lambda same: same, speak, pieces_wanted)
    assert [span.name for span in telemetry.spans].count("turn") == 1


def test_a_django_response_that_does_not_stream_reaches_the_server_itself(speak, telemetry):
    need_sdk("django")
    from django.http import HttpResponse

    # With a type and a character set, it needs no settings.
    response = HttpResponse("Hello there", content_type="text/plain", charset="utf-8")

    def application(environ, start_response):
        speak()
        start_response("200 OK", list(response.items()))
        return response

    served = firsttoken.WSGITurnMiddleware(application, **telemetry.providers)

    assert served({"REQUEST_METHOD": "GET"}, lambda *_: None) is response
    assert list(response) == [b"Hello there"]
    assert telemetry.spans[-1].attributes["firsttoken.turn.outcome"] == "answered"


def test_the_middleware_keeps_to_wsgis_rules(telemetry):
    def application(environ, start_response):
        return generates(environ, start_response, print)

    setup_testing_defaults(environ := {"QUERY_STRING": ""})
    checked = validator(firsttoken.WSGITurnMiddleware(validator(application)))
    with contextlib.closing(checked(environ, lambda *_: print)) as response:
        assert b"".join(response) == b"Hello there"


@pytest.mark.faults
def test_a_fault_of_ours_is_one_warning_and_no_first_word(
    speak, telemetry, monkeypatch, warnings_logged
):
    def wrap(application):
        return firsttoken.WSGITurnMiddleware(application, **telemetry.providers)

    without_us = play_wsgi(generates, lambda same: same, speak, 9)
    monkeypatch.setattr("firsttoken.turns.search.writes.WriteReader.texts_in", lambda *_: 1 / 0)

    assert play_wsgi(generates, wrap, speak, 9) == without_us
    assert ["ZeroDivisionError" in warning for warning in warnings_logged] == [True]
    assert telemetry.spans[-1].attributes["firsttoken.turn.outcome"] == "unseen"
