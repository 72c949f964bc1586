"""A model that does what each prompt tells it to. A prompt is a list of steps, in JSON."""

import json

from tests.support.script import Finish, Opening, Reasoning, Text, Tool, Usage
from tests.support.server import Pause, Response, ScriptedServer
from tests.support.wires import ChatWire

#: The length of every planted delay.
DELAY = 0.3
PACE = 0.01


def _steps(script):
    for step in script:
        if isinstance(step, str):
            yield from (Text(step), Pause(PACE))
        elif isinstance(step, dict):
            yield Reasoning(step["think"]) if "think" in step else Tool(step["tool"])
        else:
            yield Pause(step)


class ObedientModel(ScriptedServer):
    """A number is a pause, a string is text, and a dictionary is reasoning or a tool call."""

    request_queue_size = 1024

    def answer(self, request):
        body = json.loads(request.body)
        if "messages" in body:
            asked = [message for message in body["messages"] if message["role"] == "user"][-1]
            prompt = asked["content"]
            script = json.loads(prompt if isinstance(prompt, str) else prompt[0]["text"])
        else:
            script = json.loads(body["input"])
        if body.get("stream"):
            return ChatWire.response(Opening(), *_steps(script), Finish(Usage()))
        reply = {
            "choices": [{"index": 0, "message": {"role": "assistant", "content": "safe"}}],
            "data": [{"index": 0, "embedding": [0.5]}],
        }
        body = [json.dumps(reply).encode()]
        return Response(body, content_type="application/json", before_headers=Pause(script[0]))
