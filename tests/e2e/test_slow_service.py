"""From an unchanged retrieval service with five slow places, to their names and the fix of one."""

import json

import pytest

from firsttoken.cli.main import main
from firsttoken.cli.reading import has_extra
from tests.support.must_run import needs_sdk
from tests.support.pauses import tolerance
from tests.support.program import FIRSTTOKEN
from tests.support.script import Finish, Opening, Text, Usage
from tests.support.server import Pause, Response, ScriptedServer
from tests.support.wires import ChatWire
from tests.turns.running import running

pytestmark = [needs_sdk("openai"), pytest.mark.skipif(not has_extra(), reason="needs the report")]

FILES = {
    "store.py": """
import time

def load_history():
    time.sleep(0.15)
""",
    "agent.py": """
import asyncio

async def list_tools():
    await asyncio.sleep(0.15)
""",
    "rag.py": """
import os, time
import httpx

index = httpx.AsyncClient(base_url=os.environ["MODEL_URL"])

async def search():
    await index.get("/search")

def rerank():
    done = time.perf_counter() + RERANK_SECONDS
    while time.perf_counter() < done:
        pass
""",
    "guard.py": """
import asyncio

async def check():
    await asyncio.sleep(0.15)
""",
    "app.py": """
import asyncio, os
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from openai import AsyncOpenAI
import agent, guard, rag, store

app, background = FastAPI(), set()
completions = AsyncOpenAI(base_url=os.environ["MODEL_URL"], api_key="none").chat.completions

async def make_title(messages):
    await completions.create(model="title", messages=messages)

async def answer(messages):
    is_checked = False
    async for chunk in await completions.create(model="m", messages=messages, stream=True):
        if chunk.choices and (text := chunk.choices[0].delta.content):
            if not is_checked:
                await guard.check()
                is_checked = True
            yield text

@app.get("/chat")
async def chat(question: str):
    messages = [{"role": "user", "content": question}]
    background.add(asyncio.create_task(make_title(messages)))
    await asyncio.to_thread(store.load_history)
    await agent.list_tools()
    await rag.search()
    rag.rerank()
    return StreamingResponse(answer(messages), media_type="text/plain")
""",
}
PLANTED = {
    "rag.rerank": 0.4,
    **dict.fromkeys(("store.load_history", "agent.list_tools", "rag.search", "guard.check"), 0.15),
}
TURNS = 11


class Backend(ScriptedServer):
    """The search index, and a model whose title takes most of the user's wait."""

    def answer(self, request):
        if request.path == "/search":
            return Response([Pause(0.15), b"[]"], content_type="application/json")
        if json.loads(request.body)["model"] == "title":
            return Response([Pause(0.4), b'{"choices": []}'], content_type="application/json")
        return ChatWire.response(Opening(), Text("Eastwards"), Text(" it flows"), Finish(Usage()))


def traces_of_service(folder, rerank_seconds):
    folder.mkdir()
    for name, source in FILES.items():
        (folder / name).write_text(source.replace("RERANK_SECONDS", str(rerank_seconds)))
    command = "uvicorn --port {port} --log-level warning app:app"
    launcher = [*FIRSTTOKEN, "run", "--out", "traces.jsonl", "--"]
    with (
        Backend() as backend,
        running(command, "", backend, folder, launcher) as service,
    ):
        for number in range(TURNS):
            service.stopwatch(f"/chat?question=Whither+flows+river+{number}", "Eastwards")
        service.turns("/chat", TURNS)
    return str(service.trace_file)


def test_the_report_names_the_five_places_and_compare_shows_the_fix_of_one(tmp_path, capsys):
    def output(*arguments):
        assert main(list(arguments)) == 0
        return capsys.readouterr().out

    before = traces_of_service(tmp_path / "before", PLANTED["rag.rerank"])
    after = traces_of_service(tmp_path / "after", 0)

    report, text = json.loads(output("report", before, "--json")), output("report", before)
    (route,) = report["turns"]["groups"]
    in_every_turn = {each["function"] for each in route["steps"] if each["turns"] > TURNS / 2}
    assert in_every_turn >= PLANTED.keys()
    assert all(function in text for function in PLANTED)
    assert "title" not in text.replace(before, "")
    assert route["mean_wait"]["earlier_calls"] == 0
    program = next(each for each in report["findings"] if each["cause"] == "turn_program")
    steps = {each["function"]: each for each in reversed(program["steps"])}
    assert (steps["rag.rerank"]["state"], steps["rag.rerank"]["blocks_loop"]) == ("running", True)
    assert (steps["rag.search"]["state"], steps["rag.search"]["library"]) == ("waiting", "httpx")
    assert "Move rag.rerank to a thread." in program["advice"]
    median = json.loads(output("compare", before, after, "--json"))["turns"]["changes"][0]
    with tolerance():
        seconds = {name: steps[name]["seconds"] for name in PLANTED if name != "guard.check"}
        assert seconds == pytest.approx({name: PLANTED[name] for name in seconds}, abs=0.05)
        assert (median["verdict"], median["function"]) == ("better", "rag.rerank")
        assert median["steps"][0]["change"] == pytest.approx(-PLANTED["rag.rerank"], abs=0.05)
