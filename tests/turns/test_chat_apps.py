"""Chainlit, Gradio and Streamlit, through their own protocols."""

import contextlib
import json
import time
import uuid

import pytest

from tests.peers.packages import require_installed
from tests.support.program import ROOT
from tests.turns.model_server import DELAY
from tests.turns.running import at_best, check_wait, figures, running
from tests.turns.test_protocols import PROMPT

pytestmark = pytest.mark.only_in("turns-apps")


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


def check_against(turn, stopwatch):
    """These apps spend time of their own before the call, which no test plants."""
    found = figures(turn)
    assert min(found["wait.first_token"], found["wait.reasoning"]) > DELAY / 2
    check_wait(turn, stopwatch, program=found["wait.program"], first_token=DELAY, reasoning=DELAY)


@pytest.mark.parametrize("root", ["/ui", "/long"])
def test_gradio_answers_from_a_queue_and_on_a_second_request(root, model, tmp_path):
    require_installed("gradio")
    settings = {"GRADIO_ANALYTICS_ENABLED": "False", "HF_HUB_DISABLE_TELEMETRY": "1"}
    join = f"{root}/gradio_api/queue/join"

    def check():
        session, start = uuid.uuid4().hex, time.perf_counter()
        body = json.dumps({"data": [PROMPT], "fn_index": 1, "session_hash": session})
        service.stopwatch(join, "event_id", body)
        path = f"{root}/gradio_api/queue/data?session_hash={session}"
        with contextlib.closing(service.connect()) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            next(line for line in response if b"Paris" in line)
            stopwatch = time.perf_counter() - start
            response.read()
        check_against(*service.turns(join), stopwatch)

    with running("uvicorn", "gradio_service", model, tmp_path, **settings) as service:
        at_best(check)
        at_best(check)
        routes = {span["name"] for span in service.spans() if span["name"].startswith("turn")}

    assert routes == {f"turn {join}"}


def test_streamlit_answers_from_a_thread_in_protobuf(model, tmp_path):
    require_installed("streamlit")
    from streamlit.proto.BackMsg_pb2 import BackMsg
    from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
    from websockets.sync.client import connect

    source = ROOT / "tests/turns/services/streamlit_service.py"
    server = f"streamlit run {source} --server.address 127.0.0.1 --server.port {{port}}"
    server += " --server.headless true --browser.gatherUsageStats false"

    def rerun(socket, box=None):
        """Yields each element that the script draws."""
        request = BackMsg()
        request.rerun_script.SetInParent()
        if box:
            request.rerun_script.widget_states.widgets.add(id=box).chat_input_value.data = PROMPT
        socket.send(request.SerializeToString())
        while not (message := ForwardMsg.FromString(socket.recv(120))).HasField("script_finished"):
            yield message.delta.new_element

    def check():
        start = time.perf_counter()
        drawn = [(element.markdown.body, time.perf_counter()) for element in rerun(socket, box)]
        stopwatch = next(at for text, at in drawn if text.startswith("Paris")) - start
        check_against(*service.turns("/_stcore/stream"), stopwatch)

    with running(server, "", model, tmp_path) as service:
        url = f"ws://127.0.0.1:{service.port}/_stcore/stream"
        with connect(url, subprotocols=["streamlit"], proxy=None) as socket:
            (box,) = {element.chat_input.id for element in rerun(socket)} - {""}
            at_best(check)
            at_best(check)
