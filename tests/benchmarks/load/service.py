"""A FastAPI relay under gunicorn with preload, and clients who hang up on it."""

import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.program import FIRSTTOKEN, ROOT, spans_in

REQUESTS = 400


def _ask(port, number):
    hangs_up = number % 2
    path = f"/{'raw' if number % 4 < 2 else 'parsed'}/{'hang' if hangs_up else 'complete'}:3:0.01"
    with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=120) as response:
        while (piece := response.read1()) and not (hangs_up and b"word" in piece):
            pass


def relay_to_clients_who_hang_up(url, _):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        out, port = Path(folder, "spans.jsonl"), listener.getsockname()[1]
        gunicorn = [
            sys.executable,
            "-m",
            "gunicorn",
            "--preload",
            "-w",
            "2",
            "--log-level",
            "warning",
        ]
        gunicorn += ["-k", "uvicorn_worker.UvicornWorker", "-b", f"fd://{listener.fileno()}"]
        gunicorn += ["-e", f"MODEL_URL={url}", "tests.benchmarks.load.relay_app:app"]
        command = [*FIRSTTOKEN, "run", "--out", out, "--", *gunicorn]
        options = {"pass_fds": [listener.fileno()], "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=ROOT, **options) as process:
            try:
                list(ThreadPoolExecutor(40).map(_ask, [port] * REQUESTS, range(REQUESTS)))
                time.sleep(2)
                # Read before the service stops, which would end any stream that it had lost.
                ours = [span for span in spans_in(out) if span["scope"] == "firsttoken"]
                connections = int(urllib.request.urlopen(url).read())
            finally:
                process.terminate()
            errors = process.communicate()[1]
    spans = [span for span in ours if not span["name"].startswith("turn")]
    turns = [span for span in ours if span["name"].startswith("turn")]
    outcomes = Counter(span["attributes"]["firsttoken.outcome"] for span in spans)
    of_turns = Counter(turn["attributes"]["firsttoken.turn.outcome"] for turn in turns)
    print(f"gunicorn: {REQUESTS} requests, streams {dict(outcomes)}, turns {dict(of_turns)}")
    print(f"  connections after: {connections}")
    # A client that hangs up does so after the first word.
    assert of_turns == {"answered": REQUESTS}
    assert {turn["spanId"] for turn in turns} == {span["parentSpanId"] for span in spans}
    assert (len(spans), outcomes["complete"], outcomes["error"]) == (REQUESTS, REQUESTS // 2, 0)
    assert len({span["spanId"] for span in spans}) == REQUESTS
    assert all("gen_ai.first_token" in span["events"] for span in spans)
    assert connections == 0
    assert "firsttoken failed" not in errors
    assert "Traceback" not in errors, errors
