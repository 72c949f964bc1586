"""A fire drill: one stream that hangs after its first token, until you press Ctrl-C."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai


class Hanging(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b'data: {"choices": [{"index": 0, "delta": {"content": "Hello"}}]}\n\n')
        threading.Event().wait()


server = ThreadingHTTPServer(("127.0.0.1", 0), Hanging)
threading.Thread(target=server.serve_forever, daemon=True).start()

url = f"http://127.0.0.1:{server.server_port}/v1"
client = openai.OpenAI(base_url=url, api_key="none", timeout=None)
with contextlib.suppress(KeyboardInterrupt):
    for _ in client.chat.completions.create(model="drill", messages=[], stream=True):
        print("The stream now hangs. Press Ctrl-C once you have been paged.", flush=True)
