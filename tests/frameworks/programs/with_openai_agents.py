import asyncio

from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner
from openai import AsyncOpenAI
from stopwatch import MODEL, PROMPT, URL, two_at_once


async def texts(limit, kind):
    model = kind(MODEL, AsyncOpenAI(base_url=f"{URL}/v1", api_key="none"))
    agent = Agent("storyteller", model=model, model_settings=ModelSettings(max_tokens=limit))
    async for event in Runner.run_streamed(agent, PROMPT).stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            yield event.data.delta


async def main():
    await two_at_once("chat", texts, OpenAIChatCompletionsModel)
    await two_at_once("responses", texts, OpenAIResponsesModel)


asyncio.run(main())
