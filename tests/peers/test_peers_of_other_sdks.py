"""A stream read to its end, beside instrumentors of Gemini, Mistral, Groq, Ollama and Cohere."""

import asyncio
import importlib
import multiprocessing

import pytest

import firsttoken
from tests.peers.packages import require
from tests.support.script import answer
from tests.support.server import ScriptedServer
from tests.support.telemetry import COMPLETE, FIRST_TOKEN, Telemetry, events

pytestmark = pytest.mark.only_in("peer-sdks")
CONTRIB, OPENINFERENCE = "opentelemetry.instrumentation", "openinference.instrumentation"
PEERS = {
    "google.genai": (
        f"{CONTRIB}.google_genai:GoogleGenAiSdkInstrumentor",
        f"{CONTRIB}.google_generativeai:GoogleGenerativeAiInstrumentor",
        f"{OPENINFERENCE}.google_genai:GoogleGenAIInstrumentor",
    ),
    "mistralai": (f"{OPENINFERENCE}.mistralai:MistralAIInstrumentor",),
    "groq": (f"{CONTRIB}.groq:GroqInstrumentor", f"{OPENINFERENCE}.groq:GroqInstrumentor"),
    "ollama": (f"{CONTRIB}.ollama:OllamaInstrumentor",),
    "cohere": (f"{CONTRIB}.cohere:CohereInstrumentor",),
}
ENDS_BEFORE_THE_STREAM = f"{OPENINFERENCE}.groq"
STANDARD = ("operation.duration", "operation.time_to_first_chunk", "token.usage")


def watch(driver, instrumentors, sending):
    telemetry = Telemetry()
    for instrumentor in instrumentors:
        # Some cap the SDK below its latest version, and would silently do nothing.
        instrumentor().instrument(**telemetry.providers, skip_dep_check=True)
    with ScriptedServer() as server:
        chunks = asyncio.run(driver.run(server, *answer()))
    seen = {
        "chunks": len(chunks),
        "scopes": sorted(span.instrumentation_scope.name for span in telemetry.spans),
        "first tokens": sum(len(events(span, FIRST_TOKEN)) for span in telemetry.spans),
        "ends": [dict(end.attributes) for s in telemetry.spans for end in events(s, COMPLETE)],
        "samples": [telemetry.samples(f"gen_ai.client.{name}") for name in STANDARD],
    }
    sending.send(seen)


def seen_with(driver, *instrumentors):
    """In a process of its own, because some of these tools cannot be taken out again."""
    receiving, sending = multiprocessing.Pipe(duplex=False)
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=watch, args=(driver, instrumentors, sending))
    child.start()
    child.join()
    assert child.exitcode == 0
    return receiving.recv()


@pytest.mark.drivers("http")  # The peers trace no socket.
@pytest.mark.drivers(only=lambda driver: driver.sdk in PEERS and "interactions" not in driver.name)
def test_one_set_of_events_and_no_sample_twice(driver):
    ours = getattr(firsttoken, driver.instrumentor)
    importlib.import_module(driver.sdk)
    for module, _, name in (peer.partition(":") for peer in PEERS[driver.sdk]):
        theirs = getattr(require(module), name)
        ours_alone, theirs_alone = seen_with(driver, ours), seen_with(driver, theirs)
        scopes = theirs_alone["scopes"]
        assert scopes or driver.name == "mistral-fim", f"{module} traced nothing"
        if not scopes or module == ENDS_BEFORE_THE_STREAM:
            scopes = sorted([*scopes, "firsttoken"])
        samples = zip(theirs_alone["samples"], ours_alone["samples"], strict=True)
        expected = ours_alone | {"scopes": scopes, "samples": [a or b for a, b in samples]}

        assert ours_alone["first tokens"] == len(ours_alone["ends"]) == 1
        assert seen_with(driver, ours, theirs) == expected, module
        assert seen_with(driver, theirs, ours) == expected, module
