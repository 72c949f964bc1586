"""Chainlit and Gradio, through their own protocols."""

import json
import time
import uuid

import pytest

from tests.peers.packages import require_installed
from tests.support.program import ROOT
from tests.turns.model_server import DELAY
from tests.turns.running import at_best, check_wait, running
from tests.turns.test_protocols import PROMPT


def test_each_message_to_chainlit_is_a_turn(model, tmp_path):
    require_installed("chainlit")
    connect = pytest.importorskip("websockets.sync.client").connect
    source = ROOT / "tests/turns/services/chainlit_service.py"
    server = f"chainlit run {source} --headless --host 127.0.0.1 --port {{port}}"

    def check():
        url = f"ws://127.0.0.1:{service.port}/ws/socket.io/?EIO=4&transport=websocket"
        message = {
            "id": str(uuid.uuid4()),
            "name": "user",
            "type": "user_message",
            "output": PROMPT,
        }
        message["createdAt"] = "2026-01-01T00:00:00Z"
        with connect(url, proxy=None) as socket:
            socket.recv()
            socket.send("40" + json.dumps({"sessionId": str(uuid.uuid4()), "clientType": "webapp"}))
            socket.send('42["connection_successful"]')
            time.sleep(0.3)
            start = time.perf_counter()
            socket.send("42" + json.dumps(["client_message", {"message": message}]))
            socket.send("3")  # The answer to a ping is no message of the user's.
            while "stream_start" not in socket.recv(30):
                pass
            stopwatch = time.perf_counter() - start
            while "task_end" not in socket.recv(30):
                pass
        (turn,) = service.turns("/ws/socket.io/{path}")
        check_wait(turn, stopwatch, first_token=DELAY, reasoning=DELAY)

    with running(server, "", model, tmp_path) as service:
        at_best(check)


def test_gradio_answers_from_a_queue_and_so_has_streams_but_no_turns(model, tmp_path):
    require_installed("gradio")
    settings = {"GRADIO_ANALYTICS_ENABLED": "False", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with running("uvicorn", "gradio_service", model, tmp_path, **settings) as service:
        for session in "ab":
            body = json.dumps({"data": [PROMPT], "fn_index": 1, "session_hash": session})
            service.stopwatch("/ui/gradio_api/queue/join", "event_id", body)
            service.stopwatch(f"/ui/gradio_api/queue/data?session_hash={session}", "Paris")
        spans = service.spans()

    assert sum("gen_ai.first_token" in span["events"] for span in spans) == 2
    assert not [span for span in spans if span["name"].startswith("turn")]
