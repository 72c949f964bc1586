import asyncio
import json

from fastapi import APIRouter, FastAPI, WebSocket
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import StreamingResponse

from tests.turns.services import common
from tests.turns.services.common import DELAY, WORDS, asking, async_client, event

app, router, zipped = FastAPI(), APIRouter(), FastAPI()
zipped.add_middleware(GZipMiddleware, minimum_size=1)


async def deltas(*script, **options):
    stream = await async_client.chat.completions.create(**asking(*script, **options), stream=True)
    async with stream:
        async for chunk in stream:
            if chunk.choices:
                yield chunk.choices[0].delta


async def texts(*script, **options):
    async for delta in deltas(*script, **options):
        if delta.content:
            yield delta.content


async def whole(*script, **options):
    return "".join([text async for text in texts(*script, **options)])


def streams(frames):
    """Serves an async generator's events under its own name."""

    @app.get(f"/{frames.__name__}")
    async def endpoint():
        return StreamingResponse(frames(), media_type="text/event-stream")


@app.get("/health")
async def health():
    return {"status": "ok"}


@streams
async def relay():
    yield event(status="Paris")
    async for text in texts(DELAY, *WORDS):
        yield event(delta=text)


@app.get("/threaded")
def threaded():
    return StreamingResponse(common.retrieve_and_answer(), media_type="text/event-stream")


@app.get("/collected")
async def collected():
    return {"answer": await whole(DELAY, WORDS[0], DELAY - 0.01, "".join(WORDS[1:]))}


@streams
async def retrieval():
    await async_client.embeddings.create(model="embedder", input=json.dumps([DELAY]))
    await asyncio.sleep(DELAY)
    await async_client.chat.completions.create(**asking(DELAY, model="guard"))
    async for text in texts(DELAY, *WORDS):
        yield event(delta=text)


@streams
async def agent():
    for _ in range(2):
        await whole(DELAY, {"tool": "look_up"}, model="planner")
        yield event(type="tool", name="look_up")
        await asyncio.sleep(DELAY / 2)
    async for text in texts(DELAY, *WORDS):
        yield event(delta=text)


@streams
async def rewriting():
    question = await whole(DELAY, "Paris is the what?", model="rewriter")
    yield f"data: {question}\n\n"
    async for text in texts(DELAY, *WORDS):
        yield f"data: {text}\n\n"


@streams
async def reasoning():
    async for delta in deltas(DELAY, {"think": "Paris is"}, DELAY, *WORDS):
        yield event(delta=delta.content, thought=getattr(delta, "reasoning_content", None))


@streams
async def sentences():
    sentence = ""
    async for text in texts(DELAY, WORDS[0], DELAY - 0.03, *WORDS[1:]):
        sentence += text
        yield ": ping\n\n" + event(type="typing")
        if sentence.endswith("."):
            yield event(text=sentence)
            sentence = ""


@streams
async def guarded():
    verdict = asyncio.create_task(whole(2 * DELAY, "Paris is safe", model="guard"))
    async for text in texts(DELAY, *WORDS):
        await verdict
        yield event(delta=text)


@zipped.get("/chat")
async def gzipped():
    async def lines():
        yield json.dumps({"status": "Searching"}) + "\n"
        async for text in texts(DELAY, *WORDS):
            yield json.dumps({"delta": text}) + "\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")


@streams
async def japanese():
    yield event(status="検索中")
    async for text in texts(DELAY, "パリ", "は", "フランスの", "首都です。"):
        yield event(delta=text)


@streams
async def html():
    so_far = ""
    yield "data: <p>Paris?</p>\n\n"
    async for text in texts(DELAY, *WORDS):
        so_far += text
        yield f"data: <div id='chat'><p>{so_far}</p></div>\n\n"


@streams
async def structured():
    seen = ""
    async for text in texts(
        DELAY, '{"topic": "Geography",', DELAY - 0.02, ' "answer": "', *WORDS, '"}'
    ):
        if '"answer": "' in seen and text != '"}':
            yield event(delta=text)
        seen += text


@streams
async def slow():
    yield event(status="Searching")
    async for text in texts(20, *WORDS):
        yield event(delta=text)


@router.get("/chat/{number}")
async def one_of_many(number: int, wait: float = 0):
    async def frames():
        await asyncio.sleep(wait)
        async for text in texts(DELAY * (1 + number % 4), *WORDS[:4], model=f"model-{number}"):
            yield event(delta=text)

    return StreamingResponse(frames(), media_type="text/event-stream")


@app.websocket("/socket/{room}")
async def socket(websocket: WebSocket, room: str):
    await websocket.accept()
    async for message in websocket.iter_json():
        await websocket.send_json({"type": "status", "text": "Paris"})
        await asyncio.sleep(message["wait"])
        async for text in texts(DELAY, *WORDS):
            await websocket.send_json({"delta": text})
        await websocket.send_json({"type": "done"})


app.include_router(router, prefix="/many")
app.mount("/{tenant}/zipped", zipped)
