"""However a program imports an SDK, the import works as without us, and the SDK is hooked."""

import json

import pytest

from tests.support.must_run import needs_sdk
from tests.support.program import FIRSTTOKEN, run, spans_in, write_program
from tests.support.script import answer
from tests.support.wires import ChatWire

pytestmark = [needs_sdk("openai"), pytest.mark.also_in("lowest")]

PROGRAM = """
import importlib.util, json, sys

seen = []

{way}

client = openai.OpenAI(api_key="none", base_url="{url}")
list(client.chat.completions.create(model="m", messages=[], stream=True))
print(json.dumps([sorted(set(seen)), type(openai.__spec__.loader).__name__]))
"""
WAYS = {
    "under a hook that wraps each loader's methods": """
def wrap(loader, name):
    method = getattr(loader, name)
    setattr(loader, name, lambda *given: seen.append(name) or method(*given))

def patch(finder, find_spec):
    def find_and_wrap(name, *rest):
        spec = find_spec(name, *rest)
        if spec and name == "openai":
            wrap(spec.loader, "create_module")
            wrap(spec.loader, "exec_module")
        return spec

    finder.find_spec = find_and_wrap

for finder in sys.meta_path:
    patch(finder, finder.find_spec)
import openai
""",
    "lazily": """
spec = importlib.util.find_spec("openai")
spec.loader = importlib.util.LazyLoader(spec.loader)
openai = sys.modules["openai"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(openai)
seen.append("openai._client" in sys.modules)
""",
    "twice": "import openai\nimportlib.reload(openai)",
}


@pytest.mark.parametrize("way", WAYS)
def test_a_way_to_import(way, server, tmp_path):
    server.queue(ChatWire.response(*answer()))
    program = write_program(tmp_path, PROGRAM.format(way=WAYS[way], url=server.url))

    without_us = run(program, tmp_path)
    with_us = run([*FIRSTTOKEN, "run", "--out", "spans.jsonl", "--", *program], tmp_path)

    assert (without_us.returncode, with_us.returncode) == (0, 0), with_us.stderr[-2000:]
    assert json.loads(with_us.stdout.splitlines()[0]) == json.loads(without_us.stdout)
    (span,) = spans_in(tmp_path / "spans.jsonl")
    assert span["attributes"]["firsttoken.outcome"] == "complete"
