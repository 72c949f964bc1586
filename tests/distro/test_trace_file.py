"""The local trace file: lines never interleave, earlier ones are never lost."""

import json
import subprocess
import sys
from collections import Counter

import pytest

import firsttoken
from firsttoken.distro.trace_file import TraceFile, append_line
from tests.support.program import FIRSTTOKEN, run, spans_in, write_program

WRITER = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
from firsttoken.distro.trace_file import append_line
line = json.dumps([sys.argv[2], "x" * 100_000]).encode() + b"\\n"
list(ThreadPoolExecutor(4).map(lambda _: append_line(sys.argv[1], line), range(40)))
"""


def test_processes_and_threads_write_whole_lines(tmp_path):
    path = tmp_path / "t.jsonl"
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, path, name]) for name in "abc"]

    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert Counter(json.loads(line)[0] for line in path.read_text().splitlines()) == dict.fromkeys(
        "abc", 40
    )


def test_a_writer_killed_in_the_middle_of_a_line_costs_only_that_line(tmp_path):
    source = """
    import fcntl, os, signal
    file = open("t.jsonl", "ab", buffering=0)
    fcntl.flock(file, fcntl.LOCK_EX)
    file.write(b'{"half')
    os.kill(os.getpid(), signal.SIGKILL)
    """
    append_line(str(tmp_path / "t.jsonl"), b"1\n")
    run(write_program(tmp_path, source), tmp_path)
    append_line(str(tmp_path / "t.jsonl"), b"2\n")

    assert (tmp_path / "t.jsonl").read_text() == '1\n{"half\n2\n'


def test_a_full_disk_is_one_warning_and_leaves_no_half_line(tmp_path):
    source = """
    import resource, firsttoken
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    for _ in range(20):
        firsttoken.start_generation().end()
    print("went on")
    """
    done = run([*FIRSTTOKEN, "run", "--out", "t.jsonl", *write_program(tmp_path, source)], tmp_path)

    assert (done.returncode, done.stdout) == (0, "went on\n")
    assert done.stderr.count("cannot write spans") == 1
    assert 0 < len(spans_in(tmp_path / "t.jsonl")) < 20


@pytest.mark.parametrize("value", ["\ud83d\n ", float("inf"), True, 2**60, ("a", "b")])
def test_any_attribute_is_one_line_of_strict_json(tmp_path, telemetry, value):
    telemetry.tracer_provider.add_span_processor(TraceFile(str(tmp_path / "t.jsonl")))
    firsttoken.start_generation(attributes={"mine": value}, **telemetry.providers).end()

    (span,) = spans_in(tmp_path / "t.jsonl")
    expected = {float("inf"): "Infinity", ("a", "b"): ["a", "b"]}.get(value, value)
    assert span["attributes"]["mine"] == expected


@pytest.mark.parametrize("raises", [False, True])
def test_a_signal_handler_that_interrupts_a_write(tmp_path, raises):
    source = f"""
    import fcntl, signal, sys
    from opentelemetry.sdk.trace import TracerProvider
    tracer = TracerProvider().get_tracer("app")
    def handler(number, frame):
        tracer.start_span("inner").end()
        if {raises}:
            raise TimeoutError
    def with_the_lock_held(frame, event, function):
        if event == "c_return" and function is fcntl.flock:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGALRM)
    signal.signal(signal.SIGALRM, handler)
    sys.setprofile(with_the_lock_held)
    try:
        tracer.start_span("outer").end()
    except TimeoutError:
        print("timed out")
    tracer.start_span("last").end()
    """
    command = [*FIRSTTOKEN, "run", "--out", "t.jsonl", *write_program(tmp_path, source)]
    done = run(command, tmp_path, timeout=60)

    assert done.stdout == "timed out\n" * raises
    names = [span["name"] for span in spans_in(tmp_path / "t.jsonl")]
    assert names == ["outer", "inner", "last"][raises:]
