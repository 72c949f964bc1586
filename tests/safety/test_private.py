"""A marker in the prompt, the output, the key and the URL turns up in nothing of ours."""

import contextlib
import logging
from types import SimpleNamespace

from tests.contract.driver import API_KEY, PROMPT
from tests.support.script import Failure, Finish, Opening, Reasoning, Text, Tool, Usage
from tests.support.server import Cut, Pause, refusal

MARKER = "xyzzy"
ECHO = f"bad request: {PROMPT} {API_KEY} {MARKER}"


def responses(driver):
    output = [Opening(), Text(MARKER)]
    if driver.has("reasoning", "tools"):
        output += [Reasoning(MARKER), Tool(MARKER, f'{{"{MARKER}": 1}}')]
    yield driver.wire.response(*output, Finish(Usage()))
    yield driver.wire.response(*output, Pause(0.02), Cut())
    yield driver.wire.response(*output, f"data: {{{ECHO}\n\n".encode())
    yield refusal(400, ECHO)
    if driver.has("in_stream_errors"):
        yield driver.wire.response(*output, Failure(ECHO))


async def test_no_secret_is_recorded(driver, server, telemetry, instrument, caplog):
    caplog.set_level(logging.DEBUG, "firsttoken")
    instrument(driver.instrumentor, trace_chunks=True, sample_rate=1, chunk_metrics=True)
    with_credentials = server.url.replace("//", f"//{MARKER}:{MARKER}@")
    for url in (server.url, with_credentials, f"{server.url}/{MARKER}?key={MARKER}&path="):
        for response in responses(driver):
            server._responses.clear()
            server.queue(response)
            with contextlib.suppress(Exception):
                await driver.run(SimpleNamespace(url=url))

    logged = [record.getMessage() for record in caplog.records if record.name == "firsttoken"]
    metrics = telemetry.reader.get_metrics_data().to_json()
    recorded = " ".join([*logged, metrics, *(span.to_json() for span in telemetry.spans)])
    assert any(PROMPT.encode() in request.body for request in server.requests)
    assert {"complete", "error"} <= {
        span.attributes["firsttoken.outcome"] for span in telemetry.spans
    }
    assert [secret for secret in (MARKER, PROMPT, API_KEY) if secret in recorded] == []
