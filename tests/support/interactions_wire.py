"""Gemini's Interactions API."""

from tests.support.script import RESPONSE_ID, RESPONSE_MODEL, Wire, sse


class InteractionsWire(Wire):
    def __init__(self):
        self.steps = []

    def about(self, name, status, **more):
        interaction = {"id": RESPONSE_ID, "model": RESPONSE_MODEL, "status": status, **more}
        return sse({"event_type": f"interaction.{name}", "interaction": interaction})

    def within_step(self, kind, delta, **more):
        if self.steps[-1:] != [kind]:
            self.steps.append(kind)
            yield self.of_step("start", step={"type": kind, **more})
        yield self.of_step("delta", delta=delta)

    def of_step(self, name, **fields):
        return sse({"event_type": f"step.{name}", "index": len(self.steps) - 1, **fields})

    def opening(self, _):
        yield self.about("created", "in_progress")

    def text(self, step):
        yield from self.within_step("model_output", {"type": "text", "text": step.text})

    def reasoning(self, step):
        summary = {"type": "thought_summary", "content": {"type": "text", "text": step.text}}
        yield from self.within_step("thought", summary)

    def tool(self, step):
        delta = {"type": "arguments_delta", "arguments": step.arguments}
        yield from self.within_step("function_call", delta, id="c", name=step.name, arguments={})

    def finish(self, step):
        more = {}
        if usage := step.usage:
            more["usage"] = {
                "total_input_tokens": usage.input,
                "total_output_tokens": usage.output,
                "total_cached_tokens": usage.cached,
            }
        yield self.about("completed", "incomplete" if step.at_limit else "completed", **more)

    def failure(self, step):
        yield sse({"event_type": "error", "error": {"code": "internal", "message": step.message}})
