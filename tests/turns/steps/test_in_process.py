"""The metrics, the setting, which requests are sampled, and what the sampler leaves alone."""

import asyncio
import gc
import json
import sys
import threading
import time
import weakref

import pytest

import firsttoken
from firsttoken.turns.steps import recordings, routes, stacks
from firsttoken.turns.steps.sampler import sampler
from tests.support.pauses import tolerance
from tests.support.program import run, write_program
from tests.support.telemetry import until

DELAY = 0.2


@pytest.fixture(autouse=True)
def nothing_is_known():
    recordings.forget_all()


async def search(seconds=DELAY):
    await asyncio.sleep(seconds)


def turn(telemetry, route="/chat"):
    return firsttoken.start_turn(route, **telemetry.providers)


def answer(telemetry):
    for _ in firsttoken.observe(["Paris"], **telemetry.providers):
        firsttoken.record_first_word()


def turns(telemetry):
    return [span for span in telemetry.spans if span.name.startswith("turn")]


def functions(span):
    steps = [event for event in span.events if event.name == "firsttoken.turn.step"]
    return [step.attributes["code.function.name"].rpartition(".")[2] for step in steps]


def series(telemetry, name):
    return {
        (p.attributes.get("code.function.name"), p.attributes.get("state")): p.value
        for p in telemetry.points(name)
    }


async def test_the_counter_has_each_functions_seconds(telemetry):
    for _ in range(2):
        with turn(telemetry):
            await search()
            answer(telemetry)

    seconds = series(telemetry, "firsttoken.turn.step.time")[f"{__name__}.search", "waiting"]
    assert {p.attributes["http.route"] for p in telemetry.points("firsttoken.turn.step.time")} == {
        "/chat"
    }
    with tolerance():
        assert seconds == pytest.approx(2 * DELAY, abs=0.1)


class ForeignFuture:
    """As a server in Rust makes them: no weak references, and methods for its own thread only."""

    __slots__ = ("_asyncio_future_blocking", "_real", "threads")

    def __init__(self, real):
        self._real, self.threads, self._asyncio_future_blocking = real, set(), False

    def __await__(self):
        self._asyncio_future_blocking = True
        yield self

    def get_loop(self):
        return self._real.get_loop()

    def add_done_callback(self, callback, *, context=None):
        self._real.add_done_callback(callback, context=context)

    def done(self):
        self.threads.add(threading.get_ident())
        return self._real.done()

    cancelled = done


async def test_a_wait_for_another_librarys_future_is_a_step_and_calls_none_of_it(telemetry):
    real = asyncio.get_running_loop().create_future()
    future = ForeignFuture(real)

    with turn(telemetry):
        real.get_loop().call_later(DELAY, real.set_result, None)
        await future
        answer(telemetry)

    assert future.threads == set()
    with tolerance():
        assert functions(turns(telemetry)[0]) == ["__await__"]


async def test_past_twenty_functions_of_a_route_the_rest_are_other(telemetry):
    async def ask(number):
        made = {"__name__": __name__, "asyncio": asyncio}
        exec(compile(f"async def f{number}(): await asyncio.sleep(0.4)", __file__, "exec"), made)
        with turn(telemetry):
            await made[f"f{number}"]()
            answer(telemetry)

    with turn(telemetry):
        answer(telemetry)
    await asyncio.gather(*map(ask, range(23)))

    names = {name for name, _ in series(telemetry, "firsttoken.turn.step.time")}
    assert len(names) == 21
    assert "_OTHER" in names


async def test_an_open_turn_says_where_it_is_once_it_has_stalled(telemetry, monkeypatch):
    monkeypatch.setenv("FIRSTTOKEN_STALL_SECONDS", "0.4")
    with turn(telemetry):
        answer(telemetry)
    app = firsttoken.ASGITurnMiddleware(
        lambda *_: asyncio.gather(search(60)), **telemetry.providers
    )
    scope = {"type": "http", "method": "", "path": "/chat", "path_template": "/chat"}
    task = asyncio.create_task(app(scope, None, None))
    await asyncio.sleep(0)
    assert series(telemetry, "firsttoken.turns.open") == {(None, None): 1}

    stuck = {(None, None): 0, (f"{__name__}.search", None): 1}
    for _ in range(100):
        await asyncio.sleep(0.1)
        if (found := series(telemetry, "firsttoken.turns.open")) == stuck:
            break
    assert found == stuck
    task.cancel()
    await asyncio.wait([task])
    assert series(telemetry, "firsttoken.turns.open") == dict.fromkeys(stuck, 0)


async def test_without_steps_earlier_calls_are_those_that_ended_first(telemetry, monkeypatch):
    monkeypatch.setenv("FIRSTTOKEN_STEPS", "false")
    with turn(telemetry):
        goes_on = firsttoken.start_generation(model="titler", **telemetry.providers)
        await search()
        with firsttoken.start_generation(model="planner", **telemetry.providers):
            await search()
        answer(telemetry)
        goes_on.end()

    (span,) = turns(telemetry)
    (planner,) = [each for each in telemetry.spans if each.name.endswith("planner")]
    assert functions(span) == []
    assert span.attributes["firsttoken.turn.wait.program"] >= DELAY
    assert span.attributes["firsttoken.turn.wait.earlier_calls"] == pytest.approx(
        (planner.end_time - planner.start_time) / 1e9, abs=0.001
    )


@pytest.mark.parametrize(("before", "first"), [(19, True), (20, False)])
async def test_a_route_is_sampled_twenty_times_and_then_after_a_turn(telemetry, before, first):
    for _ in range(before):
        with turn(telemetry):
            pass
    for _ in range(2):
        with turn(telemetry):
            await search()
            answer(telemetry)

    assert ["search" in functions(span) for span in turns(telemetry)] == [first, True]


def wait_until_asleep():
    deadline = time.monotonic() + 10
    while (sampler.subjects or sampler._is_awake) and time.monotonic() < deadline:
        time.sleep(0.01)
    return not sampler.subjects and not sampler._is_awake


def test_a_first_request_is_sampled_for_a_limited_time(telemetry, monkeypatch):
    monkeypatch.setattr(recordings, "LONGEST_TRIAL_SECONDS", 0.05)
    with turn(telemetry, "/events"):
        assert sampler.subjects
        assert wait_until_asleep()


async def test_a_request_past_the_first_ones_does_not_wake_the_sampler(telemetry):
    seen = []

    async def health(scope, receive, send):
        scope["path_template"] = "/health"
        seen.append(any(subject.closed_at is None for subject in sampler.subjects.copy()))

    app = firsttoken.ASGITurnMiddleware(health, **telemetry.providers)
    for _ in range(routes.FIRST_REQUESTS + 2):
        await app({"type": "http", "method": "GET", "path": "/health"}, None, None)

    assert seen == [True] * routes.FIRST_REQUESTS + [False] * 2
    assert wait_until_asleep()


async def test_no_task_or_variable_is_kept_alive_or_changed(telemetry):
    class Held:
        pass

    async def work():
        held = Held()
        references.append(weakref.ref(held))
        await search()

    references = []
    gc.disable()
    try:
        with turn(telemetry):
            task = asyncio.create_task(work())
            await search(DELAY / 2)
            assert not task._callbacks
            await task
            references.append(weakref.ref(task))
            del task
            await search()
            assert [each() for each in references] == [None, None]
            assert (sys.getprofile(), gc.isenabled()) == (None, False)
            answer(telemetry)
    finally:
        gc.enable()


async def test_a_sampled_functions_variables_are_freed_without_the_collector(telemetry):
    class Secret:
        pass

    def work():
        secret = Secret()
        held.append(weakref.ref(secret))
        time.sleep(DELAY)

    held = []
    gc.disable()
    try:
        with turn(telemetry):
            await asyncio.to_thread(work)
            answer(telemetry)
        await until(lambda: held[0]() is None)
    finally:
        gc.enable()


def test_an_installed_package_that_serves_the_route_is_named(telemetry):
    def installed(package, code):
        made = {"__name__": f"{package}.core", "time": time}
        exec(compile(code, f"/env/site-packages/{package}/core.py", "exec"), made)
        return made["run"]

    driver = installed("driver", f"def run(): time.sleep({DELAY})")
    shop = installed("shop", "def run(query): query()")
    framework = installed("starlette", "def run(endpoint, query): endpoint(query)")
    with turn(telemetry):
        # A thread of its own, so that no frame of this test's is on the stack.
        thread = threading.Thread(target=framework, args=(shop, driver))
        thread.start()
        thread.join()
        found = [track for group in sampler.subjects.copy() for track in group.tracks()]
        answer(telemetry)

    places = {each.place for track in found for each in track.stretches if each.place}
    assert ("shop.core.run", "shop/core.py", 1, "driver") in {place[:4] for place in places}


FORKING = """
import json, os, time, firsttoken
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

provider, kept = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(kept))

def search():
    time.sleep(0.2)

def ask():
    with firsttoken.start_turn("/chat", tracer_provider=provider):
        search()
        for _ in firsttoken.observe(["Paris"], tracer_provider=provider):
            firsttoken.record_first_word()
    events = kept.get_finished_spans()[-1].events
    print(json.dumps([e.attributes.get("code.function.name") for e in events]), flush=True)

ask()
with firsttoken.start_turn("/chat", tracer_provider=provider):
    if os.fork() == 0:
        ask()
        os._exit(0)
    os.wait()
"""


def test_a_forked_child_has_a_sampler_of_its_own(tmp_path):
    done = run(write_program(tmp_path, FORKING), tmp_path)

    parent, child = map(json.loads, done.stdout.splitlines())
    assert "app.search" in parent
    assert "app.search" in child


@pytest.mark.parametrize("collects", [True, False])
def test_no_collection_can_start_while_python_3_11_makes_a_frames_object(collects):
    class Frame:
        f_code = search.__code__

        @property
        def f_back(self):
            could_collect.append(gc.isenabled())

    could_collect = []
    (gc.enable if collects else gc.disable)()
    try:
        stacks.frames_of_thread(Frame())
        assert gc.isenabled() is collects
    finally:
        gc.enable()
    assert could_collect == [collects and sys.version_info[:2] != (3, 11)]


READING_DURING_COLLECTIONS = """
import gc, threading, time
from firsttoken.turns.steps import stacks

def descend(depth):
    descend(depth - 1) if depth else time.sleep(0.0003)

def work():
    while True:
        descend(900)
        time.sleep(0.0003)

def let_others_run(phase, _):
    if phase == "start" and threading.current_thread() is threading.main_thread():
        time.sleep(0.0005)

(worker := threading.Thread(target=work, daemon=True)).start()
gc.callbacks.append(let_others_run)
gc.set_threshold(50, 10**9)
end = time.monotonic() + 3
while time.monotonic() < end:
    [frame.f_lineno for frame in stacks.frames_of_thread(stacks.innermost_frames()[worker.ident])]
gc.callbacks.clear()
"""


def test_reading_the_frames_of_a_thread_that_runs_on_does_not_crash(tmp_path):
    done = run(write_program(tmp_path, READING_DURING_COLLECTIONS), tmp_path)

    assert (done.returncode, done.stderr) == (0, "")
