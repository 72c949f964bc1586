"""The doctor, as a user runs it, in environments that are broken in one way or another."""

import importlib
import os
import re
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from firsttoken import config
from firsttoken.cli.main import main
from firsttoken.doctor import export, installed, isolation, settings
from firsttoken.doctor.masking import header_names, mask_url, scrub
from tests.support.must_run import does_not_apply, need_sdk, why_not
from tests.support.server import Response

DISABLED = "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"
OURS = {entry.name for entry in installed.entries("opentelemetry_instrumentor", ours=True)}
SECRET = "hunter2hunter2"
INSTRUMENTOR = """
from opentelemetry.instrumentation.instrumentor import BaseInstrumentor
class It(BaseInstrumentor):
    def instrumentation_dependencies(self): return ()
    def _uninstrument(self, **_): pass
    def _instrument(self, **_): {}
"""


class Diagnosis:
    def __init__(self, code, output):
        self.code = code
        self.output = output
        self.text = " ".join(output.split())


@pytest.fixture
def doctor(server, monkeypatch, capsys):
    """Runs the doctor on one SDK, to be quick, with the test's own server as the endpoint."""

    def examine(*arguments, sdk="", **variables):
        variables.setdefault("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
        variables.setdefault(DISABLED, ",".join(OURS - {f"firsttoken_{sdk}"}))
        for name, value in {"COLUMNS": "100", **variables}.items():
            monkeypatch.setenv(name, value)
        code = main(["doctor", *arguments])
        output, errors = capsys.readouterr()
        assert errors == ""
        assert len(re.findall(r"^ +\d+\. ", output, re.M)) == output.count("Fix: ")
        assert code == ("Fix: " in output)
        return Diagnosis(code, output)

    return examine


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a package of one module ahead of those that are installed."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)

    def write(name, version, source, entry_points=""):
        (info := tmp_path / f"{name}-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        (info / "entry_points.txt").write_text(entry_points)
        if source is not None:
            (tmp_path / f"{name}.py").write_text(source)
        importlib.invalidate_caches()

    return write


def test_a_healthy_environment_fits_one_screen_and_sends_nothing(doctor, server):
    openai = need_sdk("openai")
    found = doctor(sdk="openai")

    assert found.code == 0, found.output
    assert f"openai {openai.__version__}, supported" in found.text
    assert re.search(r"\d+ hooks took: .*_build_request", found.text)
    assert f"OTLP http/protobuf to {server.url}/v1/traces" in found.text
    assert all(option.variables[0] in found.text for option in config.OPTIONS.values())
    assert len(found.output.splitlines()) <= 50
    assert server.requests == []


@pytest.mark.parametrize("name", sorted(OURS - {"firsttoken_turns"}))
def test_the_hooks_of_each_installed_sdk_take(name):
    entry = next(
        e for e in installed.entries("opentelemetry_instrumentor", ours=True) if e.name == name
    )
    kind = entry.load()
    if not installed.version_of(kind._distribution or kind._module):
        pytest.skip(why_not(kind._module))
    probed = isolation.run_probe("hooks", name)

    assert (probed.failure, probed.logged) == ("", [])
    assert probed.facts["hooks"]


@pytest.mark.parametrize("name", sorted(OURS - {"firsttoken_turns"}))
def test_each_instrumentor_has_an_extra_that_says_what_is_supported(name):
    requirements = installed.required_by_extra(name.removeprefix("firsttoken_"))

    assert any(requirement.specifier for requirement in requirements)


def test_it_says_where_turns_are_timed_and_where_they_cannot_be(doctor, install):
    need_sdk("uvicorn")
    install("quart", "0.1", "")
    found = doctor(sdk="turns")

    assert f"timed in uvicorn {installed.version_of('uvicorn')}" in found.text
    assert "Requests to quart 0.1 cannot be timed" in found.text


@pytest.mark.parametrize("name", ["aiohttp", "tornado", "daphne"])
def test_it_knows_the_servers_that_are_neither_uvicorn_nor_gunicorn(doctor, name):
    need_sdk(name)
    turns = doctor(sdk="turns").text.partition("timed in")[2].partition("steps")[0]

    assert f"{name} {installed.version_of(name)}" in turns


@pytest.mark.parametrize("library", ["aiohttp", "httpx", "urllib3", "websockets"])
def test_it_lists_an_http_or_socket_library(doctor, library):
    version = need_sdk(library).__version__
    found = doctor(sdk=library)

    assert re.search(rf"{library} {version}, supported\. \d hooks? took", found.text)
    assert ("They also cover WebSockets" in found.text) == (library == "aiohttp")
    # Every installation has urllib3, so that alone does not show that all is well.
    assert found.code == (library == "urllib3")


@pytest.mark.parametrize(
    ("module", "transports"),
    [
        ("openai", "Live, Realtime, Responses over a WebSocket, speech"),
        ("google.genai", "Interactions, Live"),
    ],
)
def test_sockets_and_speech_are_listed(doctor, module, transports):
    if need_sdk(module).__version__.startswith("1."):
        pytest.skip(does_not_apply("this release of the SDK lacks some of these APIs"))

    assert f"They also cover {transports}" in doctor(sdk=module.replace(".", "_")).text


def test_a_reader_that_has_gone_gets_no_traceback():
    command = [sys.executable, "-m", "firsttoken", "doctor"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | {DISABLED: "*"}, **pipes) as process:
        process.stdout.close()

        assert process.stderr.read() == b""


def test_an_old_sdk_with_nowhere_to_hook(doctor, install):
    install("openai", "0.28.1", "print('noise')")
    found = doctor(sdk="openai")

    assert "openai 0.28.1, NOT supported. No hooks took" in found.text
    assert "Fix: pip install 'openai>=" in found.text
    assert "it has no openai." in found.text
    assert "noise" not in found.text


def test_a_second_sdk_under_one_instrumentor(doctor, install):
    need_sdk("aiobotocore")
    install("aiobotocore", "1.0", None)
    found = doctor(sdk="bedrock")

    assert "aiobotocore 1.0, NOT supported" in found.text


@pytest.mark.parametrize(
    ("source", "told"),
    [
        (f"raise OSError('no \\x1b[2J {SECRET}')", r"OSError: no \x1b[2J ***"),
        ("import os; os._exit(7)", "exited with code 7"),
        ("import os; os.kill(os.getpid(), 9)", "killed by signal 9"),
    ],
)
def test_a_broken_sdk_does_not_break_the_doctor(doctor, install, source, told):
    install("openai", "3.0", source)
    found = doctor(sdk="openai", OPENAI_API_KEY=SECRET)

    assert "Importing openai fails: " in found.text
    assert told in found.text


def test_an_import_that_hangs(install, monkeypatch):
    install("openai", "3.0", "import time; time.sleep(600)")
    monkeypatch.setattr(isolation, "PATIENCE_SECONDS", 1)

    assert "still running after 1 s" in isolation.run_probe("hooks", "firsttoken_openai").failure


def test_everything_switched_off(doctor, install):
    install("openai", "3.0", "")
    found = doctor(OTEL_SDK_DISABLED="true", **{DISABLED: "*,firsttoken_opnai"})

    assert "switches off every SDK" in found.text
    assert "Use a name such as firsttoken_openai" in found.text
    assert "OTEL_SDK_DISABLED is true" in found.text


def test_other_instrumentors_and_another_distro(doctor, install):
    group = "[opentelemetry_instrumentor]\n"
    install("their_openai", "1", INSTRUMENTOR.format("pass"), group + "openai = their_openai:It")
    install("their_db", "1", INSTRUMENTOR.format("pass"), group + "db = their_db:It")
    install(
        "web", "1", INSTRUMENTOR.format("pass"), "[opentelemetry_instrumentor]\nhttpx_2 = web:It"
    )
    install(
        "vendor",
        "1",
        "import os\nfrom opentelemetry.instrumentation.distro import BaseDistro\n"
        "class It(BaseDistro):\n"
        "    def _configure(self, **_): os.environ['OTEL_TRACES_EXPORTER'] = 'console'",
        "[opentelemetry_distro]\nvendor = vendor:It",
    )
    found = doctor()

    assert "vendor sets the defaults; firsttoken's distro stands aside" in found.text
    assert re.search(r"their_openai[^:]*: where a stream has their LLM span", found.text)
    assert re.search(r"left alone [^:]*\bdb\b[^:]*\bhttpx_2\b", found.text)
    assert "traces console metrics not exported" in found.text


def test_an_instrumentor_that_stops_the_loader(doctor, install):
    source = INSTRUMENTOR.format("raise KeyError('boom')")
    install("clumsy", "1", source, "[opentelemetry_instrumentor]\nclumsy = clumsy:It")
    found = doctor(OTEL_PYTHON_DISTRO="nobody", OTEL_TRACES_SAMPLER="sometimes")

    assert "KeyError: 'boom'" in found.text
    assert f"Fix: Add clumsy to {DISABLED}" in found.text
    assert "OTEL_PYTHON_DISTRO is 'nobody', which is not installed" in found.text
    assert "The sampler is not the one asked for" in found.text


def test_settings_tell_their_source(monkeypatch):
    monkeypatch.setenv("MELLEA_TRACE_STREAM_CHUNKS", "yes")
    monkeypatch.setenv("FIRSTTOKEN_TRACE_STREAM_SAMPLE_RATE", "3")
    monkeypatch.setenv("MELLEA_TRACE_STREAM_SAMPLE_RATE", "4")
    monkeypatch.setenv("FIRSTTOKEN_STALL_SECONDS", "soon")
    section = settings.check()
    rows = dict(section.rows)

    assert rows["FIRSTTOKEN_TRACE_STREAM_CHUNKS"] == "true (from MELLEA_TRACE_STREAM_CHUNKS)"
    assert rows["FIRSTTOKEN_TRACE_STREAM_SAMPLE_RATE"] == (
        "3 (from the environment, over MELLEA_TRACE_STREAM_SAMPLE_RATE)"
    )
    assert rows["FIRSTTOKEN_EVENT_NAMES"] == "gen_ai (default)"
    assert rows["FIRSTTOKEN_STALL_SECONDS"].startswith("2.0 (default, because")
    assert section.problems == [
        ("FIRSTTOKEN_STALL_SECONDS='soon' is ignored.", "Set it to a number above 0, or unset it.")
    ]


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("FIRSTTOKEN_STALL_SECS", "Rename it to FIRSTTOKEN_STALL_SECONDS."),
        ("FIRSTOKEN_STALL_SECONDS", "Rename it to FIRSTTOKEN_STALL_SECONDS."),
        ("FIRST_TOKEN_EVENT_NAMES", "Rename it to FIRSTTOKEN_EVENT_NAMES."),
        ("FIRSTTOKEN_TRACE_CHUNKS", "Rename it to FIRSTTOKEN_TRACE_STREAM_CHUNKS."),
        ("FIRSTTOKEN_QQQQQQQQQQQQ", "Unset it. The settings are listed above."),
        ("OTEL_EXPORTER_OLTP_ENDPOINT", "Rename it to OTEL_EXPORTER_OTLP_ENDPOINT."),
        ("OTEL_TRACE_EXPORTER", "Rename it to OTEL_TRACES_EXPORTER."),
        ("OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT", None),
        ("OTEL_SEMCONV_STABILITY_OPT_IN", None),
        ("OTEL_PYTHON_DISTRO", None),
    ],
)
def test_misspelt_variables(monkeypatch, name, fix):
    monkeypatch.setenv(name, SECRET)
    section = settings.check()

    assert [problem.fix for problem in section.problems] == ([fix] if fix else [])
    assert SECRET not in str(section)


@pytest.mark.parametrize(
    ("variables", "told"),
    [
        ({}, None),
        ({"EXPORTER_OTLP_ENDPOINT": "collector.test:4318"}, "is not an HTTP URL"),
        ({"EXPORTER_OTLP_ENDPOINT": "http://[collector"}, "is not an HTTP URL"),
        ({"EXPORTER_OTLP_ENDPOINT": "http://collector.test:4317"}, "Use port 4318"),
        ({"EXPORTER_OTLP_ENDPOINT": "http://collector.test/v1/traces"}, "Give the base URL"),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "http://collector.test/"}, "Add /v1/traces"),
        ({"EXPORTER_OTLP_PROTOCOL": "http/json"}, "Set it to http/protobuf or grpc"),
        ({"EXPORTER_OTLP_HEADERS": f"a=b,Authorization: {SECRET}"}, "Entry 2 of"),
        ({"TRACES_EXPORTER": "pigeon"}, "'pigeon' is not installed"),
        ({"LOGS_EXPORTER": "pigeon"}, "OTEL_LOGS_EXPORTER"),
        ({"TRACES_EXPORTER": "none", "METRICS_EXPORTER": "none"}, "Neither traces nor metrics"),
        ({"TRACES_SAMPLER": "always_off"}, "keeps no spans"),
        ({"TRACES_SAMPLER": "traceidratio", "TRACES_SAMPLER_ARG": "0"}, "keeps no spans"),
        ({"TRACES_SAMPLER": "traceidratio", "TRACES_SAMPLER_ARG": "0.1"}, None),
        ({"SPAN_EVENT_COUNT_LIMIT": "0"}, "leaves no room"),
    ],
)
def test_export_mistakes_are_found_without_sending(variables, told):
    usual = {"TRACES_EXPORTER": "otlp", "METRICS_EXPORTER": "otlp"}
    variables = {**usual, "EXPORTER_OTLP_PROTOCOL": "http/protobuf", **variables}
    environment = {f"OTEL_{name}": value for name, value in variables.items()}
    section = export.check(environment, isolation.Probed({}, []))

    assert len(section.problems) == bool(told)
    assert (told or "") in str(section.problems)
    assert SECRET not in str(section)


def test_send_exports_one_span_with_the_headers_and_shows_no_secret(doctor, server):
    server.queue(Response([], content_type="application/x-protobuf"))
    found = doctor(
        "--send",
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{server.url}/v1/traces?key={SECRET}",
        OTEL_EXPORTER_OTLP_HEADERS=f"x-key={SECRET}",
        OTEL_SERVICE_NAME="shop",
        OTEL_TRACES_SAMPLER="parentbased_always_off",
    )

    (request,) = server.requests
    (resource,) = ExportTraceServiceRequest.FromString(request.body).resource_spans
    (span,) = resource.scope_spans[0].spans
    assert (request.path, request.headers["x-key"]) == (f"/v1/traces?key={SECRET}", SECRET)
    assert "shop" in str(resource.resource)
    assert f"look for '{span.name}', trace {span.trace_id.hex()}" in found.text
    assert "/v1/traces?*** (OTEL_EXPORTER_OTLP_TRACES_ENDPOINT), with x-key=***" in found.text
    assert SECRET not in found.text


@pytest.mark.parametrize(
    ("status", "fix"),
    [(401, "Put a valid key in OTEL_EXPORTER_OTLP_HEADERS"), (404, "Check the path in OTEL_")],
)
def test_send_explains_a_refusal(doctor, server, status, fix):
    server.queue(Response([SECRET.encode()], status))
    found = doctor("--send", OTEL_EXPORTER_OTLP_HEADERS=f"authorization=Bearer%20{SECRET}")

    assert f"code: {status}" in found.text
    assert f"Fix: {fix}" in found.text
    assert SECRET not in found.text


def test_send_to_a_port_where_nothing_listens(doctor):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://me:{SECRET}@127.0.0.1:{held.getsockname()[1]}/v1/traces?key={SECRET}x"
        found = doctor(
            "--send", OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=url, OTEL_EXPORTER_OTLP_TIMEOUT="2"
        )

    assert "http://***@127.0.0.1" in found.text
    assert "Fix: Start the receiver, or correct OTEL_EXPORTER_OTLP_TRACES_ENDPOINT" in found.text
    assert SECRET not in found.text


def test_send_with_no_trace_exporter(doctor, server):
    found = doctor("--send", OTEL_TRACES_EXPORTER="none")

    assert "--send has no trace exporter" in found.text
    assert server.requests == []


@given(
    shape=st.sampled_from(
        ["https://me:{}@host/x", "me:{}@host:4317", "https://{}@host", "http://host/?a={}", "h#{}"]
    ),
    before=st.text("@:/?#&=%[ a", max_size=4),
    after=st.text("@:/?#&=%] a", max_size=4),
)
def test_no_shape_of_url_shows_its_secret(shape, before, after):
    assert SECRET not in mask_url(shape.format(before + SECRET + after))


def test_what_is_not_secret_stays_readable(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"https://host.test/in/{SECRET * 2}")

    assert mask_url("https://host.test:4318/v1/traces") == "https://host.test:4318/v1/traces"
    assert scrub(f"host.test refused /in/{SECRET * 2}") == "host.test refused /in/***"
    assert header_names(f"a=1, b = x==,{SECRET}==,Basic {SECRET}=x,") == ["a", "b", None, None]


def test_empty_variables_count_as_unset(doctor, server):
    server.queue(Response([], content_type="application/x-protobuf"))
    empty = ("OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_EXPORTER_OTLP_TIMEOUT")
    found = doctor("--send", **dict.fromkeys(empty, ""))

    assert f"OTLP http/protobuf to {server.url}/v1/traces" in found.text
    assert [request.path for request in server.requests] == ["/v1/traces"]


def test_with_the_set_up_left_to_the_program_metrics_and_alerts_are_said_to_be_off(doctor):
    found = doctor(FIRSTTOKEN_CONFIGURE_SDK="false")

    assert found.code == 1
    assert "metrics and alerts are off" in found.text
    assert "alerts are off" not in doctor(FIRSTTOKEN_CONFIGURE_SDK="true").text
