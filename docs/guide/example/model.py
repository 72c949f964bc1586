"""A simulated model server. As a real one does, it caches the start of each prompt."""

import json
import os
import time
from http.server import BaseHTTPRequestHandler

ANSWER = "Your parcel left us on Monday, so it should be with you by Thursday."
CHARACTERS_PER_TOKEN = 4
TOKENS_READ_PER_SECOND = 5000
SECONDS_BEFORE_READING = 0.2
SECONDS_PER_WORD = 0.02


class Model(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    last_prompt = ""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        prompt = "".join(message["content"] for message in request["messages"])
        tokens = len(prompt) // CHARACTERS_PER_TOKEN
        same_start = os.path.commonprefix([prompt, Model.last_prompt])  # noqa: RUF071
        cached = len(same_start) // CHARACTERS_PER_TOKEN
        Model.last_prompt = prompt

        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        time.sleep(SECONDS_BEFORE_READING + (tokens - cached) / TOKENS_READ_PER_SECOND)
        words = ANSWER.split()
        for word in words:
            self.send_chunk(choices=[{"index": 0, "delta": {"content": f"{word} "}}])
            time.sleep(SECONDS_PER_WORD)
        self.send_chunk(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}])
        usage = {"prompt_tokens": tokens, "completion_tokens": len(words)}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        self.send_chunk(choices=[], usage=usage)
        self.wfile.write(b"data: [DONE]\n\n")

    def send_chunk(self, **fields):
        self.wfile.write(f"data: {json.dumps(fields)}\n\n".encode())

    def log_message(self, *_):
        pass
