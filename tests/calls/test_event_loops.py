"""A blocked event loop hides when a chunk came, so its time is the program's."""

import asyncio
import json
import threading
import time

import pytest

from firsttoken.calls.event_loops import LoopMonitor, move_to_loop
from firsttoken.timing import clock
from firsttoken.timing.timeline import Timeline
from tests.support.must_run import need_sdk
from tests.support.pauses import tolerance
from tests.support.program import ROOT, run, write_program
from tests.support.script import MODEL, Finish, Opening, Text, Usage
from tests.support.sdks import openai_client
from tests.support.server import Gate, Pause
from tests.support.wires import ChatWire

pytestmark = pytest.mark.also_in("each-sdk")
BLOCK, STALL = 0.6, 0.4


def one_api_of_each_sdk(driver):
    return driver.is_async and driver.name in (
        *("openai-chat", "anthropic-messages", "litellm-openai", "mistral-chat", "cohere-v2"),
        *("google-gemini-aiohttp", "ollama-chat", "watsonx-generate", "bedrock-converse"),
    )


def assert_is_the_programs(attributes):
    assert attributes["firsttoken.stalls"] == 0
    assert attributes["firsttoken.loop_blocked"] <= attributes["firsttoken.app_time"]
    with tolerance():
        assert attributes["firsttoken.loop_blocked"] >= BLOCK - 0.05


@pytest.mark.drivers(only=one_api_of_each_sdk)
async def test_a_chunk_that_came_during_the_block_is_no_stall(
    driver, server, telemetry, instrument
):
    instrument(driver.instrumentor, stall_seconds=STALL)
    gate, states = Gate(), []
    reader = await driver.open(server, Opening(), Text("w0"), gate, Text("w1"), Finish(Usage()))
    await reader.read_past("w0")
    reading = asyncio.create_task(reader.read_all())
    await asyncio.sleep(0.03)
    gate.open()
    time.sleep(BLOCK)
    exporter = threading.Thread(target=lambda: states.append(telemetry.open_streams()))
    exporter.start()
    exporter.join()
    await reading

    assert states == [{"paused": 1}]
    assert_is_the_programs(telemetry.span.attributes)


@pytest.mark.drivers(only=lambda driver: driver.is_async and driver.name == "openai-chat")
async def test_a_block_that_ends_before_the_chunk_comes_costs_nothing(
    driver, server, telemetry, instrument
):
    instrument(driver.instrumentor, stall_seconds=STALL)
    steps = Opening(), Text("w0"), Pause(2 * BLOCK), Text("w1"), Finish(Usage())
    reader = await driver.open(server, *steps)
    await reader.read_past("w0")
    asyncio.get_running_loop().call_later(0.03, time.sleep, BLOCK)
    await reader.read_all()

    attributes = telemetry.span.attributes
    assert attributes["firsttoken.stalls"] == 1
    with tolerance():
        assert attributes["firsttoken.longest_gap"] > 1.5 * BLOCK
        assert attributes.get("firsttoken.loop_blocked", 0) < BLOCK / 2


def queue_answer_with_a_pause(server):
    server.queue(ChatWire.response(Opening(), Text("w0"), Pause(0.3), Text("w1"), Finish(Usage())))


def test_under_trio(server, telemetry, instrument):
    need_sdk("openai")
    trio = need_sdk("trio")
    instrument("OpenAIInstrumentor", stall_seconds=STALL)
    queue_answer_with_a_pause(server)

    async def block():
        await trio.sleep(0.01)
        time.sleep(BLOCK)

    async def main():
        chat = openai_client(server.url, is_async=True).chat.completions
        async with trio.open_nursery() as tasks:
            async for chunk in await chat.create(model=MODEL, messages=[], stream=True):
                if "w0" in repr(chunk):
                    tasks.start_soon(block)

    trio.run(main)
    assert_is_the_programs(telemetry.span.attributes)


def test_under_gevent(server, tmp_path):
    need_sdk("openai")
    need_sdk("gevent")
    queue_answer_with_a_pause(server)
    source = f"""
        import sys
        sys.modules["trio"] = None  # It cannot be imported once `select` is patched.
        from gevent import monkey, spawn_later
        monkey.patch_all()
        import json, firsttoken
        from tests.support.sdks import openai_client
        from tests.support.telemetry import Telemetry

        telemetry = Telemetry()
        firsttoken.OpenAIInstrumentor().instrument(**telemetry.providers, stall_seconds={STALL})
        chat = openai_client({server.url!r}).chat.completions
        for chunk in chat.create(model="test-model", messages=[], stream=True):
            if "w0" in repr(chunk):
                spawn_later(0.01, monkey.get_original("time", "sleep"), {BLOCK})
        print(json.dumps(dict(telemetry.span.attributes)))
    """
    done = run(write_program(tmp_path, source), tmp_path, {"PYTHONPATH": str(ROOT)})

    assert_is_the_programs(json.loads(done.stdout))


@pytest.mark.parametrize(("calls_at", "was_held"), [((0.03, 0.06), False), ((0.03,), True)])
def test_a_loop_that_goes_on_starting_calls_is_crowded_and_not_held(
    monkeypatch, calls_at, was_held
):
    monkeypatch.setattr(clock, "now", lambda: now)
    monitor, now = LoopMonitor(), 0.0
    monitor.after_io_wait(0)
    for start in calls_at:
        move_to_loop(Timeline(start, STALL), monitor)
    now = 0.09
    monitor.before_io_wait(0)

    assert monitor.was_held_since(0) is was_held
    assert monitor.time_blocked(0, now) == 0.09
