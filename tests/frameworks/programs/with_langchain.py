import asyncio

from langchain.agents import create_agent
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from stopwatch import MODEL, PROMPT, URL, request, two_at_once


def openai(limit):
    return ChatOpenAI(
        model=MODEL, base_url=f"{URL}/v1", api_key="none", extra_body={"max_tokens": limit}
    )


def ollama(limit):
    return ChatOllama(model=MODEL, base_url=URL, num_predict=limit)


def chain(model):
    return ChatPromptTemplate([("user", "{ask}")]) | model | StrOutputParser()


def chain_texts(limit, model):
    return chain(model(limit)).astream({"ask": PROMPT})


async def agent_texts(limit, model):
    agent = create_agent(model(limit))
    async for message, _ in agent.astream({"messages": [PROMPT]}, stream_mode="messages"):
        yield message.text


async def main():
    for model in (openai, ollama):
        with request(f"{model.__name__} chain") as timed:
            for text in chain(model(timed.limit)).stream({"ask": PROMPT}):
                timed.saw(text)
        await two_at_once(f"{model.__name__} async chain", chain_texts, model)
        await two_at_once(f"{model.__name__} agent", agent_texts, model)


asyncio.run(main())
