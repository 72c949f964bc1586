"""A service with delays planted in known functions. Each scene is one way to wait for them."""

import asyncio
import concurrent.futures
import functools
import json
import os
import queue
import threading
import time
import urllib.request

from tests.turns.model_server import DELAY
from tests.turns.services.common import WORDS, asking, async_client, client, event, texts

SHORT, LONG = DELAY / 3, 2 * DELAY
pool = concurrent.futures.ThreadPoolExecutor(8)
narrow_pool = concurrent.futures.ThreadPoolExecutor(1)
in_background = set()


async def search(seconds=DELAY):
    await asyncio.sleep(seconds)


async def load_history(seconds=DELAY):
    await asyncio.sleep(seconds)


async def beside(seconds=DELAY):
    await asyncio.sleep(seconds)


def read_file(seconds=DELAY):
    time.sleep(seconds)


def beside_in_a_thread(seconds=DELAY):
    time.sleep(seconds)


def rerank(seconds=DELAY):
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        pass


def fetch():
    body = json.dumps({"input": json.dumps([DELAY])}).encode()
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())
    with opener.open(f"{os.environ['MODEL_URL']}/slow", body) as response:
        response.read()


async def title(seconds=DELAY):
    await async_client.chat.completions.create(**asking(seconds, model="titler"))


async def answer(*script):
    stream = await async_client.chat.completions.create(**asking(*script or WORDS), stream=True)
    async for chunk in stream:
        if chunk.choices and chunk.choices[0].delta.content:
            yield event(delta=chunk.choices[0].delta.content)


def forget(work):
    in_background.add(task := asyncio.create_task(work))
    task.add_done_callback(in_background.discard)


class OnALoop:
    async def nothing():
        pass

    async def in_order():
        await search()
        await load_history()

    async def short_and_long():
        await asyncio.gather(beside(SHORT), search())

    async def chains():
        async def slow():
            await search()
            await load_history()

        async def quick():
            await beside()
            await beside(SHORT)

        await asyncio.gather(quick(), slow())

    async def task_group():
        import anyio

        async with getattr(asyncio, "TaskGroup", anyio.create_task_group)() as group:
            for work in (functools.partial(beside, SHORT), search):
                group.start_soon(work) if hasattr(group, "start_soon") else group.create_task(
                    work()
                )

    async def race():
        async def first_of(*work):
            tasks = list(map(asyncio.create_task, work))
            _, losers = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for loser in losers:
                loser.cancel()

        await first_of(beside(5), search(), beside(5))
        await load_history()

    async def awaited_late():
        task = asyncio.create_task(search(LONG))
        await beside()
        await task

    async def done_before_it_is_awaited():
        task = asyncio.create_task(beside(SHORT))
        await search()
        await task

    async def never_awaited():
        forget(beside())
        await search()

    async def never_awaited_beside_gather():
        forget(beside())
        await asyncio.gather(search(), beside(SHORT))

    async def timeout():
        try:
            await asyncio.wait_for(search(5), DELAY)
        except asyncio.TimeoutError:
            await load_history()

    async def through_a_queue():
        async def produce():
            await search()
            found.put_nowait(None)
            await beside()

        found = asyncio.Queue()
        forget(produce())
        await found.get()

    async def to_thread():
        await asyncio.gather(
            asyncio.to_thread(read_file), asyncio.to_thread(beside_in_a_thread, SHORT)
        )
        await asyncio.to_thread(rerank)

    async def bare_job():
        await asyncio.to_thread(time.sleep, DELAY)

    async def full_pool():
        narrow_pool.submit(beside_in_a_thread)
        await asyncio.get_running_loop().run_in_executor(narrow_pool, read_file)

    async def cpu():
        rerank()

    async def blocking_http():
        fetch()

    async def title_in_background():
        forget(title())
        await search()

    async def title_awaited():
        await asyncio.gather(title(), beside(SHORT))
        await search()

    async def title_outlasted():
        await asyncio.gather(title(SHORT), search())

    async def waits_long():
        await search(LONG)

    async def database():
        import sqlalchemy

        async with _engine().connect() as connection:
            await connection.execute(sqlalchemy.text(f"select pause({DELAY})"))

    async def graph():
        await _graph(_search_node, _beside_node).ainvoke({})


@functools.cache
def _engine():
    import sqlalchemy
    from sqlalchemy.ext.asyncio import create_async_engine

    engine = create_async_engine("sqlite+aiosqlite://")
    sqlalchemy.event.listen(
        engine.sync_engine, "connect", lambda made, _: made.create_function("pause", 1, time.sleep)
    )
    return engine


async def _search_node(state):
    await search()


async def _beside_node(state):
    await beside(SHORT)


@functools.cache
def _graph(slow, quick):
    from langgraph.graph import START, StateGraph

    graph = StateGraph(dict)
    for name, node in (("quick", quick), ("slow", slow), ("after", slow)):
        graph.add_node(name, node)
    graph.add_edge(START, "quick").add_edge(START, "slow").add_edge(["quick", "slow"], "after")
    return graph.compile()


def _read_node(state):
    read_file()


def _quick_node(state):
    beside_in_a_thread(SHORT)


class InAThread:
    def nothing():
        pass

    def in_order():
        read_file()
        rerank()
        fetch()

    def futures():
        for future in [pool.submit(beside_in_a_thread, SHORT), pool.submit(read_file)]:
            future.result()

    def first_future():
        futures = [pool.submit(beside_in_a_thread, LONG), pool.submit(read_file)]
        next(concurrent.futures.as_completed(futures))

    def awaited_late():
        future = pool.submit(read_file, LONG)
        beside_in_a_thread()
        future.result()

    def own_thread():
        thread = threading.Thread(target=read_file)
        thread.start()
        thread.join()

    def through_a_queue():
        def produce():
            read_file()
            found.put(None)
            beside_in_a_thread()

        found = queue.Queue()
        threading.Thread(target=produce).start()
        found.get()

    def own_loop():
        asyncio.run(OnALoop.short_and_long())

    def title_in_background():
        pool.submit(client.chat.completions.create, **asking(DELAY, model="titler"))
        read_file()

    def graph():
        _graph(_read_node, _quick_node).invoke({})


def answer_in_a_thread(scene):
    if scene == "in_the_body":
        read_file()
    pieces = texts(*WORDS)
    if scene == "guard":
        pieces = [next(pieces), *(read_file() or pieces)]
    for text in pieces:
        yield event(delta=text)
