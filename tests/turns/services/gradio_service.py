import json

import gradio
from fastapi import FastAPI

from tests.turns.services.common import texts


def answer(prompt):
    so_far = ""
    for text in texts(*json.loads(prompt)):
        yield (so_far := so_far + text)


def go_on_with_a_long_chat(prompt):
    earlier = [{"role": "assistant", "content": "We spoke of this before. " * 200}] * 30
    for so_far in answer(prompt):
        yield [*earlier, {"role": "assistant", "content": so_far}]


app = gradio.mount_gradio_app(FastAPI(), gradio.Interface(answer, "text", "text"), "/ui")
gradio.mount_gradio_app(app, gradio.Interface(go_on_with_a_long_chat, "text", "chatbot"), "/long")
