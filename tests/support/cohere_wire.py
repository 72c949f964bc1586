"""Both versions of Cohere's chat stream, as its API reference describes them."""

import json

from tests.support.script import RESPONSE_ID, Wire, sse


def counts(usage):
    return {
        "billed_units": {
            "input_tokens": min(usage.input, 1),
            "output_tokens": min(usage.output, 1),
        },
        "tokens": {"input_tokens": usage.input, "output_tokens": usage.output},
        "cached_tokens": usage.cached,
    }


class CohereWire(Wire):
    def event(self, name, **fields):
        return sse({"type": name, **fields}, name)

    def message(self, name, **message):
        return self.event(name, index=0, delta={"message": message})

    def opening(self, _):
        yield self.event("message-start", id=RESPONSE_ID, delta={"message": {"role": "assistant"}})
        yield self.message("content-start", content={"type": "text", "text": ""})

    def text(self, step):
        yield self.message("content-delta", content={"text": step.text})

    def reasoning(self, step):
        yield self.message("content-delta", content={"thinking": step.text})

    def tool(self, step):
        call = {
            "id": "call-1",
            "type": "function",
            "function": {"name": step.name, "arguments": ""},
        }
        yield self.message("tool-call-start", tool_calls=call)
        yield self.message(
            "tool-call-delta", tool_calls={"function": {"arguments": step.arguments}}
        )
        yield self.event("tool-call-end", index=0)

    def finish(self, step):
        yield self.event("content-end", index=0)
        end = {"finish_reason": "MAX_TOKENS" if step.at_limit else "COMPLETE"}
        usage = {"usage": counts(step.usage)} if step.usage else {}
        yield self.event("message-end", delta=end | usage)

    def failure(self, step):
        yield self.event("message-end", delta={"finish_reason": "ERROR", "error": step.message})


class CohereV1Wire(Wire):
    content_type = "application/stream+json"

    def event(self, name, **fields):
        line = {"is_finished": name == "stream-end", "event_type": name, **fields}
        return json.dumps(line).encode() + b"\n"

    def opening(self, _):
        yield self.event("stream-start", generation_id=RESPONSE_ID)

    def text(self, step):
        yield self.event("text-generation", text=step.text)

    def reasoning(self, step):
        yield self.event("tool-calls-chunk", text=step.text, tool_call_delta={})

    def tool(self, step):
        yield self.event("tool-calls-chunk", tool_call_delta={"index": 0, "name": step.name})
        call = {"name": step.name, "parameters": json.loads(step.arguments)}
        yield self.event("tool-calls-generation", tool_calls=[call])

    def finish(self, step):
        response = {"text": "", **({"meta": counts(step.usage)} if step.usage else {})}
        reason = "MAX_TOKENS" if step.at_limit else "COMPLETE"
        yield self.event("stream-end", finish_reason=reason, response=response)

    def failure(self, _):
        yield self.event("stream-end", finish_reason="ERROR", response={"text": ""})
