import json

import gradio
from fastapi import FastAPI

from tests.turns.services.common import texts
from tests.turns.services.slow_places import LONG, read_file


def answer(prompt):
    read_file(LONG)
    so_far = ""
    for text in texts(*json.loads(prompt)):
        yield (so_far := so_far + text)


with gradio.Blocks() as page:
    question, reply = gradio.Textbox(), gradio.Textbox()
    question.submit(answer, question, reply)

app = gradio.mount_gradio_app(FastAPI(), page, "/ui")
