"""OpenAI's and Anthropic's dialects, as their API references describe them."""

from tests.support.script import RESPONSE_ID, RESPONSE_MODEL, Usage, Wire, sse


class ChatWire(Wire):
    kind = "chat.completion.chunk"
    used_tool = False

    def chunk(self, **fields):
        head = {"id": RESPONSE_ID, "object": self.kind, "created": 1, "model": RESPONSE_MODEL}
        return sse({**head, **fields})

    def delta(self, finish_reason=None, index=0, **delta):
        return self.chunk(
            choices=[{"index": index, "delta": delta, "finish_reason": finish_reason}]
        )

    def opening(self, _):
        yield self.delta(role="assistant", content="")

    def text(self, step):
        yield self.delta(content=step.text)

    def reasoning(self, step):
        yield self.delta(reasoning_content=step.text)

    def tool(self, step):
        self.used_tool = True
        function = {"name": step.name, "arguments": ""}
        yield self.delta(
            tool_calls=[{"index": 0, "id": "call-1", "type": "function", "function": function}]
        )
        yield self.delta(tool_calls=[{"index": 0, "function": {"arguments": step.arguments}}])

    def finish(self, step):
        yield self.delta("length" if step.at_limit else "tool_calls" if self.used_tool else "stop")
        if usage := step.usage:
            counts = {
                "prompt_tokens": usage.input,
                "completion_tokens": usage.output,
                "total_tokens": usage.input + usage.output,
                "prompt_tokens_details": {"cached_tokens": usage.cached},
            }
            yield self.chunk(choices=[], usage=counts)
        yield sse("[DONE]")

    def failure(self, step):
        yield sse({"error": {"message": step.message, "type": "server_error"}})


class CompletionsWire(ChatWire):
    kind = "text_completion"

    def delta(self, finish_reason=None, index=0, content="", **_):
        choice = {"index": index, "text": content, "logprobs": None, "finish_reason": finish_reason}
        return self.chunk(choices=[choice])


class ResponsesWire(Wire):
    def __init__(self):
        self.sequence = 0
        self.items = []

    def event(self, name, **fields):
        self.sequence += 1
        return sse({"type": name, "sequence_number": self.sequence, **fields}, name)

    def snapshot(self, status, **fields):
        return {
            "id": RESPONSE_ID,
            "object": "response",
            "created_at": 1,
            "model": RESPONSE_MODEL,
            "status": status,
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            **fields,
        }

    def place(self):
        return {"item_id": self.items[-1]["id"], "output_index": len(self.items) - 1}

    def add(self, **item):
        self.items.append({"id": f"item-{len(self.items)}", "status": "in_progress", **item})
        return self.event(
            "response.output_item.added", output_index=len(self.items) - 1, item=self.items[-1]
        )

    def open_message(self):
        if not self.items or self.items[-1]["type"] != "message":
            yield self.add(type="message", role="assistant", content=[])
            part = {"type": "output_text", "text": "", "annotations": []}
            yield self.event(
                "response.content_part.added", **self.place(), content_index=0, part=part
            )

    def opening(self, _):
        yield self.event("response.created", response=self.snapshot("in_progress"))
        yield self.event("response.in_progress", response=self.snapshot("in_progress"))
        yield from self.open_message()

    def text(self, step):
        yield from self.open_message()
        yield self.event(
            "response.output_text.delta",
            **self.place(),
            content_index=0,
            delta=step.text,
            logprobs=[],
        )

    def reasoning(self, step):
        if not self.items or self.items[-1]["type"] != "reasoning":
            yield self.add(type="reasoning", summary=[])
        yield self.event(
            "response.reasoning_summary_text.delta",
            **self.place(),
            summary_index=0,
            delta=step.text,
        )

    def tool(self, step):
        yield self.add(type="function_call", call_id="call-1", name=step.name, arguments="")
        yield self.event(
            "response.function_call_arguments.delta", **self.place(), delta=step.arguments
        )

    def finish(self, step):
        for index, item in enumerate(self.items):
            done = {**item, "status": "completed"}
            yield self.event("response.output_item.done", output_index=index, item=done)
        status = "incomplete" if step.at_limit else "completed"
        fields = {"incomplete_details": {"reason": "max_output_tokens"}} if step.at_limit else {}
        if usage := step.usage:
            fields["usage"] = {
                "input_tokens": usage.input,
                "output_tokens": usage.output,
                "total_tokens": usage.input + usage.output,
                "input_tokens_details": {"cached_tokens": usage.cached},
                "output_tokens_details": {"reasoning_tokens": 0},
            }
        yield self.event(f"response.{status}", response=self.snapshot(status, **fields))

    def failure(self, step):
        error = {"code": "server_error", "message": step.message}
        yield self.event("response.failed", response=self.snapshot("failed", error=error))


class MessagesWire(Wire):
    def __init__(self):
        self.blocks = []

    def event(self, name, **fields):
        return sse({"type": name, **fields}, name)

    def block(self, kind, **fields):
        if self.blocks[-1:] != [kind] or kind == "tool_use":
            yield from self.stop_block()
            self.blocks.append(kind)
            block = {"type": kind, **fields}
            yield self.event("content_block_start", index=len(self.blocks) - 1, content_block=block)

    def stop_block(self):
        if self.blocks:
            yield self.event("content_block_stop", index=len(self.blocks) - 1)

    def delta(self, **delta):
        return self.event("content_block_delta", index=len(self.blocks) - 1, delta=delta)

    def opening(self, _):
        message = {"id": RESPONSE_ID, "type": "message", "role": "assistant", "content": []}
        usage = {"input_tokens": Usage().input, "output_tokens": 1}
        yield self.event(
            "message_start", message={**message, "model": RESPONSE_MODEL, "usage": usage}
        )
        yield from self.block("text", text="")
        yield self.event("ping")

    def text(self, step):
        yield from self.block("text", text="")
        yield self.delta(type="text_delta", text=step.text)

    def reasoning(self, step):
        yield from self.block("thinking", thinking="", signature="")
        yield self.delta(type="thinking_delta", thinking=step.text)

    def tool(self, step):
        yield from self.block("tool_use", id="call-1", name=step.name, input={})
        yield self.delta(type="input_json_delta", partial_json=step.arguments)

    def finish(self, step):
        yield from self.stop_block()
        usage = step.usage or Usage()
        counts = {
            "input_tokens": usage.input - usage.cached,
            "cache_read_input_tokens": usage.cached,
            "output_tokens": usage.output,
        }
        delta = {"stop_reason": "max_tokens" if step.at_limit else "end_turn"}
        yield self.event("message_delta", delta=delta, usage=counts)
        yield self.event("message_stop")

    def failure(self, step):
        yield self.event("error", error={"type": "overloaded_error", "message": step.message})
