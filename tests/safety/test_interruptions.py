"""The program's signal handlers, other threads and finalisers, landing in the middle of our code.

Each program runs in a process of its own, because an exception at a chance moment can leave an HTTP
client in any state.
"""

import json
import signal
import textwrap

import pytest

from tests.support.must_run import needs_sdk
from tests.support.ollama_wire import OllamaChatWire
from tests.support.program import ROOT, run, write_program
from tests.support.script import answer
from tests.support.wires import ChatWire

pytestmark = [
    pytest.mark.also_in("other-sdks"),
    pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers"),
]

PREAMBLE = """
import ctypes, dis, gc, json, os, random, signal, sys, threading, time
import firsttoken
from tests.support.sdks import openai_client
from tests.support.telemetry import Telemetry

URL, OURS = sys.argv[1], os.path.dirname(firsttoken.__file__)
telemetry, chance = Telemetry(), random.Random(0)

def open_stream():
    client = openai_client(URL)
    return client.chat.completions.create(model="test-model", messages=[], stream=True)

def is_in_our_code(frame):
    return frame.f_code.co_filename.startswith(OURS)

def is_closing(frame):
    # A generator that is being closed at a `yield` runs no instruction there. Python 3.13 shows
    # that only in the generator around it, which is being closed too.
    own, outer = (dis.opname[each.f_code.co_code[each.f_lasti]] for each in (frame, frame.f_back))
    return own == "YIELD_VALUE" or outer == "RESUME"
"""


def outcome_of(source, server, folder):
    command = write_program(folder, PREAMBLE + textwrap.dedent(source))
    done = run([*command, server.url], folder, {"PYTHONPATH": str(ROOT)}, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "firsttoken failed" not in done.stderr
    return json.loads(done.stdout)


@needs_sdk("openai")
def test_every_timeout_that_a_signal_handler_raises_reaches_the_program(server, tmp_path):
    server.queue(ChatWire.response(*answer(40)))
    found = outcome_of(
        """
        firsttoken.OpenAIInstrumentor().instrument(**telemetry.providers)
        raised = arrived = 0

        def time_out(number, frame):
            global raised, is_over
            if is_armed and (is_in_our_code(frame) or is_over):
                signal.setitimer(signal.ITIMER_REAL, 0)
                raised, is_over = raised + (not is_over), True
                raise TimeoutError("the job took too long")

        signal.signal(signal.SIGALRM, time_out)
        gc.set_threshold(50)
        while raised < 600:
            stream, is_armed, is_over = open_stream(), True, False
            try:
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 0.004), 1e-4)
                list(stream)
                is_armed = False
            except TimeoutError:
                arrived, is_armed = arrived + 1, False
            signal.setitimer(signal.ITIMER_REAL, 0)
            stream.close()
        print(json.dumps([raised, arrived]))
        """,
        server,
        tmp_path,
    )

    assert found == [600, 600]


@needs_sdk("openai")
@pytest.mark.parametrize("way", ["signal", "thread"])
def test_an_exception_arrives_from_each_function_of_ours(way, server, tmp_path):
    server.queue(ChatWire.response(*answer(2)))
    found = outcome_of(
        f"""
        firsttoken.OpenAIInstrumentor().instrument(**telemetry.providers)

        # RQ raises a subclass of this one from a timer's thread.
        base = type("BaseTimeoutException", (Exception,), {{"__module__": "rq.timeouts"}})

        class JobTimeout(base if {way!r} == "thread" else Exception):
            pass

        def time_out(number, frame):
            raise JobTimeout

        def interrupt():
            if {way!r} == "signal":
                signal.raise_signal(signal.SIGALRM)
            else:
                thread = ctypes.c_ulong(threading.get_ident())
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(JobTimeout))

        def interrupt_call(number):
            entered = []

            def profile(frame, event, _):
                if event == "call" and is_in_our_code(frame) and not is_closing(frame):
                    entered.append(frame.f_code.co_name)
                    if len(entered) == number:
                        interrupt()

            stream = None
            try:
                sys.setprofile(profile)
                stream = open_stream()
                list(stream)
            except JobTimeout:
                return entered[-1], True
            except Exception as error:  # The SDK calls anything that stops a request a lost line.
                return entered[-1], isinstance(error.__cause__, JobTimeout)
            finally:
                sys.setprofile(None)
                if stream is not None:
                    stream.close()
            return (entered[number - 1], False) if len(entered) >= number else None

        signal.signal(signal.SIGALRM, time_out)
        list(open_stream())
        gc.disable()
        results = []
        while result := interrupt_call(len(results) + 1):
            results.append(result)
        print(json.dumps([len(results), [name for name, arrived in results if not arrived]]))
        """,
        server,
        tmp_path,
    )

    tried, lost = found
    assert tried > 50
    assert lost == []


_READS = {
    "openai": "streams.append(open_stream()); list(streams[-1])",
    "httpx": "client.post(f'{URL}/v1/chat/completions', json={'model': 'm', 'stream': True})",
    "ollama": "list(client.chat('test-model', [], stream=True))",
}


@pytest.mark.parametrize(
    ("sdk", "instrumentor", "wire"),
    [
        pytest.param("openai", "OpenAI", ChatWire, marks=needs_sdk("openai")),
        pytest.param("httpx", "Httpx", ChatWire, marks=needs_sdk("httpx")),
        pytest.param("ollama", "Ollama", OllamaChatWire, marks=needs_sdk("ollama")),
    ],
)
def test_an_interrupted_call_leaves_the_context_as_it_was(
    sdk, instrumentor, wire, server, tmp_path
):
    server.queue(wire.response(*answer(1)))
    found = outcome_of(
        f"""
        import {sdk}
        from opentelemetry import context
        firsttoken.{instrumentor}Instrumentor().instrument(**telemetry.providers)

        def time_out(number, frame):
            raise TimeoutError

        def interrupt_call(number):
            places, streams = [], []
            client = None if {sdk!r} == "openai" else {sdk}.Client(verify=False, **address)

            def profile(frame, event, _):
                # Python handles a signal as a function begins, and after a function in C.
                if "opentelemetry/context" in frame.f_code.co_filename:
                    can_land = event in ("call", "c_return")
                else:
                    can_land = event == "call" and is_in_our_code(frame)
                if can_land and not is_closing(frame):
                    places.append(f"{{frame.f_code.co_name}}:{{frame.f_lineno}}")
                    if len(places) == number:
                        signal.raise_signal(signal.SIGALRM)

            with telemetry.tracer.start_as_current_span("job"):
                before = context.get_current()
                try:
                    sys.setprofile(profile)
                    {_READS[sdk]}
                except Exception:
                    pass
                finally:
                    sys.setprofile(None)
                is_kept = context.get_current() == before
            for stream in streams:
                stream.close()
            return (places[number - 1], is_kept) if len(places) >= number else None

        address = {{"host": URL}} if {sdk!r} == "ollama" else {{}}
        signal.signal(signal.SIGALRM, time_out)
        interrupt_call(0)
        results = []
        while result := interrupt_call(len(results) + 1):
            results.append(result)
        spans = len(telemetry.streams)
        interrupt_call(0)
        changed = [place for place, is_kept in results if not is_kept]
        print(json.dumps([len(results), changed, len(telemetry.streams) > spans]))
        """,
        server,
        tmp_path,
    )

    tried, changed, is_still_traced = found
    assert tried > 100
    assert changed == []
    assert is_still_traced


@needs_sdk("ollama")
def test_a_handler_can_close_one_stream_while_another_is_being_reported(server, tmp_path):
    server.queue(OllamaChatWire.response(*answer(1)))
    found = outcome_of(
        """
        import ollama
        firsttoken.OllamaInstrumentor().instrument(**telemetry.providers)
        client = ollama.Client(URL)

        def close_at(number):
            waiting, entered = client.chat("test-model", [], stream=True), []
            next(waiting)
            signal.signal(signal.SIGALRM, lambda *_: waiting.close())

            def profile(frame, event, _):
                in_sdk = "opentelemetry/sdk" in frame.f_code.co_filename
                if event == "call" and in_sdk and frame.f_code not in entered:
                    entered.append(frame.f_code)
                    if len(entered) == number:
                        signal.raise_signal(signal.SIGALRM)

            sys.setprofile(profile)
            list(client.chat("test-model", [], stream=True))
            sys.setprofile(None)
            waiting.close()
            return len(entered) >= number

        rounds = 1
        while close_at(rounds):
            rounds += 1
        deadline = time.monotonic() + 20
        while len(telemetry.streams) < 2 * rounds and time.monotonic() < deadline:
            time.sleep(0.01)
        samples = telemetry.samples("firsttoken.time_to_first_token")
        print(json.dumps([rounds, len(telemetry.streams), samples]))
        """,
        server,
        tmp_path,
    )

    rounds, spans, samples = found
    assert rounds > 20
    assert spans == samples == 2 * rounds


_JOBS = {
    "openai": "kept.append(open_stream()); list(kept[-1])",
    "ollama": "kept.append(client.chat('test-model', [], stream=True)); list(kept[-1])",
    "httpx": "client.post(f'{URL}/v1/chat/completions', json={'model': 'm', 'stream': True})",
    "observe": "kept.append(firsttoken.observe(['a'], **telemetry.providers)); list(kept[-1])",
    "observe, async": "kept.append(firsttoken.observe(words(), **telemetry.providers)); drain()",
}


@pytest.mark.parametrize(
    ("job", "instrumentor", "wire", "timeout"),
    [
        pytest.param("openai", "OpenAI", ChatWire, "Exception", marks=needs_sdk("openai")),
        pytest.param("httpx", "Httpx", ChatWire, "BaseException", marks=needs_sdk("httpx")),
        pytest.param("ollama", "Ollama", OllamaChatWire, "Exception", marks=needs_sdk("ollama")),
        ("observe", "Httpx", ChatWire, "BaseException"),
        ("observe, async", "Httpx", ChatWire, "Exception"),
    ],
)
def test_no_interrupted_call_stays_waiting(job, instrumentor, wire, timeout, server, tmp_path):
    """Not even while the program keeps the exception and the stream, and nothing is collected."""
    server.queue(wire.response(*answer(1)))
    found = outcome_of(
        f"""
        import importlib
        firsttoken.{instrumentor}Instrumentor().instrument(**telemetry.providers)
        if {job!r} in ("httpx", "ollama"):
            address = {{"host": URL}} if {job!r} == "ollama" else {{}}
            new_client = lambda: importlib.import_module({job!r}).Client(verify=False, **address)
        else:
            new_client = lambda: None

        class JobTimeout({timeout}):
            pass

        def time_out(number, frame):
            raise JobTimeout

        async def words():
            yield "a"

        def drain():
            async def read():
                return [word async for word in kept[-1]]

            try:
                read().send(None)
            except StopIteration:
                pass

        def waiting():
            states = telemetry.open_streams()
            return sum(count for state, count in states.items() if state != "paused")

        def interrupt_call(number):
            places, client, before = [], new_client(), waiting()

            def profile(frame, event, _):
                can_land = event in ("call", "c_return") and is_in_our_code(frame)
                if can_land and not is_closing(frame):
                    places.append(f"{{frame.f_code.co_name}}:{{frame.f_lineno}}")
                    if len(places) == number:
                        signal.raise_signal(signal.SIGALRM)

            try:
                sys.setprofile(profile)
                {_JOBS[job]}
            except BaseException as error:
                kept.append(error)
            finally:
                sys.setprofile(None)
            return (places[number - 1], waiting() > before) if len(places) >= number else None

        signal.signal(signal.SIGALRM, time_out)
        gc.disable()
        kept, results = [], []
        interrupt_call(0)
        while result := interrupt_call(len(results) + 1):
            results.append(result)
        print(json.dumps([len(results), [place for place, waits in results if waits]]))
        """,
        server,
        tmp_path,
    )

    tried, left_waiting = found
    assert tried > 100
    assert left_waiting == []
