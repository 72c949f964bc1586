"""What the services share. Like them, it knows nothing of firsttoken."""

import json
import os
import time

import openai

from tests.turns.model_server import DELAY

WORDS = ["Paris", " is", " the", " capital.", " It", " lies", " on", " the", " Seine", " river."]
_OPTIONS = {"base_url": f"{os.environ.get('MODEL_URL')}/v1", "api_key": "made-up-key"}
client, async_client = openai.OpenAI(**_OPTIONS), openai.AsyncOpenAI(**_OPTIONS)


def asking(*script, model="answerer"):
    return {"model": model, "messages": [{"role": "user", "content": json.dumps(script)}]}


def texts(*script, **options):
    with client.chat.completions.create(**asking(*script, **options), stream=True) as stream:
        for chunk in stream:
            if chunk.choices and chunk.choices[0].delta.content:
                yield chunk.choices[0].delta.content


def event(**data):
    return f"data: {json.dumps(data)}\n\n"


def retrieve_and_answer():
    """Each part of the wait but the delivery takes one delay."""
    yield event(status="Searching")
    client.embeddings.create(model="embedder", input=json.dumps([DELAY]))
    time.sleep(DELAY)
    for text in texts(DELAY, {"think": "Hm."}, DELAY, *WORDS):
        yield event(delta=text)
