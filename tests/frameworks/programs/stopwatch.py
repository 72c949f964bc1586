"""What the programs share. Like them, it knows nothing of firsttoken.

Each request has a trace and a token limit of its own, and prints when its first text came.
"""

import asyncio
import contextlib
import itertools
import json
import sys
import time

from opentelemetry import trace

URL, MODEL = sys.argv[1:3]
PROMPT = "Tell me a long story."
_limits = itertools.count(16)


class Request:
    def __init__(self):
        self.limit = next(_limits)
        self.first_text_ns = None

    def saw(self, text):
        if text and self.first_text_ns is None:
            self.first_text_ns = time.time_ns()


@contextlib.contextmanager
def request(name):
    with trace.get_tracer("program").start_as_current_span(name) as span:
        timed = Request()
        yield timed
    trace_id = trace.format_trace_id(span.get_span_context().trace_id)
    print("timed", json.dumps({"name": name, "trace": trace_id, **vars(timed)}))


async def two_at_once(name, texts_of, *arguments):
    """`texts_of(limit, *arguments)` is an async generator of the answer's text."""

    async def one():
        with request(name) as timed:
            async for text in texts_of(timed.limit, *arguments):
                timed.saw(text)

    await asyncio.gather(one(), one())
