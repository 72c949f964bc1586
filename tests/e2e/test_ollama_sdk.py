"""Ollama's SDK against Ollama itself."""

import time

import pytest

from tests.contract.driver import Reader
from tests.support.ollama import MODEL
from tests.support.telemetry import COMPLETE, FIRST_TOKEN, event, outcome

pytestmark = [
    pytest.mark.only_in("real-ollama"),
    pytest.mark.usefixtures("instrumented"),
    pytest.mark.drivers(only=lambda driver: driver.sdk == "ollama"),
]


async def ask(driver, url, model=MODEL):
    stream = driver.call(url, model=model)
    return Reader(await stream if driver.is_async else stream, driver.is_async)


async def test_a_whole_answer(driver, ollama_url, telemetry):
    reader = await ask(driver, ollama_url)
    began, stopwatch = time.perf_counter(), None
    while await reader.read():
        chunk = reader.chunks[-1]
        if stopwatch is None and (chunk.get("response") or chunk.get("message", {}).get("content")):
            stopwatch = time.perf_counter() - began

    span, last = telemetry.span, reader.chunks[-1]
    seconds = event(span, FIRST_TOKEN).attributes["ttfb_ms"] / 1000
    print(f"{driver.name}: {seconds * 1000:.2f} ms, by a stopwatch {stopwatch * 1000:.2f} ms")
    # The server's own time for reading the prompt lies inside ours, and ours inside the program's.
    assert last.prompt_eval_duration / 1e9 <= seconds <= stopwatch
    assert outcome(span) == "complete"
    assert event(span, COMPLETE).attributes["total_chunks"] == len(reader.chunks)
    assert span.attributes["gen_ai.usage.input_tokens"] == last.prompt_eval_count
    assert span.attributes["gen_ai.usage.output_tokens"] == last.eval_count


async def test_closing_early(driver, ollama_url, telemetry):
    reader = await ask(driver, ollama_url)
    await reader.read()
    await reader.close()

    assert outcome(telemetry.span) == ("complete" if reader.chunks[0].done else "closed")


async def test_a_model_that_is_not_there(driver, ollama_url, telemetry):
    with pytest.raises(Exception, match="not found"):
        await (await ask(driver, ollama_url, "absent")).read_all()

    assert telemetry.span.attributes["error.type"] == "ollama._types.ResponseError"
