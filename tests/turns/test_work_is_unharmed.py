"""Tasks, threads and pools behave inside a turn as they do without us."""

import asyncio
import contextvars
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import firsttoken
from firsttoken.calls.listeners import current_listener
from tests.support.must_run import does_not_apply, need_sdk
from tests.support.telemetry import until

MINE = contextvars.ContextVar("mine", default="unset")


@pytest.fixture(autouse=True)
def in_a_turn(telemetry):
    with firsttoken.start_turn("work", **telemetry.providers):
        yield


async def nothing():
    return MINE.get()


@pytest.mark.parametrize("kind", ["asyncio", "uvloop"])
def test_a_task_factory_gets_the_arguments_that_it_would_have(kind):
    async def main():
        def factory(loop, coroutine, **options):
            given.append({name for name, value in options.items() if value is not None})
            return asyncio.Task(coroutine, loop=loop, **options)

        loop, given = asyncio.get_running_loop(), []
        loop.set_task_factory(factory)
        MINE.set("the parent's")
        value = await asyncio.create_task(nothing())
        assert (loop.get_task_factory(), given, value) == (factory, [set()], "the parent's")
        loop.set_task_factory(None)

    need_sdk(kind).run(main())


async def test_an_eager_task_runs_at_once():
    if sys.version_info < (3, 12):
        pytest.skip(does_not_apply("eager tasks came with Python 3.12"))
    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)

    assert asyncio.create_task(nothing()).result() == "unset"


async def test_in_debug_mode_a_task_tells_the_programs_line_and_is_not_kept_alive():
    loop = asyncio.get_running_loop()
    loop.set_debug(True)
    task = loop.create_task(nothing())
    assert f"created at {__file__}" in repr(task)
    await task
    held = weakref.ref(task)
    del task

    await until(lambda: held() is None)  # The sampler may be looking at it just now.


async def test_a_thread_subclass_keeps_its_run_and_gets_no_variable_of_the_programs():
    class Worker(threading.Thread):
        def run(self):
            self.seen = MINE.get(), "run" in vars(self), current_listener.get() is not None

    inherited = "the parent's" if getattr(sys.flags, "thread_inherit_context", 0) else "unset"
    token = MINE.set("the parent's")
    (worker := Worker()).start()
    worker.join()
    MINE.reset(token)
    assert worker.seen == (inherited, False, True)
    with pytest.raises(RuntimeError, match="only be started once"):
        worker.start()

    held = weakref.ref(worker)
    gc.disable()
    try:
        del worker
        await until(lambda: held() is None)  # A sample that is being taken holds it for a moment.
    finally:
        gc.enable()


def test_a_run_that_is_set_on_a_thread_stays():
    thread, calls = threading.Thread(), []
    thread.run = own = lambda: calls.append(1)
    thread.start()
    thread.join()

    assert (thread.run, calls) == (own, [1])


def test_a_pools_jobs_share_their_threads_variables_and_leave_no_turn_behind():
    with ThreadPoolExecutor(1, initializer=MINE.set, initargs=("the pool's",)) as pool:
        assert pool.submit(MINE.get).result() == "the pool's"
        assert pool.submit(dict, fn=1, function=2, self=3).result() == {
            "fn": 1,
            "function": 2,
            "self": 3,
        }
        assert isinstance(pool.submit(int, "x").exception(), ValueError)
        assert pool.submit(current_listener.get).result() is current_listener.get()
        assert contextvars.Context().run(pool.submit, current_listener.get).result() is None
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(int)
