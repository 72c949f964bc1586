"""Processes that end without their exit handlers, at the default export intervals."""

import functools
import os
import signal
import socket
import subprocess
import sys
import textwrap
import urllib.request

import pytest

from tests.support.collector import Collector
from tests.support.must_run import does_not_apply
from tests.support.program import FIRSTTOKEN, INSTRUMENT, NO_EXPORT, run, write_program

pytestmark = pytest.mark.also_in("exits")
HEAD = """
import os, signal, sys, time, firsttoken
def stream(model="m"):
    with firsttoken.start_generation(model=model) as generation:
        generation.record_chunk("a")
"""
KILLED = -signal.SIGTERM
# Far longer than an export takes on a busy machine.
PATIENT = {"FIRSTTOKEN_EXIT_FLUSH_SECONDS": "30"}
GEVENT = {"OTEL_PYTHON_AUTO_INSTRUMENTATION_EXPERIMENTAL_GEVENT_PATCH": "patch_all"}


@pytest.fixture
def collector():
    with Collector() as running:
        yield running


@functools.cache
def spawned_children_are_instrumented():
    command = [*INSTRUMENT, sys.executable, "-c", "import os; print(os.getenv('PYTHONPATH'))"]
    return "auto_instrumentation" in run(command, None, NO_EXPORT).stdout


def need_instrumented_children():
    if not spawned_children_are_instrumented():
        pytest.skip(does_not_apply("this loader takes itself off PYTHONPATH"))


def program(folder, source):
    return [*INSTRUMENT, *write_program(folder, HEAD + textwrap.dedent(source))]


def finish(folder, collector, source, **environment):
    environment = {**collector.environment, **PATIENT, **environment}
    done = run(program(folder, source), folder, environment, timeout=100)
    return done.returncode, done.stdout, done.stderr


def terminate(folder, collector, source, **environment):
    """Sends SIGTERM once the program has printed a line."""
    environment = {**os.environ, **collector.environment, **PATIENT, **environment}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(program(folder, source), cwd=folder, env=environment, **pipes) as process:
        try:
            process.stdout.readline()
            process.terminate()
            printed = process.communicate(timeout=60)
        finally:
            process.kill()
    return process.returncode, *printed


def test_sigterm_exports_finished_and_open_streams_and_runs_no_more_of_the_program(
    tmp_path, collector
):
    source = """
    import atexit, threading
    atexit.register(print, "exit handler")
    thread = threading.Thread(target=stream)
    thread.start(), thread.join()
    still_open = firsttoken.start_generation(model="open")
    try:
        print(flush=True)
        time.sleep(100)
    finally:
        print("finally", flush=True)
    """

    assert terminate(tmp_path, collector, source) == (KILLED, "", "")
    assert collector.outcomes() == [("chat m", "complete"), ("chat open", "abandoned")]
    assert collector.totals("firsttoken.streams") == {"m": 1, "open": 1}


@pytest.mark.skipif(sys.platform != "linux", reason=does_not_apply("only Linux has the listener"))
def test_sigterm_ends_a_program_that_is_busy_in_c(tmp_path, collector):
    source = """
    import hashlib, threading
    stream()
    threading.Timer(0.2, print, kwargs={"flush": True}).start()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
    """

    assert terminate(tmp_path, collector, source) == (KILLED, "", "")
    collector.assert_has(m=1)


@pytest.mark.skipif(sys.platform != "linux", reason=does_not_apply("only Linux has the listener"))
def test_the_threads_that_the_first_stream_starts_cannot_take_sigterm(tmp_path, collector):
    source = """
    from pathlib import Path
    def can_take_it(thread):
        blocked = (thread / "status").read_text().split("SigBlk:")[1].split()[0]
        return not int(blocked, 16) & 1 << signal.SIGTERM - 1
    threads = Path("/proc/self/task")
    before = set(threads.iterdir())
    stream()
    time.sleep(0.2)  # A thread blocks every signal until it has begun to run.
    print({can_take_it(thread) for thread in set(threads.iterdir()) - before})
    print(can_take_it(threads / str(os.getpid())))
    """

    assert finish(tmp_path, collector, source) == (0, "{False}\nTrue\n", "")


def test_a_daemon_that_closes_every_descriptor_gets_nothing_written_to_its_files(
    tmp_path, collector
):
    source = """
    stream()
    os.closerange(3, 100)
    files = [open("mine", "a") for _ in range(20)]
    time.sleep(0.5)
    signal.raise_signal(signal.SIGTERM)
    """

    assert finish(tmp_path, collector, source) == (KILLED, "", "")
    assert (tmp_path / "mine").read_text() == ""
    collector.assert_has(m=1)


def test_before_the_first_stream_sigterm_has_its_true_default(tmp_path, collector):
    source = "print(flush=True); sum(range(10**15))"

    assert terminate(tmp_path, collector, source) == (KILLED, "", "")


def test_the_program_sees_signal_handling_as_without_us(tmp_path, collector):
    source = """
    import pickle, subprocess, threading
    from signal import SIGTERM, SIG_DFL, SIG_IGN
    def attempt(function, *arguments):
        try:
            print(repr(function(*arguments)).partition(" at ")[0], flush=True)
        except Exception as error:
            print(repr(error), flush=True)
    for _ in "before", "after":
        attempt(signal.getsignal, SIGTERM)
        for handler in (lambda *_: print("mine"), SIG_IGN):
            attempt(signal.signal, SIGTERM, handler)
            signal.raise_signal(SIGTERM)
        attempt(signal.signal, SIGTERM, SIG_DFL)
        attempt(signal.signal, SIGTERM, "nonsense")
        thread = threading.Thread(target=attempt, args=(signal.signal, SIGTERM, SIG_IGN))
        thread.start(), thread.join()
        attempt(subprocess.call, ["sh", "-c", "kill $$"])
        attempt(signal.pthread_sigmask, signal.SIG_BLOCK, [])
        attempt(signal.set_wakeup_fd, -1)
        attempt(pickle.loads(pickle.dumps(os._exit)), "nonsense")
        stream()
    signal.raise_signal(SIGTERM)
    """
    with_us = finish(tmp_path, collector, source)
    without = run([sys.executable, "app.py"], tmp_path)

    assert with_us == (without.returncode, without.stdout, without.stderr)
    assert (without.returncode, without.stdout.count("mine")) == (KILLED, 2)
    collector.assert_has(m=2)


@pytest.mark.parametrize(
    ("ending", "status"), [("signal.raise_signal(signal.SIGTERM)", KILLED), ("os._exit(7)", 7)]
)
def test_an_exporter_that_hangs_holds_up_neither_the_exit_nor_the_other_signal(
    tmp_path, ending, status
):
    # Without the limit, the exporter would wait longer than `finish` does.
    limits = {"FIRSTTOKEN_EXIT_FLUSH_SECONDS": "", "OTEL_EXPORTER_OTLP_TIMEOUT": "1000"}
    with Collector(hangs_on="/v1/traces") as collector:
        assert finish(tmp_path, collector, f"stream(); {ending}", **limits) == (status, "", "")

    assert collector.totals("firsttoken.streams") == {"m": 1}


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("stream(); os._exit(7)", 7),
        ("os._exit(7)", 7),
        ("signal.raise_signal(signal.SIGTERM)", KILLED),
    ],
)
def test_logs_are_exported_too_with_or_without_a_stream(tmp_path, collector, ending, status):
    source = f"""
    import logging
    if logs := sys.modules.get("opentelemetry.logs"):
        logs.get_logger("app").emit(body="the last words")
    else:  # Before OpenTelemetry 1.46, the SDK takes the records of `logging`.
        logging.getLogger("app").error("the last words")
    {ending}
    """
    asked = {
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_PYTHON_LOGGING_AUTO_INSTRUMENTATION_ENABLED": "true",
        "OTEL_BLRP_SCHEDULE_DELAY": "100000",
    }

    assert finish(tmp_path, collector, source, **asked)[0] == status
    logs = [body for path, body, _ in collector.requests if path == "/v1/logs"]
    assert b"".join(logs).count(b"the last words") == 1


def test_sigterm_exports_to_the_programs_provider_and_to_ours(tmp_path, collector):
    source = """
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
    trace.get_tracer("app").start_span("start-up").end()
    own = TracerProvider()
    own.add_span_processor(BatchSpanProcessor(ConsoleSpanExporter(formatter=lambda s: s.name)))
    trace.set_tracer_provider(own)
    stream()
    signal.raise_signal(signal.SIGTERM)
    """

    assert finish(tmp_path, collector, source) == (KILLED, "chat m", "")
    assert collector.outcomes() == [("start-up", None)]
    assert collector.totals("firsttoken.streams") == {"m": 1}


def test_under_firsttoken_run_a_sudden_end_exports_too(tmp_path, collector):
    command = [*FIRSTTOKEN, "run", *write_program(tmp_path, HEAD + "stream(); os._exit(7)")]

    assert run(command, tmp_path, {**collector.environment, **PATIENT}).returncode == 7
    collector.assert_has(m=1)


def test_a_limit_of_zero_leaves_the_exits_alone(tmp_path, collector):
    source = "import posix; stream(); print(os._exit is posix._exit, flush=True); os._exit(0)"

    assert finish(tmp_path, collector, source, FIRSTTOKEN_EXIT_FLUSH_SECONDS="0")[1] == "True\n"
    assert collector.requests == []


def test_a_forked_child_exports_its_own_counts_on_its_own_connection(tmp_path, collector):
    source = """
    from opentelemetry import metrics, trace
    metrics.get_meter("app").create_counter("jobs").add(1)
    stream("parent")
    trace.get_tracer_provider().force_flush()
    inherited = firsttoken.start_generation(model="parent")
    for job in (lambda: stream("child"), lambda: stream("child"), lambda: None):
        if os.fork() == 0:
            job()
            os._exit(5)
        print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    inherited.record_chunk("a")
    inherited.end()
    """

    assert finish(tmp_path, collector, source)[:2] == (0, "5\n5\n5\n")
    collector.assert_has(parent=2, child=2)
    assert collector.totals("jobs") == {None: 1}
    senders = [sender for path, _, sender in collector.requests if path == "/v1/traces"]
    assert len(set(senders[:3])) == 3


def test_a_forked_child_opens_its_own_connection_to_a_proxy(tmp_path, collector):
    source = """
    from opentelemetry import trace
    stream()
    trace.get_tracer_provider().force_flush()
    for _ in range(2):
        if os.fork() == 0:
            stream()
            os._exit(0)
        os.wait()
    """
    address = collector.environment["OTEL_EXPORTER_OTLP_ENDPOINT"]

    assert finish(tmp_path, collector, source, http_proxy=address, no_proxy="", NO_PROXY="")[0] == 0
    # A request to a proxy names the whole address.
    senders = [sender for path, _, sender in collector.requests if path == f"{address}/v1/traces"]
    assert len(senders) == len(set(senders)) == 3


def test_a_child_that_is_terminated_as_it_starts_dies_and_its_parent_lives(tmp_path, collector):
    source = """
    stream()
    for _ in range(20):
        if (child := os.fork()) == 0:
            time.sleep(200)
        os.kill(child, signal.SIGTERM)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGTERM
    """

    assert finish(tmp_path, collector, source)[0] == 0
    collector.assert_has(m=1)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_and_concurrent_futures(tmp_path, collector, method):
    if method != "fork":
        need_instrumented_children()
    source = f"""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor
    if __name__ == "__main__":
        stream("parent")
        context = multiprocessing.get_context({method!r})
        process = context.Process(target=stream, args=["process"])
        process.start(), process.join()
        with context.Pool(1) as pool:  # This ends with `terminate`.
            pool.map(stream, ["pool"] * 3)
        with ProcessPoolExecutor(1, context) as executor:
            executor.submit(stream, "executor").result()
        print(process.exitcode)
    """

    assert finish(tmp_path, collector, source)[:2] == (0, "0\n")
    collector.assert_has(parent=1, process=1, pool=3, executor=1)


@pytest.mark.parametrize(
    "place",
    [
        "event == 'call' and function == 'providers_in_use'",
        "event == 'call' and function == 'export'",
        "event == 'c_return' and function == 'wait' and called.__name__ == 'acquire'",
    ],
    ids=["before the export", "as it starts", "as it ends"],
)
def test_sigterm_in_the_middle_of_os_exit_loses_nothing_and_waits_for_nothing(
    tmp_path, collector, place
):
    source = f"""
    def profile(frame, event, called):
        function = frame.f_code.co_name
        if {place}:
            print("signalled", flush=True)
            signal.raise_signal(signal.SIGTERM)
    stream()
    sys.setprofile(profile)
    os._exit(3)
    """
    # A wait for this limit would outlast the one that `finish` has.
    done = finish(tmp_path, collector, source, FIRSTTOKEN_EXIT_FLUSH_SECONDS="120")

    assert done == (3, "signalled\n", "")
    collector.assert_has(m=1)


@pytest.mark.parametrize("in_child", [False, True], ids=["in the program", "in a forked child"])
@pytest.mark.parametrize(
    ("ending", "status"), [("signal.raise_signal, signal.SIGTERM", KILLED), ("os._exit, 7", 7)]
)
def test_a_sudden_end_in_an_exit_handler_loses_nothing(
    tmp_path, collector, ending, status, in_child
):
    """Python 3.12 starts no thread by then."""
    source = f"""
    import atexit
    stream("first")
    if {in_child} and os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]) != {status})
    stream("second")
    atexit.register({ending})
    """

    assert finish(tmp_path, collector, source)[0] == (0 if in_child else status)
    collector.assert_has(first=1, second=1)


def test_an_exporter_that_hangs_does_not_hold_up_an_exit_handlers_sudden_end(tmp_path):
    limits = {"FIRSTTOKEN_EXIT_FLUSH_SECONDS": "", "OTEL_EXPORTER_OTLP_TIMEOUT": "1000"}
    source = "import atexit; stream(); atexit.register(os._exit, 7)"
    with Collector(hangs_on="/v1/traces") as collector:
        assert finish(tmp_path, collector, source, **limits) == (7, "", "")


def test_sigterm_during_the_last_export_lets_it_finish(tmp_path, collector):
    source = """
    from opentelemetry import trace
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
    class Slow(SpanExporter):
        def export(self, spans):
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.3)
            print(len(spans), flush=True)
    trace.get_tracer_provider().add_span_processor(BatchSpanProcessor(Slow()))
    stream()
    """

    assert finish(tmp_path, collector, source) == (KILLED, "1\n", "")
    collector.assert_has(m=1)


@pytest.mark.parametrize(
    ("place", "work"),
    [
        ("function == 'set' and caller == 'shutdown'", "pass"),
        ("function == 'notify_all'", "pass"),
        ("function == 'notify_all'", "trace.get_tracer_provider().shutdown(); print('more')"),
        ("function == 'export'", "trace.get_tracer_provider().force_flush(); print('more')"),
        ("function == 'callback'", "metrics.get_meter_provider().force_flush(); print('more')"),
    ],
    ids=["before a wake-up", "in a wake-up", "in a shutdown", "in an export", "in a collection"],
)
def test_sigterm_in_the_middle_of_opentelemetrys_own_work(tmp_path, collector, place, work):
    """The export needs the main thread to let go of a lock, or to wake the SDK's thread."""
    source = f"""
    from opentelemetry import metrics, trace
    def terminate_there(frame, *_):
        function, caller = frame.f_code.co_name, frame.f_back and frame.f_back.f_code.co_name
        if {place}:
            sys.settrace(None)
            signal.raise_signal(signal.SIGTERM)
    stream()
    sys.settrace(terminate_there)
    {work}
    """

    assert finish(tmp_path, collector, source, PYTHONUNBUFFERED="1") == (KILLED, "", "")
    collector.assert_has(m=1)


def test_sigterm_under_gevent(tmp_path, collector):
    pytest.importorskip("gevent", reason=does_not_apply("gevent is not installed"))
    source = """
    from opentelemetry import trace
    stream()
    trace.get_tracer_provider().force_flush()
    stream()
    print(flush=True)
    time.sleep(100)
    """

    assert terminate(tmp_path, collector, source, **GEVENT) == (KILLED, "", "")
    collector.assert_has(m=2)


@pytest.mark.parametrize(
    ("server", "options", "status"),
    [
        ("uvicorn", "--fd {} app:asgi", KILLED),
        ("uvicorn", "--fd {} --workers 2 --timeout-worker-healthcheck 100 app:asgi", 0),
        ("gunicorn", "-b fd://{} -w 2 -t 100 app:wsgi", 0),
    ],
    ids=["uvicorn", "uvicorn's workers", "gunicorn"],
)
def test_a_server_stopped_by_sigterm(tmp_path, collector, server, options, status):
    pytest.importorskip(server, reason=does_not_apply(f"{server} is not installed"))
    if "--workers" in options:
        need_instrumented_children()
    source = """
    async def asgi(scope, receive, send):
        if scope["type"] == "http":
            stream()
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body"})
    def wsgi(environ, start_response):
        stream()
        start_response("200 OK", [])
        return []
    """
    program(tmp_path, source)
    environment = {**os.environ, **collector.environment, **PATIENT}
    environment |= dict.fromkeys(("HOME", "XDG_RUNTIME_DIR"), str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        number, port = listening.fileno(), listening.getsockname()[1]
        command = [*INSTRUMENT, sys.executable, "-m", server, *options.format(number).split()]
        with subprocess.Popen(command, cwd=tmp_path, env=environment, pass_fds=[number]) as process:
            try:
                for _ in range(3):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}", timeout=100).read()
            finally:
                process.terminate()

    assert process.returncode == status
    collector.assert_has(turns=3, m=3)
