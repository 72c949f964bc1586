"""OpenAI's streams of speech, transcriptions and images. Audio is never decoded or kept."""

from typing import Any

from firsttoken import semconv
from firsttoken.dialects.dialect import Dialect
from firsttoken.dialects.fields import Fields, count, fields, text
from firsttoken.dialects.openai_chat import read_any_chunk
from firsttoken.facts import Reply
from firsttoken.timing.output import ChunkOutput, Output

OPERATION = "generate_content"

_AUDIO = Output(semconv.KIND_AUDIO)
# A server can send a format's headers at once, and the sound only when the model has made some.
_MOST_HEADER_BYTES = 1024
_OPUS_HEADERS = (b"OpusHead", b"OpusTags")


def read_audio_piece(piece: bytes, reply: Reply) -> ChunkOutput:
    reply.hides_tokens = True
    return None if _is_only_header(piece) else _AUDIO


def _is_only_header(piece: bytes) -> bool:
    if len(piece) > _MOST_HEADER_BYTES:
        return False
    if piece[:4] == b"RIFF":  # The samples of a WAV file follow `data` and their length.
        return piece[-8:-4] == b"data"
    if piece[:4] == b"OggS":
        last_page = bytes(piece).rpartition(b"OggS")[2]
        return any(header in last_page for header in _OPUS_HEADERS)
    return False


def read_speech_event(event: Any, reply: Reply) -> ChunkOutput:
    found = fields(event)
    reply.hides_tokens = True  # The count is of audio tokens, which no chunk shows.
    if found.get("type") == "speech.audio.delta":
        return _AUDIO if found.get("audio") else None
    _read_ending(found, found.get("type") == "speech.audio.done", reply)
    return None


def read_transcription_event(event: Any, reply: Reply) -> ChunkOutput:
    found = fields(event)
    name = found.get("type")
    if "choices" in found:  # vLLM sends chat chunks.
        return read_any_chunk(event, reply)
    _read_ending(found, name == "transcript.text.done", reply)
    # A segment, and the last event, repeat the text that has come before them.
    follows_delta, reply.expects_text = reply.expects_text, name == "transcript.text.delta"
    words = ""
    if name == "transcript.text.delta":
        words = text(found.get("delta"))
    elif (name == "transcript.text.segment" and not follows_delta) or not reply.is_named:
        words = text(found.get("text"))
    reply.is_named |= bool(words)
    return words or None


def read_image_event(event: Any, reply: Reply) -> ChunkOutput:
    found = fields(event)
    reply.hides_tokens = True
    _read_ending(found, text(found.get("type")).endswith(".completed"), reply)
    # The model goes on working between two drafts, which is no stall.
    return Output(semconv.KIND_IMAGE, runs_tool=True) if found.get("b64_json") else None


def _read_ending(event: Fields, is_last: bool, reply: Reply) -> None:
    if error := event.get("error"):
        reply.fail(fields(error).get("code"), fields(error).get("type"))
    elif is_last:
        reply.finish("stop")
        usage = fields(event.get("usage"))
        reply.input_tokens = count(usage.get("input_tokens"))
        reply.output_tokens = count(usage.get("output_tokens"))


TRANSCRIPTIONS = Dialect(
    name="transcriptions",
    operation=OPERATION,
    provider="openai",
    paths=("/audio/transcriptions",),
    read=read_transcription_event,
    has_end_marker=True,
)
IMAGES = Dialect(
    name="images",
    operation=OPERATION,
    provider="openai",
    paths=("/images/generations", "/images/edits"),
    read=read_image_event,
)
