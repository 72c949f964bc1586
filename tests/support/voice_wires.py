"""The dialects of voice, speech and transcription. A test checks them against the SDKs' types.

Where the output is sound, a `Text` step is a piece of audio in which a test can find that text.
"""

import base64
import json

from tests.support.script import RESPONSE_ID, Wire, sse
from tests.support.server import Hangup
from tests.support.wires import ResponsesWire


def sound(text):
    """Valid base64 that begins with the letters and digits of `text`."""
    letters = "".join(filter(str.isalnum, text))
    return letters + "A" * (4 - len(letters) % 4)


def _counts(usage):
    total = usage.input + usage.output
    return {"input_tokens": usage.input, "output_tokens": usage.output, "total_tokens": total}


def _event(name, /, **fields):
    return sse({"type": name, "event_id": "event-1", **fields})


class RealtimeTextWire(Wire):
    def __init__(self):
        self.items = []

    def snapshot(self, status, **fields):
        head = {"id": RESPONSE_ID, "object": "realtime.response", "conversation_id": "talk-1"}
        return {**head, "status": status, "output": self.items, **fields}

    def add(self, **item):
        self.items.append({"id": f"item-{len(self.items)}", **item})
        place = {"response_id": RESPONSE_ID, "output_index": len(self.items) - 1}
        return _event("response.output_item.added", **place, item=self.items[-1])

    def delta(self, name, delta, **fields):
        place = {"item_id": f"item-{len(self.items) - 1}", "output_index": len(self.items) - 1}
        return _event(
            f"response.{name}.delta", response_id=RESPONSE_ID, **place, delta=delta, **fields
        )

    def opening(self, _):
        yield _event("response.created", response=self.snapshot("in_progress"))
        yield self.add(type="message", role="assistant", content=[])

    def text(self, step):
        yield self.delta("output_text", step.text, content_index=0)

    def tool(self, step):
        yield self.add(type="function_call", call_id="call-1", name=step.name, arguments="")
        yield self.delta("function_call_arguments", step.arguments, call_id="call-1")

    def finish(self, step):
        status, fields = "incomplete" if step.at_limit else "completed", {}
        if step.at_limit:
            fields["status_details"] = {"type": status, "reason": "max_output_tokens"}
        if usage := step.usage:
            cached = {"cached_tokens": usage.cached}
            fields["usage"] = {**_counts(usage), "input_token_details": cached}
        yield _event("response.done", response=self.snapshot(status, **fields))

    def failure(self, step):
        details = {"type": "failed", "error": {"type": "server_error", "message": step.message}}
        yield _event("response.done", response=self.snapshot("failed", status_details=details))


class RealtimeAudioWire(RealtimeTextWire):
    def text(self, step):
        yield self.delta("output_audio", sound(step.text), content_index=0)


def live_session(**settings):
    return {"id": "session-1", "expires_at": 1, "status": "active", **settings}


class LiveSpeechWire(Wire):
    """No event marks a response. This one is over because the user speaks, long afterwards."""

    position = 0

    def transcript(self, side, words):
        start, self.position = self.position, self.position + 200
        name = f"session.{side}_transcript.delta"
        return _event(name, delta=words, start_ms=start, end_ms=self.position)

    def opening(self, _):
        return ()

    def text(self, step):
        yield self.transcript("output", step.text)

    def finish(self, _):
        self.position += 3000
        yield self.transcript("input", "Thanks.")

    def failure(self, _):
        ending = {"session": live_session(model="live"), "usage": {"seconds": 1}}
        yield _event("session.closed", reason="connection_lost", **ending)


class LiveBackEndWire(ResponsesWire):
    def event(self, name, **fields):
        nested = json.loads(super().event(name, **fields).partition(b"data: ")[2])
        return _event("response.event", delegation_id="delegation-1", event=nested)


class GeminiLiveTextWire(Wire):
    def part(self, **part):
        return sse({"serverContent": {"modelTurn": {"role": "model", "parts": [part]}}})

    def opening(self, _):
        return ()

    def text(self, step):
        yield self.part(text=step.text)

    def reasoning(self, step):
        yield self.part(text=step.text, thought=True)

    def tool(self, step):
        call = {"id": "call-1", "name": step.name, "args": json.loads(step.arguments)}
        yield sse({"toolCall": {"functionCalls": [call]}})

    def finish(self, step):
        yield sse({"serverContent": {"generationComplete": True}})
        last = {"serverContent": {"turnComplete": True}}
        if usage := step.usage:
            last["usageMetadata"] = {
                "promptTokenCount": usage.input,
                "responseTokenCount": usage.output,
                "cachedContentTokenCount": usage.cached,
                "totalTokenCount": usage.input + usage.output,
            }
        yield sse(last)

    def failure(self, step):
        yield Hangup(1011, step.message)


class GeminiLiveAudioWire(GeminiLiveTextWire):
    def text(self, step):
        data = base64.b64encode(step.text.encode()).decode()  # The SDK decodes it.
        yield self.part(inlineData={"mimeType": "audio/pcm;rate=24000", "data": data})


class _MediaEventsWire(Wire):
    def opening(self, _):
        return ()

    def failure(self, step):
        yield sse({"error": {"message": step.message, "type": "server_error"}})


class TranscriptionWire(_MediaEventsWire):
    heard = ""

    def text(self, step):
        self.heard += step.text
        yield sse({"type": "transcript.text.delta", "delta": step.text})

    def finish(self, step):
        usage = {"usage": {"type": "tokens", **_counts(step.usage)}} if step.usage else {}
        yield sse({"type": "transcript.text.done", "text": self.heard, **usage})


class SpeechEventsWire(_MediaEventsWire):
    def text(self, step):
        yield sse({"type": "speech.audio.delta", "audio": sound(step.text)})

    def finish(self, step):
        usage = {"usage": _counts(step.usage)} if step.usage else {}
        yield sse({"type": "speech.audio.done", **usage})


class RawSpeechWire(Wire):
    content_type = "audio/pcm"

    def opening(self, _):
        return ()

    def text(self, step):
        yield step.text.encode()

    def finish(self, _):
        return ()
