import asyncio
import os

from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.llms import ChatMessage
from llama_index.llms.ollama import Ollama
from llama_index.llms.openai_like import OpenAILike
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor
from stopwatch import MODEL, PROMPT, URL, request, two_at_once

if os.environ.get("OWN_SPANS"):
    LlamaIndexInstrumentor().instrument()


def openai(limit):
    server = {"api_base": f"{URL}/v1", "api_key": "none", "timeout": 300}
    return OpenAILike(model=MODEL, is_chat_model=True, max_tokens=limit, **server)


def ollama(limit):
    options = {"num_predict": limit}
    return Ollama(MODEL, URL, context_window=4096, request_timeout=300, additional_kwargs=options)


async def chat_texts(limit, model):
    async for response in await model(limit).astream_chat([ChatMessage(PROMPT)]):
        yield response.delta


async def engine_texts(limit, model):
    response = await SimpleChatEngine.from_defaults(llm=model(limit)).astream_chat(PROMPT)
    async for text in response.async_response_gen():
        yield text


async def main():
    for model in (openai, ollama):
        with request(f"{model.__name__} complete") as timed:
            for response in model(timed.limit).stream_complete(PROMPT):
                timed.saw(response.delta)
        with request(f"{model.__name__} engine") as timed:
            engine = SimpleChatEngine.from_defaults(llm=model(timed.limit))
            for text in engine.stream_chat(PROMPT).response_gen:
                timed.saw(text)
        await two_at_once(f"{model.__name__} async chat", chat_texts, model)
        await two_at_once(f"{model.__name__} async engine", engine_texts, model)


asyncio.run(main())
