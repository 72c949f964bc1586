"""Reads the last thing that the user said in a prompt, however the provider spells that."""

from typing import Any

from firsttoken.dialects.fields import fields, items

#: The arguments that hold a prompt, each as a text or as a list of messages.
_PROMPT_KEYS = ("messages", "input", "contents", "prompt", "message", "inputText", "query", "texts")
_MOST_MESSAGES = 200


def last_user_text(arguments: Any) -> str:
    """Empty for a prompt that is not in memory. With no user message, it is the last of any."""
    given = fields(arguments)
    prompt = next((given[key] for key in _PROMPT_KEYS if _is_prompt(given.get(key))), ())
    messages = prompt[: -_MOST_MESSAGES - 1 : -1] if items(prompt) else [prompt]
    for message in messages:
        is_users = isinstance(message, str) or fields(message).get("role") in ("user", None)
        if is_users and (text := _text_of(message)):
            return text
    return _text_of(messages[0])


def _is_prompt(value: Any) -> bool:
    return isinstance(value, (str, list, tuple)) or "parts" in fields(value)


def _text_of(message: Any) -> str:
    """A message that only returns a tool's result has none."""
    if isinstance(message, str):
        return message
    found = fields(message)
    content = found.get("content") or found.get("parts") or found.get("text")
    if isinstance(content, str):
        return content
    parts = (part if isinstance(part, str) else fields(part).get("text") for part in items(content))
    return "\n".join(part for part in parts if isinstance(part, str))
