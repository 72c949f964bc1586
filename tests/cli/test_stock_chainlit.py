"""Chainlit brings instrumentors that record prompts. `firsttoken run` must not wake them."""

import json
import time
import uuid

import pytest

from tests.peers.packages import require_installed
from tests.support.program import FIRSTTOKEN
from tests.support.script import Finish, Opening, Text, Usage
from tests.support.wires import ChatWire
from tests.turns.running import running

pytestmark = pytest.mark.only_in("turns-apps")
APP = """
import os
import chainlit
from openai import AsyncOpenAI

client = AsyncOpenAI(base_url=os.environ["MODEL_URL"], api_key="none")

@chainlit.on_message
async def answer(_):
    reply, messages = chainlit.Message(content=""), chainlit.chat_context.to_openai()
    stream = await client.chat.completions.create(model="m", messages=messages, stream=True)
    async for chunk in stream:
        if chunk.choices and (text := chunk.choices[0].delta.content):
            await reply.stream_token(text)
    await reply.send()
"""
QUESTIONS = ("Whither flows Zambezi?", "Whence cometh Limpopo?")
ANSWER = ("Eastwards", " through", " Mozambique")


def test_chainlit_gives_its_turns_and_a_file_with_no_word_of_the_conversation(server, tmp_path):
    require_installed("chainlit")
    connect = pytest.importorskip("websockets.sync.client").connect
    (tmp_path / "chat.py").write_text(APP)
    server.queue(ChatWire.response(Opening(), *map(Text, ANSWER), Finish(Usage())))
    command = "chainlit run chat.py --headless --host 127.0.0.1 --port {port}"
    launcher = [*FIRSTTOKEN, "run", "--out", "traces.jsonl", "--"]
    nothing_disabled = {"OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": ""}

    with running(command, "", server, tmp_path, launcher, **nothing_disabled) as service:
        url = f"ws://127.0.0.1:{service.port}/ws/socket.io/?EIO=4&transport=websocket"
        with connect(url, proxy=None) as socket:
            socket.recv(30)
            socket.send("40" + json.dumps({"sessionId": str(uuid.uuid4()), "clientType": "webapp"}))
            while not socket.recv(30).startswith("40"):
                pass
            socket.send('42["connection_successful"]')
            for question in QUESTIONS:
                message = {"id": str(uuid.uuid4()), "name": "user", "type": "user_message"}
                message |= {"output": question, "createdAt": "2026-01-01T00:00:00Z"}
                socket.send("42" + json.dumps(["client_message", {"message": message}]))
                while "".join(ANSWER) not in socket.recv(30):
                    pass
                while "task_end" not in socket.recv(30):
                    pass
        deadline = time.monotonic() + 30  # The last turn ends as the socket closes.
        while len(service.spans()) < 4 and time.monotonic() < deadline:
            time.sleep(0.05)

    turns = [span for span in service.spans() if span["name"].startswith("turn")]
    assert [turn["attributes"]["firsttoken.turn.outcome"] for turn in turns] == ["answered"] * 2
    assert all(question.encode() in server.requests[-1].body for question in QUESTIONS)
    assert [span["scope"] for span in service.spans()] == ["firsttoken"] * 4
    text = service.trace_file.read_text()
    words = " ".join((*QUESTIONS, *ANSWER)).replace("?", "").split()
    assert [word for word in words if word in text] == []
