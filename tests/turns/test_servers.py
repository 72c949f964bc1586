"""Unchanged services on real servers, against a stopwatch at a real client."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.must_run import does_not_apply, need_sdk
from tests.support.pauses import at_best, tolerance
from tests.support.program import NO_EXPORT, run
from tests.turns.model_server import DELAY
from tests.turns.running import check_wait, figures, running

for package in ("openai", "fastapi", "uvicorn"):
    need_sdk(package)

D, FIRST_DELTA = DELAY, '"delta": "Paris"'
EACH_PART = {"earlier_calls": D, "program": D, "first_token": D, "reasoning": D}
# The path, what the user waits for, the calls before it, and the planted delays.
SCENES = {
    "/relay": (FIRST_DELTA, 1, {"first_token": D}),
    "/threaded": (FIRST_DELTA, 2, EACH_PART),
    "/collected": ("Paris", 1, {"first_token": D, "delivery": D}),
    "/retrieval": (FIRST_DELTA, 3, {"earlier_calls": 2 * D, "program": D, "first_token": D}),
    "/agent": (FIRST_DELTA, 3, {"earlier_calls": 2 * D, "program": D, "first_token": D}),
    "/rewriting": ("data: Paris\n", 2, {"earlier_calls": D, "first_token": D}),
    "/reasoning": (FIRST_DELTA, 1, {"first_token": D, "reasoning": D}),
    "/sentences": ('"text": "Paris', 1, {"first_token": D, "delivery": D}),
    "/guarded": (FIRST_DELTA, 2, {"first_token": D, "delivery": D}),
    "/{tenant}/zipped/chat": (FIRST_DELTA, 1, None),
    "/japanese": (json.dumps("パリ"), 1, {"first_token": D}),
    "/html": ("<p>Paris</p>", 1, {"first_token": D}),
    "/structured": (FIRST_DELTA, 1, {"first_token": D, "delivery": D}),
}


@pytest.fixture(scope="module")
def fastapi(model, tmp_path_factory):
    with running(
        "uvicorn", "fastapi_service", model, tmp_path_factory.mktemp("uvicorn")
    ) as service:
        yield service


@pytest.mark.parametrize("route", SCENES)
def test_the_wait_is_the_users_and_each_delay_is_in_its_part(route, fastapi):
    word, calls, planted = SCENES[route]

    def check():
        stopwatch = fastapi.stopwatch(route.format(tenant="acme"), word)
        (turn,) = fastapi.turns(route)
        # Releases of the gzip middleware differ in how long they hold the answer.
        check_wait(turn, stopwatch, **planted or {"first_token": D, "delivery": stopwatch - D})
        found = figures(turn)
        assert (found["calls"], found["model"], found["http.route"]) == (calls, "answerer", route)

    at_best(check)


def test_each_message_on_a_socket_is_a_turn(fastapi):
    connect = need_sdk("websockets.sync.client").connect

    def check():
        stopwatches = []
        with connect(f"ws://127.0.0.1:{fastapi.port}/socket/lobby", proxy=None) as socket:
            for wait in (0, D):
                time.sleep(0.2)
                start = time.perf_counter()
                socket.send(json.dumps({"wait": wait}))
                while "delta" not in socket.recv():
                    pass
                stopwatches.append(time.perf_counter() - start)
                while "done" not in socket.recv():
                    pass
        first, second = fastapi.turns("/socket/{room}", 2)
        check_wait(first, stopwatches[0], first_token=D)
        check_wait(second, stopwatches[1], program=D, first_token=D)

    at_best(check)


def test_a_user_who_hangs_up_has_left(fastapi):
    def check():
        fastapi.hang_up("/slow", after=D)
        found = figures(*fastapi.turns("/slow"))
        assert (found["outcome"], found["calls"]) == ("left", 1)
        with tolerance():
            assert found["time_to_leave"] == pytest.approx(D, abs=0.05)
        assert "time_to_first_word" not in found

    at_best(check)


def test_a_hang_up_that_the_program_never_hears_of_is_seen(fastapi):
    fastapi.hang_up("/collected", after=D / 3)

    assert figures(*fastapi.turns("/collected"))["outcome"] == "left"


def test_a_user_who_leaves_before_any_stream_counts_once_the_route_has_had_a_turn(fastapi):
    route = "/many/chat/{number}"
    fastapi.stopwatch("/many/chat/0", FIRST_DELTA)
    fastapi.turns(route)
    fastapi.hang_up("/many/chat/0?wait=20", after=D)

    found = figures(*fastapi.turns(route))
    assert (found["outcome"], found["calls"]) == ("left", 0)


def test_200_requests_at_once_are_not_mixed_up_and_a_health_check_is_no_turn(fastapi):
    def ask(number):
        return fastapi.stopwatch(f"/many/chat/{number}", FIRST_DELTA)

    with ThreadPoolExecutor(200) as users:
        stopwatches = list(users.map(ask, range(200)))
    turns = {figures(turn)["model"]: turn for turn in fastapi.turns("/many/chat/{number}", 200)}
    spans = fastapi.spans()
    streams = {span["attributes"].get("gen_ai.request.model"): span for span in spans}

    for number, stopwatch in enumerate(stopwatches):
        turn, stream = turns[f"model-{number}"], streams[f"model-{number}"]
        found, first_token = figures(turn), stream["attributes"]["firsttoken.time_to_first_token"]
        assert (found["calls"], turn["traceId"]) == (1, stream["traceId"])
        assert D * (1 + number % 4) <= found["wait.first_token"] == pytest.approx(first_token)
        assert first_token <= found["time_to_first_word"] <= stopwatch
    assert "turn /health" not in {span["name"] for span in spans}


@pytest.mark.parametrize(
    ("server", "framework"),
    [
        *((f"gunicorn{kind}", "flask") for kind in ("", "-threads", "-gevent")),
        *((f"gunicorn{kind}", "django") for kind in ("", "-threads", "-gevent")),
        ("hypercorn", "fastapi"),
    ],
)
def test_other_servers_and_frameworks(server, framework, model, tmp_path):
    if sys.platform != "linux":
        pytest.skip(does_not_apply("a hang-up is looked for on Linux only"))
    for package in (framework, *server.replace("-threads", "").split("-")):
        need_sdk(package)
    path, route = {
        "flask": ("/chat/7", "/chat/<int:number>"),
        "django": ("/chat/7", "chat/<int:number>"),
        "fastapi": ("/threaded", "/threaded"),
    }[framework]
    with running(server, f"{framework}_service", model, tmp_path) as service:

        def check():
            stopwatch = service.stopwatch(path, FIRST_DELTA)
            check_wait(*service.turns(route), stopwatch, **EACH_PART)

        at_best(check)
        service.hang_up(path, after=2.5 * D)
        assert figures(*service.turns(route))["outcome"] == "left"
        assert not [span for span in service.spans() if span["name"].startswith("turn /health")]


@pytest.mark.parametrize(
    "method",
    [
        "gunicorn.workers.sync:SyncWorker.run",
        "gunicorn.workers.gthread:ThreadWorker.run",
        "django.core.handlers.wsgi:WSGIHandler.__call__",
        "django.core.handlers.asgi:ASGIHandler.__call__",
    ],
)
def test_a_module_that_imports_another_of_ours_is_hooked_once(method):
    need_sdk(method.partition(".")[0])
    source = f"""
import firsttoken, pkgutil
firsttoken.TurnInstrumentor().instrument()
method = pkgutil.resolve_name("{method}")
print(hasattr(method, "__wrapped__"), hasattr(method.__wrapped__, "__wrapped__"))
"""

    assert run([sys.executable, "-c", source], None, NO_EXPORT).stdout == "True False\n"
