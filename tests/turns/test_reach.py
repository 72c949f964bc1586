"""A program reaches through the stand-ins for its server's objects, and routes stay templates."""

import asyncio
import collections
import contextlib
import functools
import http.client
import inspect
import threading
import time

import pytest

import firsttoken
from firsttoken.config import load_settings
from firsttoken.telemetry.pipeline import Pipeline
from tests.support.must_run import need_sdk
from tests.turns.running import SERVERS, running


async def test_what_is_behind_send_and_receive_stays_in_reach(telemetry):
    class Connection:
        async def receive(self):
            return {"type": "http.request"}

    async def reply(protocol, message):
        pass

    def describe(receive, send):
        forms = (inspect.iscoroutinefunction, inspect.ismethod, inspect.signature, repr)
        return (
            receive.__self__,
            send.func,
            send.args,
            [f(c) for f in forms for c in (receive, send)],
        )

    async def application(scope, receive, send):
        return describe(receive, send)

    given = Connection().receive, functools.partial(reply, "protocol")
    served = firsttoken.ASGITurnMiddleware(application, **telemetry.providers)

    for kind in ("http", "websocket"):
        assert await served({"type": kind}, *given) == describe(*given)


def test_what_is_behind_start_response_and_write_stays_in_reach(telemetry):
    class Response:
        def start_response(self, status, headers):
            return self.write

        def write(self, data):
            pass

    def application(environ, start_response):
        return [start_response.__self__, start_response("200 OK", []).__self__]

    response = Response()
    served = firsttoken.WSGITurnMiddleware(application, **telemetry.providers)

    assert served({}, response.start_response) == [response, response]


class StartsAgain:
    def __iter__(self):
        yield from (b"a", b"b", b"c")


class OwnIterator:
    def __init__(self):
        self.left = [b"c", b"b", b"a"]

    def __iter__(self):
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        return self.left.pop()

    def __len__(self):
        return len(self.left)


@pytest.mark.parametrize(
    "make",
    [
        StartsAgain,
        OwnIterator,
        lambda: collections.deque(StartsAgain()),
        lambda: iter(StartsAgain()),
    ],
)
def test_a_wsgi_body_iterates_as_the_programs_does(make, telemetry):
    def read(body):
        first = iter(body)
        kinds = first is body, iter(first) is first, hasattr(body, "__next__")
        return kinds, next(first), next(iter(first)), list(body), list(first)

    served = firsttoken.WSGITurnMiddleware(lambda *_: make(), **telemetry.providers)

    assert read(served({}, print)) == read(make())


def test_uvicorn_keeps_the_very_application_and_still_gives_turns(telemetry, instrument):
    uvicorn = need_sdk("uvicorn")
    instrument("TurnInstrumentor")

    async def application(scope, receive, send):
        peer = send.__self__.transport.get_extra_info("peername")[0]
        (text,) = firsttoken.observe([peer], **telemetry.providers)
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": text.encode()})

    options = {"lifespan": "off", "proxy_headers": False, "log_config": None}
    server = uvicorn.Server(uvicorn.Config(application, port=0, **options))
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    while not server.started and thread.is_alive():
        time.sleep(0.01)
    address = server.servers[0].sockets[0].getsockname()
    with contextlib.closing(http.client.HTTPConnection(*address, timeout=60)) as user:
        user.request("GET", "/")
        answer = user.getresponse().read()
    server.should_exit = True
    thread.join()

    assert (answer, server.config.loaded_app) == (b"127.0.0.1", application)
    assert telemetry.spans[-1].attributes["firsttoken.turn.outcome"] == "answered"


def test_gunicorns_hooks_reach_the_application_through_the_worker(model, tmp_path):
    for package in ("gunicorn", "flask", "openai"):
        need_sdk(package)
    (tmp_path / "hooks.py").write_text(
        "import flask\n"
        "def pre_request(worker, request):\n"
        "    worker.wsgi.region = worker.wsgi.name\n"
        "    from tests.turns.services.flask_service import app\n"
        "    facts = isinstance(worker.wsgi, flask.Flask), app.region == app.name\n"
        "    open('seen', 'w').write('%s %s' % facts)\n"
    )

    with running(SERVERS["gunicorn"] + " -c hooks.py", "flask_service", model, tmp_path):
        assert (tmp_path / "seen").read_text() == "True True"


def mounted_services(routing, page):
    mount, route = routing.Mount, routing.Route

    def behind_middleware(app):
        return type("Middleware", (), {"app": app, "__call__": lambda _, *a: app(*a)})()

    def hidden(app):
        return lambda *arguments: app(*arguments)

    def renames(app):
        return lambda scope, *rest: app({**scope, "root_path": "/users/ann/chats"}, *rest)

    chat = [route("/chats/{id}", page)]
    nested = routing.Router([mount("/chats/{id}", routes=[route("/", page)])])
    return {
        "one name twice": ([mount("/users/{id}", routes=chat)], "/users/{id}/chats/{id}"),
        "part of a segment": ([mount("/users/a{id}", routes=chat)], "/users/a{id}/chats/{id}"),
        "nested mounts": ([mount("/users/{id}", nested)], "/users/{id}/chats/{id}/"),
        "middleware between": (
            [mount("/users/{id}", behind_middleware(nested))],
            "/users/{id}/chats/{id}/",
        ),
        "a function between": ([mount("/users/{id}", hidden(nested))], "/*/"),
        "a root from the path": (
            [mount("/users", renames(routing.Router([route("/{id}", page)])))],
            "/*/{id}",
        ),
    }


@pytest.mark.parametrize(
    "name",
    [
        *("one name twice", "part of a segment", "nested mounts", "middleware between"),
        *("a function between", "a root from the path"),
    ],
)
def test_a_paths_value_never_becomes_a_route(name, telemetry):
    routing = need_sdk("starlette.routing")

    async def page(request):
        seen.update(request.scope)
        list(firsttoken.observe(["Hello"], **telemetry.providers))
        return need_sdk("starlette.responses").Response()

    async def send(message):
        pass

    routes, template = mounted_services(routing, page)[name]
    path = "/users/ann/chats/7" + ("/" if template.endswith("/") else "")
    seen = {"type": "http", "method": "GET", "path": path, "headers": []}
    served = firsttoken.ASGITurnMiddleware(routing.Router(routes), **telemetry.providers)
    asyncio.run(served(seen, None, send))

    assert telemetry.spans[-1].attributes["http.route"] == template


@pytest.mark.parametrize(("noted", "route"), [("/runs/{id}", "/runs/{id}"), ("/runs/ann", None)])
async def test_a_route_that_is_noted_as_text_counts_unless_it_is_the_path(noted, route, telemetry):
    async def application(scope, receive, send):
        scope.update(route=noted, path_params={"id": "ann"})
        list(firsttoken.observe(["Hello"], **telemetry.providers))

    served = firsttoken.ASGITurnMiddleware(application, **telemetry.providers)
    await served({"type": "http", "path": "/runs/ann"}, None, None)

    assert telemetry.spans[-1].attributes.get("http.route") == route


def test_a_request_does_not_undo_the_lean_metrics_of_a_later_call(telemetry, instrument):
    flask = need_sdk("flask")
    instrument("TurnInstrumentor")
    app = flask.Flask("service")
    app.add_url_rule("/first", "first", lambda: "")
    app.test_client().get("/first")

    assert Pipeline(load_settings({"metrics": "lean"}), **telemetry.providers).metrics().is_lean
