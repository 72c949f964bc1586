"""Serves an application with a simulated model behind it, and sends it thirty users."""

import argparse
import json
import os
import socket
import statistics
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import ThreadingHTTPServer

import uvicorn
from model import Model

USERS = 30
SECONDS_BETWEEN_USERS = 0.15


def ask(url, number):
    """Gives the seconds that this user waited for the first word."""
    question = {"question": f"Where is parcel {number}?", "plan": "free" if number % 3 else "pro"}
    start = time.perf_counter()
    with urllib.request.urlopen(url, json.dumps(question).encode()) as response:
        response.readline()
        waited = time.perf_counter() - start
        response.read()
    return waited


def send_users(url):
    # The first user comes alone, since the SDK loads much of itself during its first call.
    waits = [ask(url, 0)]
    with ThreadPoolExecutor(USERS) as users:
        asking = []
        for number in range(1, USERS):
            asking.append(users.submit(ask, url, number))
            time.sleep(SECONDS_BETWEEN_USERS)
    return waits + [each.result() for each in asking]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("application", help="as uvicorn takes it, such as helpdesk:app")
application = parser.parse_args().application

model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=model.serve_forever, daemon=True).start()
os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{model.server_port}/v1"
os.environ["OPENAI_API_KEY"] = "none"

config = uvicorn.Config(application, log_level="warning")
config.load()
server = uvicorn.Server(config)
listener = socket.create_server(("127.0.0.1", 0))
serving = threading.Thread(target=server.run, args=([listener],), daemon=True)
serving.start()

waits = send_users(f"http://127.0.0.1:{listener.getsockname()[1]}/chat")
server.should_exit = True
serving.join()
median = statistics.median(waits)
print(f"By their own stopwatches, {USERS} users waited a median of {median:.2f} s.")
