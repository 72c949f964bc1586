"""The protocols that front ends speak, each through its own library."""

import json

from fastapi import FastAPI, Request
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from sse_starlette import EventSourceResponse

from tests.turns.services.common import async_client
from tests.turns.services.fastapi_service import texts

app = FastAPI()
agent = Agent(OpenAIChatModel("answerer", provider=OpenAIProvider(openai_client=async_client)))
model = ChatOpenAI(model="answerer", base_url=str(async_client.base_url), api_key="made-up-key")


async def respond(state):
    return {"messages": [await model.ainvoke(state["messages"])]}


graph = StateGraph(MessagesState).add_node(respond).add_edge(START, "respond").compile()


@app.post("/sse-starlette")
async def sse_starlette(request: Request):
    script = json.loads((await request.json())["prompt"])

    async def events():
        yield {"event": "status", "data": "Paris"}
        async for text in texts(*script):
            yield {"event": "token", "data": text}

    return EventSourceResponse(events(), ping=0.05)


@app.post("/ag-ui")
async def ag_ui(request: Request):
    return await AGUIAdapter.dispatch_request(request, agent=agent)


@app.post("/vercel")
async def vercel(request: Request):
    return await VercelAIAdapter.dispatch_request(request, agent=agent)


@app.post("/langgraph")
async def langgraph(request: Request):
    question = {"messages": [("user", (await request.json())["prompt"])]}

    async def events():
        async for mode, item in graph.astream(question, stream_mode=["values", "messages"]):
            data = json.dumps(item, default=lambda message: message.model_dump())
            yield {"event": mode, "data": data}

    return EventSourceResponse(events())
