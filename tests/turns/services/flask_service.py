from flask import Flask, Response

from tests.turns.services import common

app = Flask(__name__)


@app.get("/health")
def health():
    return {"status": "ok"}


@app.get("/chat/<int:number>")
def chat(number):
    return Response(common.retrieve_and_answer(), mimetype="text/event-stream")
