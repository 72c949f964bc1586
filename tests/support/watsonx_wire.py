"""watsonx.ai's `generation_stream`, as its API reference describes it."""

from tests.support.chat_variants import WatsonxChatWire
from tests.support.script import RESPONSE_MODEL, Usage, Wire, sse


class WatsonxGenerationWire(Wire):
    generated = 0
    failure = WatsonxChatWire.failure

    def event(self, text="", prompt=0, stop_reason="not_finished"):
        result = {
            "generated_text": text,
            "generated_token_count": self.generated,
            "input_token_count": prompt,
            "stop_reason": stop_reason,
        }
        head = {"model_id": RESPONSE_MODEL, "created_at": "2025-01-01T00:00:00.000Z"}
        return b"id: 1\n" + sse({**head, "results": [result]}, "message")

    def opening(self, _):
        yield self.event(prompt=Usage().input)

    def text(self, step):
        self.generated += 1
        yield self.event(step.text)

    def finish(self, step):
        self.generated = max(self.generated, step.usage.output)
        yield self.event(stop_reason="max_tokens" if step.at_limit else "eos_token")
