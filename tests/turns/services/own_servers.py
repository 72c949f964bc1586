"""The same chat on aiohttp's server, on Tornado's and on Channels: `python -m` it with a name."""

import asyncio
import json
import sys

from tests.turns.services.common import DELAY, WORDS, asking, async_client, event


async def texts(question):
    await asyncio.sleep(DELAY)
    if question == "fail":
        raise LookupError
    request = asking(DELAY, *WORDS)
    async for chunk in await async_client.chat.completions.create(**request, stream=True):
        if chunk.choices and chunk.choices[0].delta.content:
            yield chunk.choices[0].delta.content


def on_aiohttp(port):
    from aiohttp import web

    async def chat(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        async for text in texts(request.match_info["question"]):
            await response.prepare(request)
            await response.write(event(delta=text).encode())
        return response

    async def talk(request):
        await (socket := web.WebSocketResponse()).prepare(request)
        async for message in socket:
            async for text in texts(message.data):
                await socket.send_json({"delta": text})
            await socket.send_str("done")
        return socket

    app = web.Application()
    app.add_routes([web.get("/chat/{question}", chat), web.get("/socket/{room}", talk)])
    web.run_app(app, host="127.0.0.1", port=port)


def on_tornado(port):
    from tornado import web, websocket

    class Chat(web.RequestHandler):
        async def get(self, question):
            self.set_header("content-type", "text/event-stream")
            async for text in texts(question):
                self.write(event(delta=text))
                await self.flush()

    class Talk(websocket.WebSocketHandler):
        async def on_message(self, message):
            async for text in texts(message):
                await self.write_message({"delta": text})
            await self.write_message("done")

    async def main():
        app = web.Application([(r"/chat/(\w+)", Chat), (r"/socket/\w+", Talk)])
        app.listen(port, "127.0.0.1")
        await asyncio.Event().wait()

    asyncio.run(main())


def on_daphne(port):
    from daphne.server import Server
    from django.conf import settings

    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="made-up")
    from channels.generic.websocket import AsyncWebsocketConsumer
    from channels.routing import ProtocolTypeRouter, URLRouter
    from django.core.asgi import get_asgi_application
    from django.http import StreamingHttpResponse
    from django.urls import path

    async def chat(request, question):
        events = (event(delta=text) async for text in texts(question))
        return StreamingHttpResponse(events, content_type="text/event-stream")

    class Talk(AsyncWebsocketConsumer):
        async def receive(self, text_data):
            async for text in texts(text_data):
                await self.send(json.dumps({"delta": text}))
            await self.send("done")

    globals()["urlpatterns"] = [path("chat/<question>", chat)]
    sockets = URLRouter([path("socket/", URLRouter([path("<room>", Talk.as_asgi())]))])
    app = ProtocolTypeRouter({"http": get_asgi_application(), "websocket": sockets})
    Server(app, [f"tcp:port={port}:interface=127.0.0.1"]).run()


if __name__ == "__main__":
    globals()[f"on_{sys.argv[1]}"](int(sys.argv[2]))
