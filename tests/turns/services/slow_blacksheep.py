"""A planted delay behind a framework whose coroutines are compiled with Cython."""

from blacksheep import Application, Response, StreamedContent

from tests.turns.services.common import DELAY, WORDS, event
from tests.turns.services.fastapi_service import texts
from tests.turns.services.slow_places import load_history, search

app = Application()


@app.router.get("/chat")
async def chat():
    async def frames():
        await search()
        async for text in texts(DELAY, *WORDS):
            yield event(delta=text).encode()

    await load_history()
    return Response(200, content=StreamedContent(b"text/event-stream", frames))
