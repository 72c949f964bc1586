"""A pytest plugin for another project's tests. It switches on every instrumentor of firsttoken's.

Those tests seldom stream from a model, so most ways also force our code into every request.
"""

import contextvars
import os
from collections import Counter
from importlib import metadata

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

import firsttoken
from firsttoken.calls.listeners import current_listener
from firsttoken.http import plain_requests
from firsttoken.http.plain_bodies import PlainBody
from firsttoken.turns.servers import aiohttp, asgi, tornado, wsgi
from firsttoken.turns.turn import Turn

WAY = os.environ["WAY_TO_HAVE_FIRSTTOKEN"]
seen = Counter()
providers = {"tracer_provider": TracerProvider(), "meter_provider": MeterProvider()}


class SpanCounter(SpanProcessor):
    def on_end(self, span):
        seen["spans"] += 1


def tap_every_body():
    start = PlainBody.__init__

    def start_and_count(*args, **kwargs):
        seen["bodies"] += 1
        start(*args, **kwargs)

    PlainBody.__init__ = start_and_count
    plain_requests._may_be_stream = lambda *_, **__: True


def make_every_request_a_call():
    make_wrapper = plain_requests.request_wrapper

    def with_known_path(library, **options):
        library.read_post = lambda *_: ("/chat/completions", {"stream": True})
        return make_wrapper(library, **options)

    plain_requests.request_wrapper = with_known_path


def call_a_model():
    with firsttoken.start_generation("chat", **providers) as generation:
        generation.record_chunk("Hello")


def make_every_request_a_turn():
    def with_model_call(serve):
        def serve_with_it(get_pipeline, application, *args, **kwargs):
            def call_model_first(*args, **kwargs):
                call_a_model()
                return application(*args, **kwargs)

            return serve(get_pipeline, call_model_first, *args, **kwargs)

        return serve_with_it

    asgi.serve, wsgi.serve = with_model_call(asgi.serve), with_model_call(wsgi.serve)

    def with_model_call_at_once(begin):
        def begin_with_it(*args):
            watcher = begin(*args)
            token = current_listener.set(watcher)
            call_a_model()
            current_listener.reset(token)
            return watcher

        return begin_with_it

    for server in (aiohttp, tornado):
        server._begin = with_model_call_at_once(server._begin)


def count_work():
    add_work = Turn.add_work

    def add_and_count(*args, **kwargs):
        seen["tasks, threads and jobs"] += 1
        return add_work(*args, **kwargs)

    Turn.add_work = add_and_count


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if WAY != "every-test-a-turn":
        return (yield)
    with firsttoken.start_turn("test", **providers):
        # An async test case runs in a copy of the context in which it was made.
        if hasattr(item.instance, "_asyncioTestContext"):
            item.instance._asyncioTestContext = contextvars.copy_context()
        try:
            return (yield)
        finally:
            call_a_model()  # Last, so that the turn is waiting for as long as the test runs.


def pytest_sessionfinish():
    if WAY == "every-test-a-turn" and not seen["tasks, threads and jobs"]:
        seen.clear()  # The turns' own spans do not show that the hooks were passed.


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"firsttoken saw {dict(seen)}")


{
    "on": lambda: None,
    "tap-every-body": tap_every_body,
    "every-request-a-call": make_every_request_a_call,
    "every-request-a-turn": make_every_request_a_turn,
    "every-test-a-turn": count_work,
}[WAY]()
providers["tracer_provider"].add_span_processor(SpanCounter())
for entry in metadata.distribution("firsttoken").entry_points:
    if entry.group == "opentelemetry_instrumentor":
        entry.load()().instrument(**providers)
