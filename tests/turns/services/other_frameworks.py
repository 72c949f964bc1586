"""One answer in each ASGI framework that has a hook of its own, besides FastAPI."""

import os

from tests.turns.services.common import DELAY, WORDS, event
from tests.turns.services.fastapi_service import texts


async def frames():
    async for text in texts(DELAY, *WORDS):
        yield event(delta=text)


if os.environ["FRAMEWORK"] == "litestar":
    import litestar
    from litestar.response import Stream

    @litestar.get("/chat/{number:int}")
    async def chat(number: int) -> Stream:
        return Stream(frames())

    app = litestar.Litestar([chat])
elif os.environ["FRAMEWORK"] == "quart":
    import quart

    async def view(number):
        return frames()

    app = quart.Quart(__name__)
    app.add_url_rule("/chat/<int:number>", view_func=view)
else:
    from django.core.asgi import get_asgi_application
    from django.http import StreamingHttpResponse
    from django.urls import path

    from tests.turns.services import django_service

    async def view(request, number):
        return StreamingHttpResponse(frames())

    django_service.urlpatterns.insert(0, path("chat/<int:number>", view))
    app = get_asgi_application()
