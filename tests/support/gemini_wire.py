"""Google's `streamGenerateContent`, as its API reference describes it."""

import json

from tests.support.script import RESPONSE_ID, RESPONSE_MODEL, Wire, sse


class GeminiWire(Wire):
    """Counts tokens only at the end, as Vertex AI does."""

    def chunk(self, *parts, usage=None, **candidate):
        content = {"role": "model", "parts": list(parts)}
        return sse(
            {
                "candidates": [{"content": content, **candidate}],
                "modelVersion": RESPONSE_MODEL,
                "responseId": RESPONSE_ID,
                **({"usageMetadata": usage} if usage else {}),
            }
        )

    def opening(self, _):
        yield self.chunk({"text": ""})

    def text(self, step):
        yield self.chunk({"text": step.text})

    def reasoning(self, step):
        yield self.chunk({"text": step.text, "thought": True})

    def tool(self, step):
        yield self.chunk({"functionCall": {"name": step.name, "args": json.loads(step.arguments)}})

    def finish(self, step):
        counts = step.usage and {
            "promptTokenCount": step.usage.input,
            "candidatesTokenCount": step.usage.output,
            "cachedContentTokenCount": step.usage.cached,
            "totalTokenCount": step.usage.input + step.usage.output,
        }
        yield self.chunk(
            {"text": ""},
            usage={name: count for name, count in (counts or {}).items() if count},
            finishReason="MAX_TOKENS" if step.at_limit else "STOP",
        )

    def failure(self, step):
        yield sse({"error": {"code": 500, "message": step.message, "status": "INTERNAL"}})
