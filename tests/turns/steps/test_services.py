"""Planted delays in unchanged services. Each server runs once, for all of its scenes."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.must_run import need_sdk
from tests.support.program import ROOT
from tests.turns.running import SERVERS, figures, running
from tests.turns.steps.scenes import D, check_steps, play, steps_of, warm_up

for package in ("openai", "fastapi", "uvicorn"):
    need_sdk(package)

LOOP, THREAD, FLASK = "/loop/{scene}", "/thread/{scene}", "/thread/<scene>"
SEARCH, HISTORY, FILE = ("search", "waiting"), ("load_history", "waiting"), ("read_file", "waiting")
RERANK, FETCH = ("rerank", "running"), ("fetch", "waiting")
SOURCE = "tests/turns/services/slow_places.py"

ON_A_LOOP = {
    "in_order": {SEARCH: D, HISTORY: D},
    "short_and_long": {SEARCH: D},
    "chains": {SEARCH: D, HISTORY: D},
    "task_group": {SEARCH: D},
    "race": {SEARCH: D, HISTORY: D},
    "awaited_late": {SEARCH: 2 * D},
    "done_before_it_is_awaited": {SEARCH: D},
    "never_awaited": {SEARCH: D},
    "never_awaited_beside_gather": {SEARCH: D},
    "timeout": {SEARCH: D, HISTORY: D},
    "through_a_queue": {SEARCH: D},
    "to_thread": {FILE: D, RERANK: D},
    "bare_job": {("bare_job", "waiting"): D},
    "full_pool": {("read_file", "queued"): D, FILE: D},
    "cpu": {RERANK: D},
    "blocking_http": {FETCH: D},
    "title_in_background": {SEARCH: D},
    "title_outlasted": {SEARCH: D},
}
IN_A_THREAD = {
    "in_order": {FILE: D, RERANK: D, FETCH: D},
    "futures": {FILE: D},
    "first_future": {FILE: D},
    "awaited_late": {FILE: 2 * D},
    "own_thread": {FILE: D},
    "through_a_queue": {FILE: D},
    "own_loop": {SEARCH: D},
    "title_in_background": {FILE: D},
    "in_the_body": {FILE: D},
    "guard": {FILE: D},
}


@pytest.fixture(scope="module", params=["asyncio", "uvloop"])
def service(request, model, tmp_path_factory):
    need_sdk(request.param)
    server = f"{SERVERS['uvicorn']} --loop {request.param}"
    with running(server, "slow_fastapi", model, tmp_path_factory.mktemp("asgi")) as service:
        play(service, "/loop/in_order", LOOP)
        warm_up(service, ("/loop/title_awaited", LOOP), ("/thread/nothing", THREAD))
        yield service


@pytest.fixture(scope="module", params=["gunicorn", "gunicorn-threads"])
def wsgi_service(request, model, tmp_path_factory):
    need_sdk("flask"), need_sdk("gunicorn")
    with running(request.param, "slow_flask", model, tmp_path_factory.mktemp("wsgi")) as service:
        warm_up(service, ("/thread/nothing", FLASK))
        yield service


@pytest.mark.parametrize("scene", ON_A_LOOP)
def test_on_a_loop(service, scene):
    steps = check_steps(service, play(service, f"/loop/{scene}", LOOP), ON_A_LOOP[scene])

    for step in steps.values():
        assert step.get("blocks_loop", False) == (scene in ("cpu", "blocking_http"))


@pytest.mark.parametrize("scene", ["in_order", "futures", "in_the_body", "guard"])
def test_in_a_thread_of_the_frameworks(service, scene):
    steps = check_steps(service, play(service, f"/thread/{scene}", THREAD), IN_A_THREAD[scene])

    assert not any(step.get("blocks_loop") for step in steps.values())


@pytest.mark.parametrize("scene", IN_A_THREAD)
def test_in_a_worker_of_gunicorns(wsgi_service, scene):
    check_steps(wsgi_service, play(wsgi_service, f"/thread/{scene}", FLASK), IN_A_THREAD[scene])


@pytest.mark.parametrize(
    ("route", "planted"),
    [
        ("/body", {SEARCH: D, HISTORY: D}),
        ("/dependency", {("current_user", "waiting"): D}),
        ("/guard", {SEARCH: D}),
        ("/behind/guard", {("check_quota", "waiting"): D, SEARCH: D}),
    ],
)
def test_around_the_handler_from_a_routes_first_request(service, route, planted):
    check_steps(service, play(service, route, route), planted)


def test_a_step_gives_its_module_file_line_and_library(service):
    (step,) = check_steps(service, play(service, "/loop/blocking_http", LOOP), {FETCH: D}).values()

    assert step["code.function.name"] == "tests.turns.services.slow_places.fetch"
    assert (step["code.file.path"], step["library"]) == (SOURCE, "urllib")
    assert "opener.open(" in (ROOT / SOURCE).read_text().splitlines()[step["code.line.number"] - 1]


def test_a_call_on_the_path_is_an_earlier_call_and_no_step(service):
    check_steps(service, play(service, "/loop/title_awaited", LOOP), {SEARCH: D}, earlier_calls=D)


def hog_after(service, seconds, pool):
    return pool.submit(lambda: (time.sleep(seconds), service.stopwatch("/hog", "null")))


def test_another_request_that_holds_the_loop_is_named_from_when_it_took_it(service):
    with ThreadPoolExecutor() as pool:
        hog_after(service, D + D / 3, pool)
        turn = play(service, "/loop/waits_long", LOOP)

    steps = check_steps(service, turn, {SEARCH: D + D / 3, ("rerank", "held_up"): 2 * D})
    assert steps["rerank", "held_up"]["blocks_loop"] is True


def test_a_stream_names_the_function_that_blocked_its_loop(service):
    with ThreadPoolExecutor() as pool:
        hog_after(service, D, pool)
        turn = play(service, "/slow-model", "/slow-model")

    stream_id = turn["events"]["firsttoken.turn.call"]["span_id"]
    (stream,) = [span for span in service.spans() if span["spanId"] == stream_id]
    blocked_by = stream["attributes"]["firsttoken.loop_blocked_by"]
    assert blocked_by == "tests.turns.services.slow_places.rerank"


def test_fifty_turns_at_once_are_not_mixed_up(service):
    with ThreadPoolExecutor(50) as pool:
        # Until a route has had a turn, only its first 20 requests are sampled.
        list(pool.map(lambda route: play(service, route, route), ["/crowd/one", "/crowd/other"]))
        list(pool.map(service.stopwatch, ["/crowd/one", "/crowd/other"] * 25, ["Paris"] * 50))

    for route, own, others in (
        ("one", "search", "load_history"),
        ("other", "load_history", "search"),
    ):
        for turn in service.turns(f"/crowd/{route}", 25):
            steps = [step for step in steps_of(service, turn) if step["state"] != "held_up"]
            names = [step["code.function.name"].rpartition(".")[2] for step in steps]
            assert own in names
            assert not {others, "beside"} & set(names)
            assert sum(s["duration"] for s in steps) <= figures(turn)["time_to_first_word"]


def test_the_wait_for_a_shared_worker_is_queued_and_its_work_is_named(service):
    def ask(word, after=0):
        time.sleep(after)
        service.stopwatch("/worker", word, json.dumps([f"{word} is the answer.", " It is so."]))

    service.stopwatch("/start-worker", "null")
    ask("Nothing")  # Its first call shows that it is a worker.
    service.turns("/worker")
    with ThreadPoolExecutor() as pool:
        list(pool.map(ask, ["Paris", "London"], [0, D / 3]))

    first, second = sorted(service.turns("/worker", 2), key=lambda turn: turn["startTimeUnixNano"])
    check_steps(service, first, {SEARCH: D})
    ahead = (int(first["endTimeUnixNano"]) - int(second["startTimeUnixNano"])) / 1e9
    planted = {("work", "queued"): ahead, SEARCH: D}
    check_steps(service, second, planted, names=("work", "search"))


@pytest.mark.only_in("turns-protocols")
def test_async_sqlalchemy(service):
    need_sdk("sqlalchemy"), need_sdk("aiosqlite")
    play(service, "/loop/database", LOOP)
    planted = {("database", "waiting"): D}
    (step,) = check_steps(service, play(service, "/loop/database", LOOP), planted).values()

    assert step["library"] == "sqlalchemy"


@pytest.mark.only_in("turns-protocols")
def test_parallel_nodes_of_langgraph(service):
    need_sdk("langgraph")
    warm_up(service, ("/loop/graph", LOOP), ("/thread/graph", THREAD))

    check_steps(service, play(service, "/loop/graph", LOOP), {SEARCH: 2 * D})
    check_steps(service, play(service, "/thread/graph", THREAD), {FILE: 2 * D})


@pytest.mark.parametrize(
    ("server", "name", "path", "route", "needs"),
    [
        ("gunicorn-gevent", "slow_flask", "/thread/in_the_body", FLASK, "gevent"),
        (f"{SERVERS['hypercorn']} -k trio", "slow_fastapi", "/thread/in_the_body", THREAD, "trio"),
    ],
    ids=["gevent", "trio"],
)
def test_there_are_no_steps_where_frames_would_mislead(
    model, tmp_path, server, name, path, route, needs
):
    need_sdk(needs)
    with running(server, name, model, tmp_path) as service:
        turn = play(service, path, route)

    assert figures(turn)["wait.program"] >= D
    assert steps_of(service, turn) == []
