"""A Flask service on the given port. `?search=` says what goes wrong before its model call."""

import sys
import time

import flask
import openai

app = flask.Flask(__name__)
client = openai.OpenAI(max_retries=0)


def search(fault):
    if fault == "fails":
        raise ConnectionError("the vector store is down")
    time.sleep({"hangs": 600, "is-slow": 0.5}.get(fault, 0))


@app.post("/failing")
@app.post("/hanging")
@app.post("/unseen")
def chat():
    search(flask.request.args.get("search"))
    chunks = client.chat.completions.create(model="m", messages=[], stream=True)
    texts = (chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
    if flask.request.path == "/unseen":
        return flask.Response((bytes(len(text)) for text in texts), mimetype="audio/pcm")
    return texts


app.run(port=int(sys.argv[1]))
