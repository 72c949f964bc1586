"""Servers that have no ASGI or WSGI application, or that hide a hang-up from theirs."""

import contextlib
import socket
import time

import pytest

import firsttoken
from tests.support.must_run import need_sdk
from tests.turns.model_server import DELAY
from tests.turns.running import SERVERS, at_best, check_wait, figures, running

FIRST_DELTA = '"delta": "Paris"'
ROUTES = {
    "aiohttp": ("/chat/{question}", "/socket/{room}"),
    "tornado": (r"/chat/(\w+)", r"/socket/\w+"),
    "daphne": ("chat/<question>", "socket/<room>"),
}


def check_message(service, talk, route):
    start = time.perf_counter()
    talk.send("Where is it?")
    assert FIRST_DELTA in talk.recv(60)
    stopwatch = time.perf_counter() - start
    while talk.recv(60) != "done":
        pass
    check_wait(*service.turns(route), stopwatch, program=DELAY, first_token=DELAY)


@pytest.mark.parametrize("server", ROUTES)
def test_requests_and_messages_are_turns(server, model, tmp_path):
    for package in ("openai", server, *(["channels"] if server == "daphne" else [])):
        need_sdk(package)
    connect = need_sdk("websockets.sync.client").connect
    of_requests, of_messages = ROUTES[server]

    def check_request():
        stopwatch = service.stopwatch("/chat/where", FIRST_DELTA)
        check_wait(*service.turns(of_requests), stopwatch, program=DELAY, first_token=DELAY)

    command = f"tests.turns.services.own_servers {server} {{port}}"
    with running(command, "", model, tmp_path) as service:
        at_best(check_request)
        with connect(f"ws://127.0.0.1:{service.port}/socket/lobby", proxy=None) as talk:
            at_best(lambda: check_message(service, talk, of_messages))
            talk.send("And the next?")
            talk.socket.shutdown(socket.SHUT_RDWR)
        assert figures(*service.turns(of_messages))["outcome"] == "left"

        service.hang_up("/chat/where", after=DELAY / 2)
        assert figures(*service.turns(of_requests))["outcome"] == "left"

        with contextlib.closing(service.connect()) as connection:
            connection.request("GET", "/chat/fail")
            found = figures(*service.turns(of_requests))
        assert (found["outcome"], found["error.type"]) == ("error", "LookupError")


@pytest.mark.parametrize("server", ["gunicorn-threads", "gunicorn-gevent"])
def test_each_message_on_a_socket_under_wsgi_is_a_turn(server, model, tmp_path):
    for package in ("openai", "flask_sock", "gunicorn", "gevent"):
        need_sdk(package)
    connect = need_sdk("websockets.sync.client").connect

    def check_after_a_pause():
        time.sleep(DELAY)  # The time that the socket is idle is nobody's wait.
        check_message(service, talk, "/socket/<room>")

    with running(server, "flask_sock_service", model, tmp_path) as service:
        with connect(f"ws://127.0.0.1:{service.port}/socket/lobby", proxy=None) as talk:
            at_best(check_after_a_pause)
            at_best(check_after_a_pause)
            talk.send("And the next?")
            talk.socket.shutdown(socket.SHUT_RDWR)
        assert figures(*service.turns("/socket/<room>"))["outcome"] == "left"


def test_a_socket_whose_messages_are_not_seen_has_no_turn(telemetry):
    def application(environ, start_response):
        return [word.encode() for word in firsttoken.observe(["Paris"], **telemetry.providers)]

    app = firsttoken.WSGITurnMiddleware(application, **telemetry.providers)

    assert app({"REQUEST_METHOD": "GET", "HTTP_SEC_WEBSOCKET_KEY": "a"}, None) == [b"Paris"]
    assert [span.name for span in telemetry.spans] == ["chat"]


def test_a_hang_up_under_gunicorns_asgi_worker(model, tmp_path):
    for package in ("openai", "fastapi", "gunicorn.workers.gasgi"):
        need_sdk(package)
    with running(SERVERS["gunicorn"] + " -k asgi", "fastapi_service", model, tmp_path) as service:
        service.hang_up("/collected", after=DELAY / 3)

        assert figures(*service.turns("/collected"))["outcome"] == "left"


def test_a_hang_up_on_a_unix_socket(model, tmp_path):
    for package in ("openai", "flask", "gunicorn"):
        need_sdk(package)
    server, user = SERVERS["gunicorn"] + " -b unix:s", socket.socket(socket.AF_UNIX)
    with running(server, "flask_service", model, tmp_path) as service, user:
        user.connect(str(tmp_path / "s"))
        user.sendall(b"GET /chat/7 HTTP/1.1\r\nhost: x\r\n\r\n")
        while b"Searching" not in user.recv(4096):
            pass
        user.shutdown(socket.SHUT_WR)
        found = figures(*service.turns("/chat/<int:number>"))

    assert (found["outcome"], found["hung_up"]) == ("left", True)
