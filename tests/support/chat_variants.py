"""Groq's, Mistral's and watsonx.ai's departures from OpenAI's chat dialect."""

from tests.support.script import RESPONSE_ID, RESPONSE_MODEL, sse
from tests.support.wires import ChatWire


def counts(usage):
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    }


class _UsageAtFinish(ChatWire):
    def last(self, step, **fields):
        reason = "length" if step.at_limit else "tool_calls" if self.used_tool else "stop"
        choice = {"index": 0, "delta": {"content": ""}, "finish_reason": reason}
        return self.chunk(choices=[choice], **(fields if step.usage else {}))


class GroqWire(_UsageAtFinish):
    def reasoning(self, step):
        yield self.delta(reasoning=step.text)

    def finish(self, step):
        yield self.last(
            step, x_groq={"id": "request-1", "usage": step.usage and counts(step.usage)}
        )
        yield sse("[DONE]")


class MistralWire(_UsageAtFinish):
    def reasoning(self, step):
        thought = [{"type": "text", "text": step.text}]
        yield self.delta(content=[{"type": "thinking", "thinking": thought}])

    def tool(self, step):
        self.used_tool = True
        function = {"name": step.name, "arguments": step.arguments}
        yield self.delta(tool_calls=[{"id": "call-1", "index": 0, "function": function}])

    def finish(self, step):
        yield self.last(step, usage=step.usage and counts(step.usage))
        yield sse("[DONE]")

    def failure(self, _):
        yield self.delta("error")


class WatsonxChatWire(ChatWire):
    def chunk(self, **fields):
        head = {"id": RESPONSE_ID, "model_id": RESPONSE_MODEL, "created": 1}
        return b"id: 1\n" + sse({**head, **fields}, "message")

    def finish(self, step):
        *events, _done = super().finish(step)
        yield from events

    def failure(self, step):
        error = {"code": "downstream_request_failed", "message": step.message}
        yield sse({"errors": [error], "trace": "trace-1", "status_code": 500}, "error")
