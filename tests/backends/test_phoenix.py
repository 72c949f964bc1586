"""A real Arize Phoenix receives our OTLP, and gives the events back through its API."""

import re
import sys
from datetime import datetime
from pathlib import Path

import pytest

from tests.backends.programs import eventually, fetch, fetch_json, packages, running
from tests.support.ports import free_port
from tests.support.program import FIRSTTOKEN, INSTRUMENT, run
from tests.support.script import Finish, Opening, Usage, words
from tests.support.server import Pause
from tests.support.wires import ChatWire

pytestmark = pytest.mark.only_in("phoenix")
HERE = Path(__file__).parent
OFFLINE = {
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_AGENTS_DISABLE_BASH": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}


@pytest.fixture(scope="module")
def endpoints(tmp_path_factory):
    packages("phoenix", "arize-phoenix", "openai", "openinference-instrumentation-openai")
    folder, http, grpc = tmp_path_factory.mktemp("phoenix"), free_port(), free_port()
    environment = {**OFFLINE, "PHOENIX_HOST": "127.0.0.1", "PHOENIX_WORKING_DIR": str(folder)}
    environment |= {"PHOENIX_PORT": str(http), "PHOENIX_GRPC_PORT": str(grpc)}
    command = [sys.executable, HERE / "phoenix_server.py"]
    with running(command, folder / "phoenix.log", environment) as process:
        eventually(lambda: fetch(f"http://127.0.0.1:{http}/healthz"), process)
        yield {"http/protobuf": f"http://127.0.0.1:{http}", "grpc": f"http://127.0.0.1:{grpc}"}


@pytest.fixture(params=["http/protobuf", "grpc"])
def exporting(request, endpoints):
    return {
        "OTEL_EXPORTER_OTLP_PROTOCOL": request.param,
        "OTEL_EXPORTER_OTLP_ENDPOINT": endpoints[request.param],
        "OTEL_METRICS_EXPORTER": "none",
    }


def stored(endpoints, wanted):
    url = f"{endpoints['http/protobuf']}/v1/projects/default/spans"
    return eventually(lambda: [span for span in fetch_json(url)["data"] if wanted(span)])


def moment(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


# Phoenix's users often run OpenInference's instrumentor too, whose entry point is `openai`.
@pytest.mark.parametrize("disabled", ["openai", "nothing"], ids=["our span", "OpenInference's"])
def test_the_events_come_back(endpoints, exporting, server, tmp_path, disabled):
    server.queue(ChatWire.response(Opening(), Pause(0.2), *words(3), Finish(Usage(output=3))))
    model = f"{disabled}-{exporting['OTEL_EXPORTER_OTLP_PROTOCOL']}"
    environment = {**exporting, "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}
    environment |= {
        "FIRSTTOKEN_TRACE_STREAM_CHUNKS": "1",
        "FIRSTTOKEN_TRACE_STREAM_SAMPLE_RATE": "4",
    }
    environment["OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"] = disabled
    command = [*INSTRUMENT, sys.executable, HERE / "service.py"]
    done = run(command, tmp_path, environment, input=f"{model} 1\n")

    assert done.returncode == 0, done.stderr
    (span,) = stored(endpoints, lambda s: s["attributes"].get("gen_ai.request.model") == model)
    assert span["name"] == (f"chat {model}" if disabled == "openai" else "ChatCompletion")
    first, chunk, last = [e for e in span["events"] if e["name"] != "First Token Stream Event"]
    assert [first["name"], chunk["name"], last["name"]] == [
        "gen_ai.first_token",
        "gen_ai.chunk_received",
        "gen_ai.stream_complete",
    ]
    waited = moment(first["timestamp"]) - moment(span["start_time"])
    assert first["attributes"]["ttfb_ms"] == pytest.approx(waited.total_seconds() * 1000, abs=0.01)
    assert first["attributes"]["ttfb_ms"] >= 200
    assert chunk["attributes"]["chunk_index"] == 4
    assert (last["attributes"]["outcome"], last["attributes"]["total_tokens"]) == ("complete", 3)
    assert span["attributes"]["firsttoken.outcome"] == "complete"


def test_the_doctors_span_arrives(endpoints, exporting, tmp_path):
    done = run([*FIRSTTOKEN, "doctor", "--send"], tmp_path, {**exporting, "COLUMNS": "200"})

    trace = re.search(r"accepted by .* trace (\w+)", done.stdout)
    assert trace, done.stdout
    (span,) = stored(endpoints, lambda span: span["context"]["trace_id"] == trace.group(1))
    assert span["name"] == "firsttoken doctor"
