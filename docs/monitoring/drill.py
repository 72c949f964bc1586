"""Fire drills against a server of their own, until you press Ctrl-C.

With no argument, one stream hangs after its first token. With `region`, a server that has a tenth
of the traffic stops answering.
"""

import argparse
import contextlib
import itertools
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai

HEALTHY_SECONDS = 20


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        if not self.path.startswith("/dead"):
            self.wfile.write(b'data: {"choices": [{"index": 0, "delta": {"content": "Hi"}}]}\n\n')
        if not self.path.startswith("/healthy"):
            threading.Event().wait()
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


def client_of(host, behaviour):
    url = f"http://{host}:{server.server_port}/{behaviour}"
    return openai.OpenAI(base_url=url, api_key="none", timeout=None)


def ask(client):
    return client.chat.completions.create(model="drill", messages=[], stream=True)


def stall():
    for _ in ask(client_of("127.0.0.1", "stalling")):
        print("The stream now hangs. Press Ctrl-C once you have been paged.", flush=True)


def region():
    # Two names of this machine stand for two regions.
    large, small = client_of("127.0.0.1", "healthy"), client_of("localhost", "healthy")
    for number in itertools.count():
        if number == 2 * HEALTHY_SECONDS:
            small = client_of("localhost", "dead")
            print("localhost now answers nobody. Press Ctrl-C once you are paged.", flush=True)
        stream = ask(large if number % 10 else small)
        threading.Thread(target=list, args=(stream,), daemon=True).start()
        time.sleep(0.5)


DRILLS = {"stall": stall, "region": region}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("drill", nargs="?", choices=DRILLS, default="stall")
drill = DRILLS[parser.parse_args().drill]
server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
threading.Thread(target=server.serve_forever, daemon=True).start()
with contextlib.suppress(KeyboardInterrupt):
    drill()
