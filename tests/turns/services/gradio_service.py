import json

import gradio
from fastapi import FastAPI

from tests.turns.services.common import texts


def answer(prompt):
    so_far = ""
    for text in texts(*json.loads(prompt)):
        yield (so_far := so_far + text)


app = gradio.mount_gradio_app(FastAPI(), gradio.Interface(answer, "text", "text"), "/ui")
