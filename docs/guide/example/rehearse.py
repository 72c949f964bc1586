"""Serves an application with a simulated model behind it, and sends it thirty users."""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import ThreadingHTTPServer

from model import Model

USERS = 30
SECONDS_BETWEEN_USERS = 0.2


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until_it_listens(server, port):
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    sys.exit("The application did not start.")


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

port = free_port()
uvicorn = [sys.executable, "-m", "uvicorn", "--port", str(port), "--log-level", "warning"]
with subprocess.Popen([*uvicorn, application]) as server:
    try:
        wait_until_it_listens(server, port)
        waits = send_users(f"http://127.0.0.1:{port}/chat")
    finally:
        server.terminate()
median = statistics.median(waits)
print(f"By their own stopwatches, {USERS} users waited a median of {median:.2f} s.")
