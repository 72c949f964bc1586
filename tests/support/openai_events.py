"""The events of OpenAI's sockets. Tests check each against the SDK's types."""

from typing import ClassVar

AUDIO = "c2VjcmV0IHNvdW5k" * 20
_PLACE = {"item_id": "item", "output_index": 0, "content_index": 0}


def event(name, **fields):
    return {"type": name, "event_id": "event", **fields}


class Responses:
    root = "openai.types.responses:ResponsesServerEvent"
    appended: ClassVar = {"type": "content_part_buffer.appended", "buffer_id": "b", "expires_at": 1}
    #: Only the beta has this event.
    too_late: ClassVar = {
        "type": "response.inject.failed",
        "sequence_number": 2,
        "response_id": "r0",
        "input": [],
        "error": {"code": "response_already_completed", "message": "secret"},
    }

    @staticmethod
    def _about(name, key, lane, **more):
        response = {
            "id": key,
            "object": "response",
            "created_at": 1.0,
            "model": "gpt-5-2026",
            "output": [],
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
            **more,
        }
        return {"type": name, "sequence_number": 0, "response": response, "stream_id": lane}

    @classmethod
    def created(cls, key="r1", lane=None):
        return cls._about("response.created", key, lane)

    @staticmethod
    def output(key="r1", lane=None):
        delta = {"delta": "Hello", "logprobs": [], "sequence_number": 1, "stream_id": lane}
        return {"type": "response.output_text.delta", **_PLACE, **delta}

    @classmethod
    def done(cls, key="r1", lane=None):
        usage = {
            "input_tokens": 11,
            "output_tokens": 7,
            "total_tokens": 18,
            "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        return cls._about("response.completed", key, lane, status="completed", usage=usage)

    @classmethod
    def failed(cls, key="r1", lane=None):
        error = {"code": "server_error", "message": "secret"}
        return cls._about("response.failed", key, lane, status="failed", error=error)

    @staticmethod
    def error(code, status=400, **more):
        error = {"type": "invalid_request_error", "code": code, "message": "secret", **more}
        return {"type": "error", "status": status, "error": error}

    @staticmethod
    def steer(name):
        steer, more = {"id": "s1", "previous_response_id": "r0"}, {}
        if name == "pending":
            more = {"reason": "waiting_for_required_input", "required_input": []}
        elif name == "failed":
            steer["input"] = "secret"
            more = {"error": Responses.error("successor_creation_failed")["error"]}
        return {"type": f"response.steer.{name}", "sequence_number": 2, "steer": steer, **more}


class Realtime:
    root = "openai.types.realtime:RealtimeServerEvent"
    speech_started = event("input_audio_buffer.speech_started", audio_start_ms=0, item_id="item")
    speech_stopped = event("input_audio_buffer.speech_stopped", audio_end_ms=900, item_id="item")

    @staticmethod
    def session(*, create_response):
        detection = {"type": "server_vad", "create_response": create_response}
        audio = {"input": {"turn_detection": detection}}
        return event("session.updated", session={"type": "realtime", "audio": audio})

    @staticmethod
    def created(key="r1", conversation="conversation"):
        return event("response.created", response={"id": key, "conversation_id": conversation})

    @staticmethod
    def output(key="r1", name="output_audio"):
        return event(f"response.{name}.delta", response_id=key, delta=AUDIO, **_PLACE)

    @staticmethod
    def done(key="r1", status="completed", **details):
        usage = {"input_tokens": 11, "output_tokens": 7}
        usage["input_token_details"] = {"cached_tokens": 4}
        response = {"id": key, "status": status, "status_details": details, "usage": usage}
        return event("response.done", response=response)

    @classmethod
    def failed(cls, key="r1"):
        return cls.done(key, "failed", error={"code": "server_error", "message": "secret"})

    @staticmethod
    def error(code, **more):
        error = {"type": "invalid_request_error", "code": code, "message": "secret", **more}
        return event("error", error=error)


class Live:
    root = "openai.types.live:ServerEvent"
    started = event(
        "session.started",
        session={"id": "live", "model": "gpt-live-1", "expires_at": 1, "status": "active"},
    )
    audio = {"type": "session.output_audio.delta", "delta": AUDIO}  # noqa: RUF012

    @staticmethod
    def user(start, end):
        return event("session.input_transcript.delta", delta="secret", start_ms=start, end_ms=end)

    @staticmethod
    def model(start, end):
        return event("session.output_transcript.delta", delta="Hello", start_ms=start, end_ms=end)

    @staticmethod
    def back_end(nested):
        return event("response.event", event=nested, delegation_id="delegation")

    @staticmethod
    def delegated(client_event_id=None):
        delegation = {"id": "delegation", "target": "responses", "type": "delegation"}
        fields = {"delegation": delegation, "offset_ms": 0, "client_event_id": client_event_id}
        return event("session.delegation.created", **fields)

    @staticmethod
    def error(client_event_id=None):
        return Realtime.error("invalid", client_event_id=client_event_id)

    @classmethod
    def closed(cls, reason):
        session = cls.started["session"]
        return event("session.closed", reason=reason, session=session, usage={"seconds": 1})
