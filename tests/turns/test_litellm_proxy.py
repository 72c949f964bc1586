"""LiteLLM's proxy, unchanged: its caller is the user."""

import json

import pytest

from tests.peers.packages import require_installed
from tests.support.pauses import at_best
from tests.turns.model_server import DELAY
from tests.turns.running import check_wait, figures, running
from tests.turns.test_protocols import PROMPT

pytestmark = pytest.mark.only_in("turns-proxy")


def test_the_proxys_requests_are_turns(model, tmp_path):
    for package in ("litellm", "apscheduler"):
        require_installed(package)
    target = {"model": "openai/answerer", "api_base": f"{model.url}/v1", "api_key": "made-up-key"}
    settings = {"model_list": [{"model_name": "group", "litellm_params": target}]}
    (tmp_path / "proxy.yaml").write_text(json.dumps(settings))
    body = {"model": "group", "stream": True, "messages": [{"role": "user", "content": PROMPT}]}
    server = "uvicorn --port {port} --log-level warning litellm.proxy.proxy_server:app"
    environment = {"CONFIG_FILE_PATH": "proxy.yaml", "LITELLM_MASTER_KEY": "sk-made-up-" + "x" * 32}
    key = {"Authorization": f"Bearer {environment['LITELLM_MASTER_KEY']}"}
    with running(server, "", model, tmp_path, **environment) as proxy:

        def check():
            route = "/v1/chat/completions"
            stopwatch = proxy.stopwatch(route, '"content":"Paris"', json.dumps(body), key)
            (turn,) = proxy.turns(route)
            check_wait(turn, stopwatch, first_token=DELAY, reasoning=DELAY)
            assert (figures(turn)["calls"], figures(turn)["model"]) == (1, "answerer")

        at_best(check)
