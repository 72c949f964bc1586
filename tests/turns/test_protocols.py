"""Front ends' protocols, through their libraries. The model reasons in the answer's words."""

import json

import pytest

from tests.peers.packages import require_installed
from tests.support.pauses import at_best
from tests.turns.model_server import DELAY
from tests.turns.running import check_wait, running
from tests.turns.steps.scenes import check_steps

pytestmark = pytest.mark.only_in("turns-protocols")
PROMPT = json.dumps([DELAY, {"think": "Paris"}, DELAY, "Paris", " is", " the capital of France."])
USER = {"id": "1", "role": "user"}
AG_UI = {"threadId": "1", "runId": "1", "state": {}, "tools": [], "context": []}
# The request's body, and what the user waits for.
PROTOCOLS = {
    "/sse-starlette": ({"prompt": PROMPT}, "event: token"),
    "/ag-ui": (
        {**AG_UI, "forwardedProps": {}, "messages": [{**USER, "content": PROMPT}]},
        "TEXT_MESSAGE_CONTENT",
    ),
    "/vercel": (
        {
            "id": "1",
            "trigger": "submit-message",
            "messages": [{**USER, "parts": [{"type": "text", "text": PROMPT}]}],
        },
        "text-delta",
    ),
    "/langgraph": ({"prompt": PROMPT}, '"content": "Paris"'),
}


@pytest.fixture(scope="module")
def service(model, tmp_path_factory):
    for package in ("sse_starlette", "pydantic_ai", "ag_ui", "langgraph", "langchain_openai"):
        require_installed(package)
    with running("uvicorn", "protocols_service", model, tmp_path_factory.mktemp("ui")) as service:
        yield service


@pytest.mark.parametrize("route", PROTOCOLS)
def test_a_protocol(route, service):
    body, word = PROTOCOLS[route]
    accept = {"Accept": "text/event-stream"}

    def check():
        stopwatch = service.stopwatch(route, word, json.dumps(body), accept)
        check_wait(*service.turns(route), stopwatch, first_token=DELAY, reasoning=DELAY)

    at_best(check)


@pytest.mark.parametrize(
    ("server", "framework", "route"),
    [
        ("granian", "django", "chat/<int:number>"),
        ("hypercorn", "litestar", "/chat/{number}"),
        ("hypercorn", "quart", None),
    ],
)
def test_a_framework_under_a_server_with_no_hook(server, framework, route, model, tmp_path):
    for package in (server, framework, "fastapi"):
        require_installed(package)
    with running(server, "other_frameworks", model, tmp_path, FRAMEWORK=framework) as service:

        def check():
            stopwatch = service.stopwatch("/chat/7", "Paris")
            check_wait(*service.turns(route), stopwatch, first_token=DELAY)

        at_best(check)


def test_steps_are_found_behind_compiled_coroutines(model, tmp_path):
    require_installed("blacksheep")
    with running("uvicorn", "slow_blacksheep", model, tmp_path) as service:
        service.stopwatch("/chat", "Paris")

        planted = {("load_history", "waiting"): DELAY, ("search", "waiting"): DELAY}
        check_steps(service, *service.turns(None), planted)
