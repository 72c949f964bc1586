import asyncio
import os

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from stopwatch import MODEL, PROMPT, URL, two_at_once

if os.environ.get("OWN_SPANS"):
    Agent.instrument_all()


async def texts(limit, kind):
    agent = Agent(kind(MODEL, provider=OpenAIProvider(base_url=f"{URL}/v1", api_key="none")))
    # Ollama's chat API knows only the older name for the limit.
    settings = {"max_tokens": limit}
    if kind is OpenAIChatModel:
        settings["extra_body"] = {"max_tokens": limit}
    async with agent.run_stream(PROMPT, model_settings=settings) as result:
        async for text in result.stream_text(delta=True, debounce_by=None):
            yield text


async def main():
    await two_at_once("chat", texts, OpenAIChatModel)
    await two_at_once("responses", texts, OpenAIResponsesModel)


asyncio.run(main())
