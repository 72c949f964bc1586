"""`firsttoken run` and `firsttoken demo`, as a user starts them."""

import base64
import importlib.util
import json
import os
import re
import signal
import subprocess

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from firsttoken.cli.reading import has_extra
from tests.support.collector import Collector
from tests.support.must_run import does_not_apply, why_not
from tests.support.pauses import tolerance
from tests.support.program import FIRSTTOKEN, ROOT, run, spans_in, write_program
from tests.support.transcripts import check_shown, fenced

GENERATE = """
import sys, firsttoken
with firsttoken.start_generation(model=sys.stdin.read(), attributes={"list": [1.5]}) as generation:
    generation.record_chunk("a")
print("mine")
sys.exit(3)
"""
SDKS = [name for name in ("openai", "anthropic", "litellm") if importlib.util.find_spec(name)]


def test_input_output_and_exit_code_pass_and_spans_are_appended(tmp_path):
    write_program(tmp_path, GENERATE)
    not_activated = {"PATH": os.defpath, "VIRTUAL_ENV": ""}
    for model in ("first", "\x1b[31msecond"):
        done = run(
            [*FIRSTTOKEN, "run", "--", "python", "app.py"], tmp_path, not_activated, input=model
        )

    assert (done.returncode, done.stdout) == (3, "mine\n")
    assert re.search(r"\\x1b\[31msecond +\d+ ms +1 +~1 +complete", done.stderr)
    assert "\x1b" not in done.stderr
    assert not re.search("^first ", done.stderr, re.MULTILINE)
    assert len(spans_in(tmp_path / "firsttoken-traces.jsonl")) == 2


@pytest.mark.skipif(not has_extra(), reason="needs the report extra")
def test_it_ends_with_the_report_of_this_run_which_the_program_never_loads(tmp_path):
    loaded = "print([name for name in sys.modules if 'polars' in name or 'token.report' in name])"
    program = write_program(tmp_path, GENERATE.replace('print("mine")', loaded))
    for model in ("earlier", "later"):
        done = run([*FIRSTTOKEN, "run", *program], tmp_path, input=model)

    assert (done.returncode, done.stdout) == (3, "[]\n")
    _, report = done.stderr.split("1 stream added to")
    assert re.search(r"Time to first token\nmodel.*\nlater +1 ", report)
    assert "earlier" not in done.stderr


def test_the_file_is_otlp_json(tmp_path):
    run(
        [*FIRSTTOKEN, "run", "--out", "t.jsonl", *write_program(tmp_path, GENERATE)],
        tmp_path,
        input="m",
    )

    document = json.loads((tmp_path / "t.jsonl").read_text())
    span = document["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
    for name, size in (("traceId", 16), ("spanId", 8)):
        # OTLP departs from protobuf's JSON in just this: ids are hex.
        raw = bytes.fromhex(span[name])
        assert len(raw) == size
        span[name] = base64.b64encode(raw).decode()
    parsed = json_format.ParseDict(document, ExportTraceServiceRequest())
    (span,) = parsed.resource_spans[0].scope_spans[0].spans
    assert span.kind == span.SPAN_KIND_CLIENT
    assert span.start_time_unix_nano < span.events[0].time_unix_nano < span.end_time_unix_nano


def test_the_programs_own_provider_writes_the_file_too(tmp_path):
    source = "from opentelemetry import trace\nfrom opentelemetry.sdk.trace import TracerProvider\n"
    program = write_program(
        tmp_path, f"{source}trace.set_tracer_provider(TracerProvider()){GENERATE}"
    )
    run([*FIRSTTOKEN, "run", *program], tmp_path, input="m")

    assert [span["name"] for span in spans_in(tmp_path / "firsttoken-traces.jsonl")] == ["chat m"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_are_passed_on(tmp_path, number):
    source = """
    import os, signal, time, firsttoken
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    firsttoken.start_generation(model="before").end()
    while not os.path.getsize("firsttoken-traces.jsonl"):  # SIGHUP gives no time to write it.
        time.sleep(0.01)
    print("ready", flush=True)
    for _ in range(600):  # Python handles a signal that comes just before a sleep only after it.
        time.sleep(0.1)
    """
    command = [*FIRSTTOKEN, "run", *write_program(tmp_path, source)]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        _, shown = process.communicate(timeout=100)

    assert process.returncode == 128 + number, shown
    assert "1 stream added" in shown.decode()


@pytest.mark.skipif(
    not hasattr(signal, "sigtimedwait"), reason=does_not_apply("signals cannot be waited for")
)
def test_a_signal_that_comes_as_the_program_starts_is_passed_on(tmp_path):
    source = """
    import os, signal, subprocess
    from firsttoken.cli.child import run_child
    class SignalledAtOnce(subprocess.Popen):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            os.kill(os.getpid(), signal.SIGTERM)
    subprocess.Popen = SignalledAtOnce
    print(run_child(["sleep", "5"], os.environ))
    """
    done = run(write_program(tmp_path, source), tmp_path)

    assert (done.returncode, done.stdout) == (0, f"{128 + signal.SIGTERM}\n")


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["run"], 2, "name a program"),
        (["run", "--", "app.py"], 127, "firsttoken run -- python app.py"),
        (["run", "--out", "missing/t.jsonl", "python"], 2, "cannot write to missing/t.jsonl"),
        (["run", "--out", ".", "python"], 2, "not a regular file"),
        (
            ["demo", "--base-url", "http://127.0.0.1:1"],
            2,
            "needs --model" if SDKS else "demo extra",
        ),
    ],
)
def test_bad_input_is_one_sentence(tmp_path, arguments, code, words):
    done = run([*FIRSTTOKEN, *arguments], tmp_path)

    assert done.returncode == code
    assert words in done.stderr
    assert done.stderr.count("\n") == 1


@pytest.mark.skipif(not SDKS, reason="no SDK is installed")
def test_the_demo(tmp_path):
    done = run([*FIRSTTOKEN, "demo"], tmp_path)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "simulated server" in done.stdout
    assert ("Time to first token" in done.stdout) == has_extra()
    spans = spans_in(tmp_path / "firsttoken-demo.jsonl")
    streams = [span for span in spans if "gen_ai.first_token" in span["events"]]
    turns = [span["attributes"] for span in spans if span["name"] == "turn /chat"]
    assert len(turns) == (0 if any(map(why_not, ("openai", "starlette", "uvicorn"))) else 10)
    assert len(streams) == len(SDKS) + 2 * len(turns)
    assert all(span["events"]["gen_ai.first_token"]["ttfb_ms"] >= 300 for span in streams)
    for turn in turns:
        assert turn["firsttoken.turn.calls"] == 3
        assert turn["firsttoken.turn.wait.program"] >= 0.8
        assert turn["firsttoken.turn.time_to_first_word"] >= 1.5
    if turns and has_extra():
        for function in ("search_documents", "look_up_order", "load_history"):
            assert re.search(rf"s  shop\.{function} \(shop.py:\d+\)", done.stdout)
        with tolerance():  # Real pauses decide which step is the largest.
            check_shown(fenced(ROOT / "README.md", "text")[0], done.stdout)


@pytest.mark.parametrize("before", [["--"], [], ["--out=t.jsonl"], ["--out", "t.jsonl", "--"]])
def test_the_program_gets_its_own_flags(tmp_path, before):
    flags = ["--config", "a.yaml", "--e", "--service_name=x", "--out", "o", "-h", "--version"]
    flags += ["--", "--", "", "--log", "-"]
    program = write_program(tmp_path, "import sys; print(sys.argv[1:])")

    assert run([*FIRSTTOKEN, "run", *before, *program, *flags], tmp_path).stdout == f"{flags}\n"


def test_a_sampler_thins_what_is_exported_and_not_the_file(tmp_path):
    with Collector() as collector:
        environment = {**collector.environment, "OTEL_TRACES_SAMPLER": "always_off"}
        command = [*FIRSTTOKEN, "run", *write_program(tmp_path, GENERATE)]
        done = run(command, tmp_path, environment, input="m")

    assert "1 stream added" in done.stderr
    (span,) = spans_in(tmp_path / "firsttoken-traces.jsonl")
    assert span["attributes"]["gen_ai.request.model"] == "m"
    assert (collector.spans(), collector.totals("firsttoken.streams")) == ([], {"m": 1})


def test_a_variable_that_hides_the_streams_is_named(tmp_path):
    command = [*FIRSTTOKEN, "run", *write_program(tmp_path, GENERATE)]
    done = run(command, tmp_path, {"OTEL_SDK_DISABLED": "true"}, input="m")

    assert "OTEL_SDK_DISABLED is set" in done.stderr


def test_a_file_that_cannot_be_executed(tmp_path):
    (tmp_path / "data").touch(0o755)
    done = run([*FIRSTTOKEN, "run", "./data"], tmp_path)

    assert done.returncode == 126
    assert done.stderr == "firsttoken: cannot run ./data: Exec format error.\n"
