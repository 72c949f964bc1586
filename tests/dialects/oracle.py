"""The contract's table of what counts as output, applied to plain JSON, apart from our readers."""

import json


def events_in(body):
    lines = body.decode().splitlines()
    data = (line[5:].strip() for line in lines if line.startswith("data:"))
    return [json.loads(text) for text in data if text != "[DONE]"]


def has_output(event):
    kind = event.get("type", "")
    if kind.startswith("response."):
        added = event["item"]["type"] if kind.endswith("output_item.added") else ""
        return (
            bool(kind.endswith(".delta") and event["delta"])
            or added.endswith("_call")
            or kind.endswith("partial_image")
        )
    if kind.startswith("content_block"):
        part = event.get("delta") or event.get("content_block") or {}
        fields = ("text", "thinking", "partial_json", "data")
        compaction = "compaction" in part.get("type", "") and part.get("content")
        return bool(
            any(map(part.get, fields)) or compaction or part.get("type", "").endswith("tool_use")
        )
    for choice in event.get("choices") or ():
        delta = choice.get("delta") or {}
        fields = (
            "content",
            "refusal",
            "reasoning",
            "reasoning_content",
            "tool_calls",
            "function_call",
            "audio",
        )
        details = delta.get("reasoning_details") or ()
        if (
            choice.get("text")
            or any(map(delta.get, fields))
            or any(d.get("text") or d.get("summary") for d in details)
        ):
            return True
    return False


def usage_of(events):
    """The provider's input and output counts, or None for each."""
    usage = {}
    for event in events:
        holders = (event, event.get("x_groq"), event.get("response"), event.get("message"))
        for found in (holder.get("usage") for holder in holders if isinstance(holder, dict)):
            usage |= {name: count for name, count in (found or {}).items() if count is not None}
    if "prompt_tokens" in usage or not usage:
        return usage.get("prompt_tokens"), usage.get("completion_tokens")
    cached = usage.get("cache_read_input_tokens", 0) + usage.get("cache_creation_input_tokens", 0)
    return usage["input_tokens"] + cached, usage["output_tokens"]
