"""A wait in Gradio's queue, through its own protocol."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.must_run import need_sdk
from tests.support.pauses import at_best
from tests.turns.running import running
from tests.turns.steps.scenes import D, check_steps, steps_of

pytestmark = pytest.mark.only_in("turns-apps")
ROUTE = "/ui/gradio_api/queue/join"


def test_the_wait_in_the_queue_is_queued_and_the_functions_own_work_is_not(model, tmp_path):
    need_sdk("gradio")
    settings = {"GRADIO_ANALYTICS_ENABLED": "False", "HF_HUB_DISABLE_TELEMETRY": "1"}

    def ask(city, after=0):
        time.sleep(after)
        session = f"{city}{time.monotonic_ns()}"
        prompt = json.dumps([f"{city} is the", " answer to", f" question {session}."])
        body = json.dumps({"data": [prompt], "fn_index": 0, "session_hash": session})
        service.stopwatch(ROUTE, "event_id", body)
        service.stopwatch(f"/ui/gradio_api/queue/data?session_hash={session}", city)

    def check():
        with ThreadPoolExecutor() as pool:
            list(pool.map(ask, ["Paris", "London"], [0, D / 3]))
        _, second = sorted(service.turns(ROUTE, 2), key=lambda turn: turn["startTimeUnixNano"])
        planted = {("read_file", "waiting"): 2 * D}
        check_steps(service, second, planted)
        (queued,) = [
            step
            for step in steps_of(service, second)
            if step["state"] == "queued" and step["duration"] > D
        ]
        assert queued["code.function.name"].endswith("slow_gradio.answer")

    with running("uvicorn", "slow_gradio", model, tmp_path, **settings) as service:
        ask("Rome")
        service.turns(ROUTE)
        at_best(check)
