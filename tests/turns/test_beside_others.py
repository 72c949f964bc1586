"""Beside OpenTelemetry's web instrumentors and a peer: one turn, and the same tree of spans."""

import time
from collections import Counter

import pytest

from tests.peers.packages import require_installed
from tests.turns.running import figures, running

pytestmark = pytest.mark.only_in("peer-web")
DISABLED = "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"
SERVICES = {
    "fastapi": ("uvicorn", "/threaded", "/threaded"),
    "flask": ("gunicorn", "/chat/7", "/chat/<int:number>"),
    "django": ("gunicorn", "/chat/7", "chat/<int:number>"),
}


def spans_of_a_request(framework, model, folder, disabled):
    server, path, _ = SERVICES[framework]
    folder.mkdir()
    # Django's instrumentor would otherwise set up empty settings in any program.
    settings = {"DJANGO_SETTINGS_MODULE": "tests.turns.services.django_settings"}
    if framework != "django":
        settings, disabled = {}, f"{disabled},django"
    settings[DISABLED] = disabled
    with running(server, f"{framework}_service", model, folder, **settings) as service:
        service.stopwatch(path, "river")
        service.stopwatch("/health", "ok")
        time.sleep(0.5)
        return service.spans()


def tree(spans):
    names = {span["spanId"]: span["name"] for span in spans}
    return Counter((span["name"], names.get(span.get("parentSpanId"))) for span in spans)


@pytest.mark.parametrize("peer", ["without a peer", "with a peer"])
@pytest.mark.parametrize("framework", SERVICES)
def test_the_turn_is_a_child_of_the_server_span(framework, peer, model, tmp_path):
    for package in (f"opentelemetry.instrumentation.{framework}", "openinference.instrumentation"):
        require_installed(package)
    off = "openai" if peer == "without a peer" else "nothing"
    without_turns = spans_of_a_request(framework, model, tmp_path / "a", f"{off},firsttoken_turns")
    spans = spans_of_a_request(framework, model, tmp_path / "b", off)

    (turn,) = [span for span in spans if span["name"].startswith("turn")]
    (stream,) = [span for span in spans if "gen_ai.first_token" in span["events"]]
    (parent,) = [span for span in spans if span["spanId"] == turn["parentSpanId"]]
    found = figures(turn)
    assert (found["outcome"], found["calls"]) == ("answered", 2)
    assert found["http.route"] == SERVICES[framework][2] == parent["attributes"]["http.route"]
    assert parent["kind"] == 2
    assert (stream["scope"] == "firsttoken") == (peer == "without a peer")
    assert tree([span for span in spans if span is not turn]) == tree(without_turns)
    linked = [link["spanId"] for link in turn.get("links", ())]
    assert linked == ([] if stream.get("parentSpanId") == turn["spanId"] else [stream["spanId"]])
