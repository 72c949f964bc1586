import asyncio
import functools

from fastapi import Depends, FastAPI
from fastapi.responses import StreamingResponse

from tests.turns.services import slow_places
from tests.turns.services.slow_places import InAThread, OnALoop, answer, load_history, search

app, behind_middleware = FastAPI(), FastAPI()
app.mount("/behind", behind_middleware)
stream = functools.partial(StreamingResponse, media_type="text/event-stream")


@behind_middleware.middleware("http")
async def check_quota(request, call_next):
    await asyncio.sleep(slow_places.DELAY)
    return await call_next(request)


@app.get("/health")
async def health():
    return "ok"


@app.get("/loop/{scene}")
async def on_a_loop(scene: str):
    await getattr(OnALoop, scene)()
    return stream(answer())


@app.get("/thread/{scene}")
def in_a_thread(scene: str):
    getattr(InAThread, scene, InAThread.nothing)()
    return stream(slow_places.answer_in_a_thread(scene))


@app.get("/crowd/one")
async def one_of_a_crowd():
    await asyncio.gather(search(1.5), slow_places.beside(slow_places.SHORT))
    return stream(answer())


@app.get("/crowd/other")
async def other_of_a_crowd():
    await asyncio.gather(load_history(1.5), slow_places.beside(slow_places.SHORT))
    return stream(answer())


@app.get("/body")
async def in_the_body():
    async def body():
        await search()
        yield "event: status\n\n"
        await load_history()
        async for piece in answer():
            yield piece

    return stream(body())


async def current_user():
    await asyncio.sleep(slow_places.DELAY)


@app.get("/dependency", dependencies=[Depends(current_user)])
async def with_a_dependency():
    return stream(answer())


@app.get("/guard")
@behind_middleware.get("/guard")
async def guarded():
    async def body():
        pieces = answer()
        first = await anext(pieces)
        await search()
        yield first
        async for piece in pieces:
            yield piece

    return stream(body())


@app.get("/slow-model")
async def slow_model():
    return stream(answer(slow_places.LONG, *slow_places.WORDS))


@app.get("/hog")
async def hog():
    slow_places.rerank(slow_places.LONG)


@functools.cache
def questions():
    async def work():
        while True:
            question, pieces = await waiting.get()
            await search()
            async for piece in answer(*question):
                pieces.put_nowait(piece)
            pieces.put_nowait(None)

    waiting = asyncio.Queue()
    slow_places.forget(work())
    return waiting


@app.get("/start-worker")
async def start_worker():
    questions()


@app.post("/worker")
async def by_a_worker(question: list[str]):
    async def body():
        while piece := await pieces.get():
            yield piece

    questions().put_nowait((question, pieces := asyncio.Queue()))
    return stream(body())
