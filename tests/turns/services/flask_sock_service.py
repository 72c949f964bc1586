"""A chat on a WebSocket under WSGI."""

import json
import time

from flask import Flask
from flask_sock import Sock

from tests.turns.services.common import DELAY, WORDS, texts

app = Flask(__name__)


@Sock(app).route("/socket/<room>")
def talk(socket, room):
    while True:
        socket.receive()
        time.sleep(DELAY)
        for text in texts(DELAY, *WORDS):
            socket.send(json.dumps({"delta": text}))
        socket.send("done")
