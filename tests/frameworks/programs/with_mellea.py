import asyncio

from mellea.backends import ModelOption
from mellea.backends.litellm import LiteLLMBackend
from mellea.backends.ollama import OllamaModelBackend
from mellea.backends.openai import OpenAIBackend
from mellea.core import CBlock
from mellea.stdlib.context import SimpleContext
from stopwatch import MODEL, PROMPT, URL, two_at_once

BACKENDS = {
    "openai": OpenAIBackend(MODEL, base_url=f"{URL}/v1", api_key="none"),
    "ollama": OllamaModelBackend(MODEL, base_url=URL),
    "litellm": LiteLLMBackend(f"ollama_chat/{MODEL}", base_url=URL),
}


async def texts(limit, name):
    options = {ModelOption.STREAM: True, ModelOption.MAX_NEW_TOKENS: limit}
    if name == "openai":  # Ollama's chat API knows only the older name for the limit.
        options["extra_body"] = {"max_tokens": limit}
    answer, _ = await BACKENDS[name].generate_from_context(
        CBlock(PROMPT), SimpleContext(), model_options=options
    )
    while not answer.is_computed():
        yield await answer.astream()


async def main():
    for name in BACKENDS:
        await two_at_once(name, texts, name)


asyncio.run(main())
