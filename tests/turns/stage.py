"""Plays small ASGI applications in this process, and brackets each moment between two readings.

A turn's figure then has exact bounds, however busy the machine is.
"""

import asyncio
import json
import re
import zlib

import firsttoken
from firsttoken.timing import clock
from tests.support.script import Finish, Opening, Text, Tool, Usage
from tests.support.server import Pause
from tests.support.telemetry import until
from tests.support.wires import ChatWire
from tests.turns.model_server import ObedientModel
from tests.turns.running import TURN

REST = " is a small town on a slow river, and is known for its old mills."
EVENTS = [(b"content-type", b"text/event-stream")]


class NamingModel(ObedientModel):
    """Answers with the model's name and a sentence. The prompt is left free to be anything."""

    def answer(self, request):
        body = json.loads(request.body)
        if not body.get("stream"):
            return super().answer(type("Request", (), {"body": b'{"input": "[0.05]"}'}))
        words = re.findall(r" ?\S+", body["model"] + REST)
        steps = [Tool("look_up")] if body["model"] == "planner" else map(Text, words)
        paced = [each for step in steps for each in (step, Pause(0.004))]
        return ChatWire.response(Opening(), Pause(0.05), *paced, Finish(Usage()))


class Stage:
    def __init__(self, openai, model, telemetry):
        options = {"base_url": f"{model.url}/v1", "api_key": "made-up-key"}
        self.client, self.sync_client = openai.AsyncOpenAI(**options), openai.OpenAI(**options)
        self.telemetry = telemetry
        #: By a name that the test gives: the readings before and after the question or the word.
        self.asked, self.told = {}, {}

    @staticmethod
    def _asking(name, prompt):
        return {"model": name, "messages": [{"role": "user", "content": prompt}]}

    async def words(self, name, prompt):
        stream = await self.client.chat.completions.create(
            **self._asking(name, prompt), stream=True
        )
        async for chunk in stream:
            if chunk.choices and chunk.choices[0].delta.content:
                yield chunk.choices[0].delta.content

    def sync_words(self, name, prompt):
        for chunk in self.sync_client.chat.completions.create(
            **self._asking(name, prompt), stream=True
        ):
            if chunk.choices and chunk.choices[0].delta.content:
                yield chunk.choices[0].delta.content

    def guard(self, prompt):
        self.sync_client.chat.completions.create(**self._asking("guard", prompt))

    def request(self, route, handler, body=b"", name=None, **scope):
        """`handler` is given a `User`."""

        async def application(scope, receive, send):
            self.asked[name] = before, clock.now()
            await receive()
            user = User(self, send)
            await handler(user)
            await user.finish()

        async def receive():
            return {"type": "http.request", "body": body.encode() if type(body) is str else body}

        scope = {"type": "http", "method": "POST", "path": route, "path_template": route, **scope}
        before = clock.now()
        return self._serve(application, scope, receive)

    def socket(self, route, handler):
        """Returns the task that serves it, and a queue for messages, as pairs with a name."""
        inbox, latest = asyncio.Queue(), []

        async def receive():
            if (item := await inbox.get()) is None:
                return {"type": "websocket.disconnect"}
            latest[:] = item[0], clock.now()
            return {
                "type": "websocket.receive",
                "text" if type(item[1]) is str else "bytes": item[1],
            }

        async def application(scope, receive, send):
            async def read():
                message = await receive()
                if message["type"] == "websocket.receive":
                    self.asked[latest[0]] = latest[1], clock.now()
                return message.get("text") or message.get("bytes")

            await handler(User(self, send, read))

        return self._serve(
            application, {"type": "websocket", "path_template": route}, receive
        ), inbox

    def _serve(self, application, scope, receive):
        async def send(message):
            pass

        served = firsttoken.ASGITurnMiddleware(application, **self.telemetry.providers)
        return asyncio.create_task(served(scope, receive, send))

    def ended_turns(self):
        return [
            {name.removeprefix(TURN): value for name, value in span.attributes.items()}
            for span in self.telemetry.spans
            if f"{TURN}outcome" in span.attributes
        ]

    async def turns(self, count):
        await until(lambda: len(self.ended_turns()) >= count)
        assert len(self.ended_turns()) == count
        return self.ended_turns()

    async def check(self, route, *names):
        """There is one turn for each name, and it runs from that question to that first word."""
        turns = {turn.get("model"): turn for turn in await self.turns(len(names))}
        assert turns.keys() == set(names), turns
        for name, turn in turns.items():
            (asked_before, asked_after), (before, after) = self.asked[name], self.told[name]
            assert (turn["outcome"], turn["http.route"]) == ("answered", route)
            assert before - asked_after <= turn["time_to_first_word"] <= after - asked_before
        return turns


class User:
    def __init__(self, stage, send, read=None):
        self._stage, self._send, self.read = stage, send, read
        self._has_begun = False

    async def write(self, text, more=True):
        """A text is sent as an event. The first that holds a model's name is its first word."""
        before = clock.now()
        data = json.dumps({"delta": text})
        if self.read:
            await self._send({"type": "websocket.send", "text": data})
        else:
            if not self._has_begun:
                self._has_begun = True
                await self._send({"type": "http.response.start", "status": 200, "headers": EVENTS})
            body = f"data: {data}\n\n".encode() if text else b""
            await self._send({"type": "http.response.body", "body": body, "more_body": more})
        self._is_over = not more
        if text:
            self._stage.told.setdefault(text.split()[0], (before, clock.now()))

    async def write_bytes(self, message):
        await self._send({"type": "websocket.send", "bytes": message})

    def behind_gzip(self):
        """Each write is compressed and flushed, as middleware does."""
        send, packer = self._send, zlib.compressobj(wbits=31)

        async def send_packed(message):
            if "headers" in message:
                return await send({**message, "headers": [*EVENTS, (b"content-encoding", b"gzip")]})
            packed = packer.compress(message["body"]) + packer.flush(zlib.Z_SYNC_FLUSH)
            return await send({**message, "body": packed})

        self._send = send_packed

    async def relay(self, words):
        async for word in words:
            await self.write(word)

    async def finish(self):
        if not getattr(self, "_is_over", False):
            await self.write("", more=False)


async def emptied(queue):
    while (item := await queue.get()) is not None:
        yield item


async def fill(queue, words):
    async for word in words:
        queue.put_nowait(word)
    queue.put_nowait(None)
