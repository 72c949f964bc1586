"""Whole programs: exit, Ctrl-C, fork, gevent, trio, and a collector that does not answer."""

import importlib.util
import os
import signal
import subprocess
import sys
import textwrap
import time
from collections import Counter

import pytest

from tests.support.must_run import needs_sdk
from tests.support.program import FIRSTTOKEN, INSTRUMENT, run, spans_in, write_program
from tests.support.script import Opening, Text, answer
from tests.support.server import Gate, Response, ScriptedServer, refusal
from tests.support.wires import ChatWire, MessagesWire

CALLS = {
    "openai": (
        ChatWire,
        "openai.{}OpenAI(base_url=URL, api_key='none').chat.completions.create(model='m', **ASK)",
    ),
    "anthropic": (
        MessagesWire,
        "anthropic.{}Anthropic(base_url=URL, api_key='none').messages.create(model='m', **ASK)",
    ),
    "litellm": (
        ChatWire,
        "litellm.{}completion(model='openai/m', api_base=URL, api_key='none', **ASK)",
    ),
}
GEVENT = {"OTEL_PYTHON_AUTO_INSTRUMENTATION_EXPERIMENTAL_GEVENT_PATCH": "patch_all"}


def needs(*modules):
    missing = [name for name in modules if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


def sdks(*names):
    return pytest.mark.parametrize(
        "sdk", [pytest.param(name, marks=needs_sdk(name)) for name in names or CALLS]
    )


@pytest.fixture
def program(sdk, server, tmp_path):
    """Writes a program in which `call()` and `acall()` open a stream that plays `steps`."""

    def write(source, steps, first=""):
        wire, call = CALLS[sdk]
        server.queue(wire.response(*steps))
        head = f"""
        {first}
        import {sdk}
        URL = {server.url!r}
        ASK = dict(messages=[dict(role="user", content="hi")], max_tokens=9, stream=True)
        def call(): return {call.format("")}
        def acall(): return {call.format("a" if sdk == "litellm" else "Async")}
        """
        return write_program(tmp_path, textwrap.dedent(head) + textwrap.dedent(source))

    return write


def outcomes(folder):
    spans = spans_in(folder / "firsttoken-traces.jsonl")
    return Counter(span["attributes"].get("firsttoken.outcome") for span in spans)


def hanging():
    return Opening(), Text("w0"), Gate()


@sdks()
def test_streams_open_at_exit_are_exported_as_abandoned(program, sdk, tmp_path):
    source = """
    import asyncio
    unread, begun = call(), call()
    next(begun)
    async def main():
        global kept
        await anext(kept := await acall())
    asyncio.run(main())
    """
    with ScriptedServer() as collector:
        collector.queue(Response([]))
        environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        done = run([*FIRSTTOKEN, "run", *program(source, hanging())], tmp_path, environment)

    # That Python crashes as it takes down OpenAI's half-read stream, with or without firsttoken.
    crashes = sys.version_info[:2] == (3, 13) and sdk == "openai"
    assert done.returncode in ((0, 128 + signal.SIGSEGV) if crashes else (0,)), done.stderr
    assert "firsttoken failed" not in done.stderr
    assert outcomes(tmp_path) == {"abandoned": 3}
    exported = b"".join(r.body for r in collector.requests if r.path == "/v1/traces")
    assert exported.count(b"gen_ai.stream_complete") == 3


@sdks()
def test_ctrl_c_in_a_read_is_cancelled(program, tmp_path):
    source = """
    import signal, threading
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for chunk in call():
        if "w0" in repr(chunk):
            threading.Timer(0.3, print, ["reading"], {"flush": True}).start()
    """
    command = [*FIRSTTOKEN, "run", *program(source, hanging())]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)

    assert b"KeyboardInterrupt" in errors
    assert outcomes(tmp_path) == {"cancelled": 1}


@sdks("openai")
def test_a_forked_child_reports_its_own_streams_and_not_its_parents(program, tmp_path):
    source = """
    import os, sys
    inherited = call()
    if os.fork() == 0:
        list(call())
        sys.exit()
    os.wait()
    list(inherited)
    """
    run([*FIRSTTOKEN, "run", *program(source, answer())], tmp_path, check=True)

    assert outcomes(tmp_path) == {"complete": 2}


def assert_each_has_its_own_parent(folder, count):
    spans = spans_in(folder / "firsttoken-traces.jsonl")
    parents = [span["spanId"] for span in spans if span["name"] == "request"]
    children = [span["parentSpanId"] for span in spans if span["name"] != "request"]
    assert len(parents) == count
    assert sorted(children) == sorted(parents)


@needs("gevent")
@sdks("openai", "anthropic")
def test_gevent(program, tmp_path):
    source = """
    import gc, gevent
    from opentelemetry import trace
    def request(number):
        with trace.get_tracer("app").start_as_current_span("request"):
            stream = call()
            next(stream)
            if number % 3 == 0:
                with gevent.Timeout(0.2, False):
                    list(stream)
            elif number % 3 == 1:
                stream.close()
            else:
                stream.itself = stream
    gevent.joinall([gevent.spawn(request, number) for number in range(12)], raise_error=True)
    gc.collect()
    gevent.sleep(0.1)
    """
    # gevent takes `select.epoll` away, and trio, which the HTTP client would import, needs it.
    command = program(source, hanging(), first="import sys; sys.modules['trio'] = None")
    done = run([*FIRSTTOKEN, "run", *INSTRUMENT, *command], tmp_path, GEVENT)

    assert done.returncode == 0, done.stderr
    assert outcomes(tmp_path) == {"cancelled": 4, "closed": 4, "abandoned": 4, None: 12}
    assert_each_has_its_own_parent(tmp_path, 12)


@needs("gevent")
@pytest.mark.parametrize("patched_by", ["the loader", "the program"])
def test_a_subprocess_under_gevent_does_not_run_other_greenlets_again(tmp_path, patched_by):
    source = """
    from gevent import monkey; monkey.patch_all()
    import gevent, subprocess
    def charge():
        with open("charges", "a") as charges:
            charges.write("once")
    gevent.joinall([gevent.spawn(subprocess.run, ["true"]), gevent.spawn(charge)])
    """
    with ScriptedServer() as collector:
        collector.queue(Response([]))
        environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        environment |= GEVENT if patched_by == "the loader" else {}
        run([*INSTRUMENT, *write_program(tmp_path, source)], tmp_path, environment, check=True)

    assert (tmp_path / "charges").read_text() == "once"


@needs("trio")
@sdks("openai", "anthropic")
def test_trio(program, tmp_path):
    source = """
    import trio
    from opentelemetry import trace
    async def request(number):
        with trace.get_tracer("app").start_as_current_span("request"):
            async with await acall() as stream:
                await anext(stream)
                with trio.move_on_after(0.2):
                    while number % 2:
                        await anext(stream)
    async def main():
        async with trio.open_nursery() as nursery:
            for number in range(8):
                nursery.start_soon(request, number)
    trio.run(main)
    """
    done = run([*FIRSTTOKEN, "run", *INSTRUMENT, *program(source, hanging())], tmp_path)

    assert done.returncode == 0, done.stderr
    assert outcomes(tmp_path) == {"cancelled": 4, "closed": 4, None: 8}
    assert_each_has_its_own_parent(tmp_path, 8)


@needs("trio")
@sdks("openai", "anthropic")
def test_a_stream_left_open_as_trio_ends_is_abandoned(program, tmp_path):
    source = """
    import trio
    async def relay():
        async with await acall() as stream:
            yield await anext(stream)
    async def main():
        global kept
        await anext(kept := relay())
    trio.run(main)
    """
    run([*FIRSTTOKEN, "run", *program(source, hanging())], tmp_path, check=True)

    assert outcomes(tmp_path) == {"abandoned": 1}


@sdks("openai")
@pytest.mark.parametrize(
    "answered", [Response([], before_headers=Gate()), refusal(503)], ids=["hangs", "refuses"]
)
def test_streams_go_on_while_the_collector_does_not_take_their_spans(program, tmp_path, answered):
    source = """
    import os, sys
    list(call())
    sys.stdin.readline()
    print(sum(len(list(call())) for _ in range(5)), flush=True)
    os._exit(0)
    """
    with ScriptedServer() as collector:
        collector.queue(answered)
        environment = {
            **os.environ,
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_BSP_SCHEDULE_DELAY": "10",
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            [*INSTRUMENT, *program(source, answer())], cwd=tmp_path, env=environment, **pipes
        ) as process:
            while not collector.requests and process.poll() is None:
                time.sleep(0.02)
            printed, _ = process.communicate("\n", timeout=60)

    assert printed == "30\n"
