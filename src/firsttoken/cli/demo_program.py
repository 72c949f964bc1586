"""The demo's program: ordinary streaming code, with no instrumentation in it."""

import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from firsttoken.cli.terminal import printable

SERVICE = "service"
QUESTION = "Why does the first token matter? Answer in one short sentence."
MESSAGES = [{"role": "user", "content": QUESTION}]


def key(variable: str) -> str:
    return os.environ.get(variable) or "none"


def openai_chat(openai: Any, url: str, model: str) -> Iterator[str]:
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=key("OPENAI_API_KEY"))
    for chunk in client.chat.completions.create(
        model=model,
        messages=MESSAGES,
        max_tokens=40,
        stream=True,
        stream_options={"include_usage": True},
    ):
        yield "".join(choice.delta.content or "" for choice in chunk.choices)


def anthropic_messages(anthropic: Any, url: str, model: str) -> Iterator[str]:
    client = anthropic.Anthropic(base_url=url, api_key=key("ANTHROPIC_API_KEY"))
    with client.messages.stream(model=model, messages=MESSAGES, max_tokens=40) as stream:
        yield from stream.text_stream


def litellm_completion(litellm: Any, url: str, model: str) -> Iterator[str]:
    for chunk in litellm.completion(
        model=f"openai/{model}",
        api_base=f"{url}/v1",
        api_key=key("OPENAI_API_KEY"),
        messages=MESSAGES,
        max_tokens=40,
        stream=True,
    ):
        yield "".join(choice.delta.content or "" for choice in chunk.choices)


CALLS = {"openai": openai_chat, "anthropic": anthropic_messages, "litellm": litellm_completion}


def main(url: str, model: str, *parts: str) -> int:
    failures = 0
    for name in (part for part in parts if part in CALLS):
        print(f"{name + ':':<11}", end="", flush=True)
        try:
            for words in CALLS[name](importlib.import_module(name), url, model):
                print(printable(words.replace("\n", " ")), end="", flush=True)
            print()
        except Exception as error:
            failures += 1
            print(printable(f"failed: {type(error).__name__}: {error}"))
    if SERVICE in parts:
        from firsttoken.cli.demo_service import serve_some_users

        serve_some_users(url, model)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
