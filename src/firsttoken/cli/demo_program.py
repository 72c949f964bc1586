"""The demo's program: ordinary streaming code, with no instrumentation in it."""

import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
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


def _run_service(url: str, model: str) -> None:
    """From a copy outside firsttoken, since steps name only a program's own code."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("demo_service.py"), Path(folder, "shop.py"))
        sys.path.insert(0, folder)
        importlib.import_module("shop").serve_some_users(url, model)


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
        _run_service(url, model)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
