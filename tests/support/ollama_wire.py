"""Ollama's own dialect, as its API reference describes it."""

import json

from tests.support.script import RESPONSE_MODEL, Wire


class OllamaChatWire(Wire):
    content_type = "application/x-ndjson"

    def line(self, content="", end=None, **more):
        head = {"model": RESPONSE_MODEL, "created_at": "2025-01-01T00:00:00Z"}
        line = {**head, **self.output(content, more), "done": end is not None, **(end or {})}
        return json.dumps(line).encode() + b"\n"

    def output(self, content, more):
        return {"message": {"role": "assistant", "content": content, **more}}

    def opening(self, _):
        return ()

    def text(self, step):
        yield self.line(step.text)

    def reasoning(self, step):
        yield self.line(thinking=step.text)

    def tool(self, step):
        function = {"name": step.name, "arguments": json.loads(step.arguments)}
        yield self.line(tool_calls=[{"function": function}])

    def finish(self, step):
        end = {"done_reason": "length" if step.at_limit else "stop"}
        if usage := step.usage:
            end |= {"prompt_eval_count": usage.input, "eval_count": usage.output}
        yield self.line(end=end)

    def failure(self, step):
        yield json.dumps({"error": step.message}).encode() + b"\n"


class OllamaGenerateWire(OllamaChatWire):
    def output(self, content, more):
        return {"response": content, **more}
