"""A program's own labels, on spans, turns and metrics."""

import contextvars
import enum
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import baggage, context

import firsttoken
from firsttoken import labels
from firsttoken.cli.main import main
from firsttoken.config import load_settings
from firsttoken.distro.trace_file import TraceFile
from tests.contract.drivers import ollama
from tests.support.must_run import need_sdk
from tests.support.ollama_wire import OllamaChatWire
from tests.support.script import answer
from tests.support.server import refusal


def own(attributes, names=("tenant", "feature", "app.Plan")):
    return {name: attributes[name] for name in names if name in attributes}


@pytest.fixture
def generate(telemetry):
    def one_stream():
        with firsttoken.start_generation(model="m", **telemetry.providers) as generation:
            generation.record_chunk("Hello")

    return one_stream


def counted(telemetry, *names, metric="firsttoken.streams"):
    points = telemetry.points(metric)
    return {tuple(map(point.attributes.get, names)): point.value for point in points}


@pytest.mark.parametrize("metrics", ["full", "lean"])
@pytest.mark.parametrize("opt_in", ["", "gen_ai_latest_experimental"])
def test_they_are_on_every_span_and_metric_wherever_the_stream_is_read(
    ask, server, instrument, telemetry, exported, monkeypatch, metrics, opt_in
):
    monkeypatch.setenv("OTEL_SEMCONV_STABILITY_OPT_IN", opt_in)
    instrument("OpenAIInstrumentor", metrics=metrics, chunk_metrics=True)
    with firsttoken.start_turn("/chat", **telemetry.providers):
        with labels(tenant="acme"), labels({"app.Plan": 7}):
            with pytest.raises(Exception, match="500"):
                ask(response=refusal(500))
            stream = ask()
        telemetry.open_streams()

        def read():
            with labels(tenant="the reader's"):
                list(stream)

        with ThreadPoolExecutor() as pool:
            pool.submit(read).result()
        firsttoken.record_first_word()

    expected, found = {"tenant": "acme", "app.Plan": "7"}, exported()
    assert [own(span.attributes) for span in telemetry.spans] == [expected] * 3
    assert {"firsttoken.attempts.failed", "firsttoken.streams.open", "firsttoken.turns"} < {*found}
    for name, metric in found.items():
        assert all(own(point.attributes) == expected for point in metric.data.data_points), name
    assert "acme" not in repr(vars(server.requests[-1]))


def test_they_follow_a_stream_that_starts_at_its_first_read(server, instrument, telemetry):
    need_sdk("ollama")
    instrument("OllamaInstrumentor")
    server.queue(OllamaChatWire.response(*answer()))
    with labels(tenant="acme"):
        stream = ollama.chat(False, server.url)
    with telemetry.tracer.start_as_current_span("reader") as reader:
        list(stream)

    assert own(telemetry.span.attributes) == {"tenant": "acme"}
    assert telemetry.span.parent.span_id == reader.get_span_context().span_id


def test_blocks_nest_and_end(generate, telemetry):
    with labels(tenant="a", feature="search"):
        with pytest.raises(KeyError), labels(tenant="b", feature=None):
            generate()
            raise KeyError
        generate()
    generate()

    expected = {("b", None): 1, ("a", "search"): 1, (None, None): 1}
    assert counted(telemetry, "tenant", "feature") == expected


def test_a_block_in_a_generator_can_end_in_another_context(generate, telemetry):
    def body():
        with labels(tenant="a"):
            generate()
            yield

    steps = body()
    for _ in range(2):
        contextvars.copy_context().run(next, steps, None)
    generate()

    assert counted(telemetry, "tenant") == {("a",): 1, (None,): 1}


def test_blocks_that_end_out_of_order_leave_nothing_behind(generate, telemetry):
    def body(**values):
        with labels(**values):
            yield

    def side_by_side():
        first, second = body(tenant="a"), body(feature="b")
        for steps in (first, second, first):
            next(steps, None)
        generate()
        next(second, None)
        generate()

    contextvars.copy_context().run(side_by_side)

    assert counted(telemetry, "tenant", "feature") == {(None, "b"): 1, (None, None): 1}


def test_a_task_keeps_the_labels_of_a_block_that_has_ended(generate, telemetry):
    def task():
        with labels(feature="b"):
            pass
        generate()

    with labels(tenant="a"):
        copied = contextvars.copy_context()
    copied.run(task)

    assert counted(telemetry, "tenant", "feature") == {("a", None): 1}


def test_only_the_listed_baggage_is_copied_and_a_block_wins(generate, telemetry, monkeypatch):
    monkeypatch.setenv("FIRSTTOKEN_BAGGAGE_LABELS", "tenant, app.Plan,absent")
    carried = None
    for name, value in {"tenant": "a", "app.Plan": "Gold", "feature": "unlisted"}.items():
        carried = baggage.set_baggage(name, value, carried)
    token = context.attach(carried)
    try:
        generate()
        with labels({"app.Plan": None}, tenant="b"):
            generate()
        with firsttoken.start_turn("/chat", **telemetry.providers):
            firsttoken.record_first_word()
    finally:
        context.detach(token)

    copied = {"tenant": "a", "app.Plan": "Gold"}
    assert [own(span.attributes) for span in telemetry.spans] == [copied, {"tenant": "b"}, copied]


def test_a_turn_has_those_of_the_stream_that_answered_or_else_of_its_block(generate, telemetry):
    with firsttoken.start_turn("/chat", **telemetry.providers):
        for feature in ("rewrite", "answer"):
            with labels(feature=feature):
                generate()
        firsttoken.record_first_word()
        with labels(feature="title"):
            generate()
    with firsttoken.start_turn("/chat", **telemetry.providers), labels(feature="canned"):
        firsttoken.record_first_word()

    expected = {("answer",): 1, ("canned",): 1}
    assert counted(telemetry, "feature", metric="firsttoken.turns") == expected


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (True, "true"),
        (1.5, "1.5"),
        (enum.Enum("Plan", {"GOLD": "gold"}).GOLD, "gold"),
        (uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        ("", None),
        ("é" * 128, "é" * 128),
        ("x" * 129, "_OTHER"),
        ("\ud800", "_OTHER"),
        ("a\nb", "_OTHER"),
    ],
    ids=lambda value: ascii(value)[:12],
)
def test_values(generate, telemetry, value, text):
    with labels(tenant=value):
        generate()

    assert telemetry.span.attributes.get("tenant") == text
    assert counted(telemetry, "tenant") == {(text,): 1}


def test_metrics_have_a_hundred_values_of_a_name_and_spans_have_all(generate, telemetry):
    for tenant in (*range(105), 0):
        with labels(tenant=tenant, feature="f"):
            generate()

    counts = counted(telemetry, "tenant", "feature")
    assert (len(counts), counts["_OTHER", "f"], counts["0", "f"]) == (101, 5, 2)
    assert len({span.attributes["tenant"] for span in telemetry.spans}) == 105


def test_metrics_have_two_hundred_combinations(generate, telemetry):
    for number in (*range(210), 0):
        with labels(tenant=number % 15, feature=number // 15):
            generate()

    counts = counted(telemetry, "tenant", "feature")
    assert (len(counts), counts["_OTHER", "_OTHER"], counts["0", "0"]) == (201, 10, 2)


@pytest.mark.faults
def test_metrics_have_ten_names(generate, telemetry, warnings_logged):
    for number in range(12):
        with labels({f"name{number}": "x"}):
            generate()

    assert len(telemetry.points("firsttoken.streams")) == 11
    assert warnings_logged == ["firsttoken leaves a label off its metrics, which have 10."]


@pytest.mark.faults
@pytest.mark.parametrize(
    ("given", "named"),
    [
        *(({name: "x"}, repr(name)) for name in ("outcome", "le", "server_address", "a b", 5)),
        ({"gen_ai.request.model": "x"}, "gen_ai.request.model"),
        ({"feature": {"prompt": "secret"}}, "dict"),
        ("tenant", "expected a mapping"),
    ],
)
def test_a_bad_label_is_one_warning_and_the_rest_stay(
    generate, telemetry, warnings_logged, given, named
):
    for _ in range(2):
        with labels(given, tenant="a"):
            generate()

    (point,), (warning,) = telemetry.points("firsttoken.streams"), warnings_logged
    assert named in warning and "secret" not in warning
    assert own(point.attributes) == {"tenant": "a"}
    assert "x" not in [*point.attributes.values(), *telemetry.spans[0].attributes.values()]


def test_the_setting_takes_a_list():
    assert load_settings({"baggage_labels": ["a", "B.c"]}).baggage_labels == ("a", "B.c")


def test_a_report_groups_streams_and_turns_by_a_label(generate, telemetry, tmp_path, capsys):
    need_sdk("polars")
    telemetry.tracer_provider.add_span_processor(TraceFile(str(tmp_path / "t.jsonl")))
    for tenant in ("a", "b", "b"):
        with firsttoken.start_turn("/chat", **telemetry.providers), labels(tenant=tenant):
            generate()
            firsttoken.record_first_word()
    main(["report", str(tmp_path / "t.jsonl"), "--by", "tenant", "--json"])

    report = json.loads(capsys.readouterr().out)
    assert {group["name"]: group["streams"] for group in report["groups"]} == {"a": 1, "b": 2}
    turns = report["turns"]["groups"]
    assert {group["name"]: group["turns"] for group in turns} == {"a": 1, "b": 2}
