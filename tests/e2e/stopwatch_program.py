"""Knows nothing of firsttoken. Streams through three SDKs, and prints its own times as JSON."""

import asyncio
import json
import sys
import time

import anthropic
import litellm
import openai

URL, MODEL = sys.argv[1:]
PROMPT = "Name three colours."
ASK = {
    "model": MODEL,
    "messages": [{"role": "user", "content": PROMPT}],
    "max_tokens": 12,
    "stream": True,
}
RESPOND = {"model": MODEL, "input": PROMPT, "max_output_tokens": 16, "stream": True}
VIA_LITELLM = {**ASK, "model": f"openai/{MODEL}", "api_base": f"{URL}/v1", "api_key": "none"}


def chat_text(chunk):
    return chunk.choices and chunk.choices[0].delta.content


def response_text(event):
    return event.type == "response.output_text.delta" and event.delta


def message_text(event):
    return event.type == "content_block_delta" and event.delta.text


async def timed(name, create, arguments, text_of):
    arrivals = []
    began = time.perf_counter()
    stream = create(**arguments)
    if asyncio.iscoroutine(stream):
        async for chunk in await stream:
            arrivals.append((time.perf_counter(), chunk))
    else:
        arrivals.extend((time.perf_counter(), chunk) for chunk in stream)
    first = next(at for at, chunk in arrivals if text_of(chunk))
    print(json.dumps({"name": name, "ttfb_ms": (first - began) * 1000, "chunks": len(arrivals)}))


async def main():
    calls = []
    for prefix in ("", "Async"):
        gpt = getattr(openai, f"{prefix}OpenAI")(base_url=f"{URL}/v1", api_key="none")
        claude = getattr(anthropic, f"{prefix}Anthropic")(base_url=URL, api_key="none")
        calls += [
            (f"{prefix}OpenAI chat", gpt.chat.completions.create, ASK, chat_text),
            (f"{prefix}OpenAI responses", gpt.responses.create, RESPOND, response_text),
            (f"{prefix}Anthropic", claude.messages.create, ASK, message_text),
            (
                f"{prefix}LiteLLM",
                litellm.acompletion if prefix else litellm.completion,
                VIA_LITELLM,
                chat_text,
            ),
        ]
    for call in calls * 4:
        await timed(*call)


asyncio.run(main())
