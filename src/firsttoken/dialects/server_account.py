"""The provider's own account of a call, from the headers and the fields that are listed here.

Nothing else of a response's headers is read. A value that is malformed or absurd is left out.
"""

import re
from typing import Any

from firsttoken import semconv
from firsttoken.dialects.fields import Fields, best_count, fields, real_label
from firsttoken.facts import Reply

MILLISECONDS, NANOSECONDS = 1e3, 1e9
_LONGEST_SECONDS = 3600.0
_NAME = re.compile(r"[\w .:/=+()@-]{1,200}", re.ASCII)
_NUMBER = re.compile(r"\d{1,18}(\.\d{1,18})?", re.ASCII)
# The first is Google's front end, which times its back end until the first byte.
_SERVER_TIMING = re.compile(r"\b(?:gfet4t7|total);\s*dur=([\d.]+)\s*(?:[,;]|$)")
_NOT_SAID = ("auto", "not_available")

# In each group, the first header that has a usable value wins.
_REQUEST_IDS = ("apim-request-id", "x-amzn-requestid", "request-id", "x-request-id")
_REGIONS = ("x-ms-region", "x-groq-region")
_PROCESSING_TIMES = ("openai-processing-ms", "server-timing", "x-envoy-upstream-service-time")
_LIMITS = {
    attribute: (
        (f"x-ratelimit-remaining-{unit}", f"x-ratelimit-limit-{unit}"),
        (f"anthropic-ratelimit-{unit}-remaining", f"anthropic-ratelimit-{unit}-limit"),
    )
    for attribute, unit in (
        (semconv.SERVER_REQUESTS_LEFT, "requests"),
        (semconv.SERVER_TOKENS_LEFT, "tokens"),
    )
}
_OF_LIMITS = [name for pairs in _LIMITS.values() for pair in pairs for name in pair]
_LISTED = {
    spelling: name
    for name in (*_REQUEST_IDS, *_REGIONS, *_PROCESSING_TIMES, *_OF_LIMITS)
    for spelling in (name, name.encode())
}

_QUEUE, _PREFILL = semconv.SERVER_QUEUE_TIME, semconv.SERVER_PREFILL_TIME
_IN_SECONDS = (("queue_time", _QUEUE, 1.0), ("prompt_time", _PREFILL, 1.0))
#: The objects in a chat chunk that hold times: each field, its attribute, and its units a second.
_TIMES = {
    "x_groq": _IN_SECONDS,
    "time_info": _IN_SECONDS,  # Cerebras
    # vLLM counts its first token from when the request left the queue.
    "metrics": (
        ("queue_time_ms", _QUEUE, MILLISECONDS),
        ("time_to_first_token_ms", _PREFILL, MILLISECONDS),
    ),
    "timings": (("prompt_ms", _PREFILL, MILLISECONDS),),  # llama.cpp
    "latency_checkpoint": (  # Azure
        ("pre_inference_ms", _QUEUE, MILLISECONDS),
        ("engine_ttft_ms", _PREFILL, MILLISECONDS),
        ("service_ttft_ms", semconv.SERVER_PROCESSING_TIME, MILLISECONDS),
    ),
}
#: A chunk or a usage with none of these fields gives no account.
ACCOUNT_FIELDS = frozenset((*_TIMES, "provider", "queue_time"))


def note_name(reply: Reply, attribute: str, value: Any) -> None:
    if (name := real_label(value)) and name not in _NOT_SAID and _NAME.fullmatch(value):
        reply.account[attribute] = name


def note_time(reply: Reply, attribute: str, value: Any, per_second: float) -> None:
    if type(value) in (int, float) and 0 <= value <= _LONGEST_SECONDS * per_second:
        reply.account[attribute] = value / per_second


def note_tier(reply: Reply, tier: Any) -> None:
    if tier and tier != reply.account.get(semconv.OPENAI_RESPONSE_SERVICE_TIER):
        note_name(reply, semconv.OPENAI_RESPONSE_SERVICE_TIER, tier)


def read_chat_account(top: Fields, reply: Reply) -> None:
    """`top` is a chunk, or its usage, where some servers put the same fields."""
    if "provider" in top:  # OpenRouter
        note_name(reply, semconv.SERVER_UPSTREAM, top["provider"])
    if "queue_time" in top:  # Groq's usage
        top = {"x_groq": top}
    for name in _TIMES.keys() & top.keys():
        times = fields(top[name])
        times = fields(times.get("usage")) or times
        for field, attribute, per_second in _TIMES[name]:
            note_time(reply, attribute, times.get(field), per_second)
        if name == "timings":
            reply.cache_read_tokens = best_count(reply.cache_read_tokens, times.get("cache_n"))


def read_headers(headers: Any, reply: Reply) -> None:
    """`headers` are those of any HTTP library, or pairs of bytes."""
    pairs = getattr(headers, "raw", None) or (
        headers if isinstance(headers, list) else headers.items()
    )
    found = {
        name: value.decode("latin-1") if type(value) is bytes else str(value)
        for key, value in pairs
        if (name := _LISTED.get(key.lower()))
    }
    if found:
        _read_listed(found, reply)


def _read_listed(found: dict[str, str], reply: Reply) -> None:
    for attribute, names in (
        (semconv.SERVER_REQUEST_ID, _REQUEST_IDS),
        (semconv.SERVER_REGION, _REGIONS),
    ):
        for name in reversed(names):
            if name in found:
                note_name(reply, attribute, found[name])
    if "server-timing" in found:
        timing = _SERVER_TIMING.search(found["server-timing"][:1000])
        found["server-timing"] = timing[1] if timing else ""
    for name in reversed(_PROCESSING_TIMES):
        if name in found:
            note_time(reply, semconv.SERVER_PROCESSING_TIME, _number(found[name]), MILLISECONDS)
    for attribute, pairs in _LIMITS.items():
        for left_name, limit_name in pairs:
            if left_name in found and (limit := _number(found.get(limit_name, ""))):
                left = _number(found[left_name])
                if left is not None and left <= limit:
                    reply.account[attribute] = left / limit


def _number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text.strip()) else None
