"""Other tools' exports give the same answers, and a file that gives no spans is refused."""

import bz2
import gzip
import json
import lzma
import random

import pytest
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from tests.report import spans
from tests.report.exports import compact, framed, jaeger, protobuf, tarred, tempo, zipped, zstd
from tests.report.spans import document, lines, openinference, ours, parted, span, turn

SERVER = span({}, lasts=9.0) | {"name": "POST /chat", "traceId": "0" * 16 + "12ab" * 4}
OUTER = openinference(0.125, "modèle")
RETRIED = {"firsttoken.retries": 1, "firsttoken.retry_reasons": ["429"], "app.tenant": "a"}
ELSEWHERE = parted({"retries": 5.0, "provider": 1.0}, at=1, more=RETRIED, chunks=[6.5])
LINKS = [{key: ELSEWHERE[key] for key in ("traceId", "spanId")}]
DOCUMENTS = [
    document(SERVER, turn(7.0, parent=SERVER) | {"links": LINKS}, ours(0.25, parent=SERVER)),
    document(ELSEWHERE, turn(2.0, outcome="left"), resource={"service.name": "worker"}),
    document(OUTER, ours(0.5, "modèle", parent=OUTER), openinference(None, failed=True)),
]
CLEAN = lines(DOCUMENTS).encode()
JSON, PROTOBUF = list(map(compact, DOCUMENTS)), list(map(protobuf, DOCUMENTS))
NOISE = random.Random(1).randbytes(3000)
LONG_LOG = b"INFO started and went on\n" * 20_000
MEMBERS = {
    "app.log": LONG_LOG,
    "./a/stdout.txt": LONG_LOG + JSON[0],
    "./a/._b.jsonl.gz": b"\0\x05\x16\x07\0\x02\0\0Mac OS X",
    "./a/b.jsonl.gz": gzip.compress(JSON[1]),
    "c": framed(PROTOBUF[2:]),
    "picture.png": NOISE,
    "notes.md": compact(document(ours(9.0))),
}


def other_signals():
    metrics, logs = MetricsData(), LogsData()
    scope = metrics.resource_metrics.add().scope_metrics.add()
    scope.metrics.add(name="a").sum.data_points.add(as_int=1, time_unix_nano=spans.START)
    scope.metrics.add(name="b").histogram.data_points.add(count=1, time_unix_nano=spans.START)
    record = logs.resource_logs.add().scope_logs.add().log_records.add(time_unix_nano=spans.START)
    record.body.string_value = "hello"
    return [b"", metrics.SerializeToString(), logs.SerializeToString()]


FORMS = {
    "JSON": lambda: CLEAN,
    "JSON, each message in zstd": lambda: framed(map(zstd, JSON)),
    "JSON with lengths": lambda: framed(JSON),
    "protobuf": lambda: framed(PROTOBUF),
    "protobuf, each message in zstd": lambda: framed(map(zstd, PROTOBUF)),
    "protobuf, all in zstd": lambda: zstd(framed(PROTOBUF)),
    "protobuf among metrics and logs": lambda: framed([*other_signals(), *PROTOBUF]),
    "zstd": lambda: zstd(CLEAN),
    "joined zstd": lambda: b"".join(map(zstd, CLEAN.splitlines(keepends=True))),
    "UTF-16": lambda: CLEAN.decode().encode("utf-16"),
    "after a mark and a comment": lambda: b"\xef\xbb\xbf# saved by hand\n" + CLEAN,
    "an array": lambda: compact(DOCUMENTS),
    "Jaeger, with sorted keys": lambda: json.dumps(jaeger(DOCUMENTS), sort_keys=True).encode(),
    "bzip2": lambda: bz2.compress(CLEAN),
    "xz": lambda: lzma.compress(CLEAN),
    "zip": lambda: zipped(MEMBERS),
    "tar": lambda: tarred(MEMBERS),
    "tar in gzip": lambda: gzip.compress(tarred(MEMBERS)),
    "Tempo": lambda: compact(tempo(DOCUMENTS)),
    "Tempo, indented": lambda: json.dumps(tempo(DOCUMENTS), indent=2).encode(),
    "Tempo 1": lambda: compact(tempo(DOCUMENTS)).replace(b"scopeS", b"instrumentationLibraryS"),
    "Tempo's second API": lambda: compact(
        {"trace": {"resourceSpans": tempo(DOCUMENTS)["batches"]}}
    ),
    "Jaeger": lambda: compact(jaeger(DOCUMENTS)),
    "Jaeger, indented and older": lambda: json.dumps(
        jaeger(DOCUMENTS, "message"), indent=4
    ).encode(),
}


@pytest.fixture
def folder(tmp_path):
    """Puts a file in a folder of fast streams."""
    spans.write(tmp_path / "fast.jsonl", [ours(0.125)])

    def put(content, name="slow.jsonl"):
        (tmp_path / name).write_bytes(content)
        return tmp_path

    return put


def answers(cli, source):
    found = [cli("report", source, "--json", "--by", "service")]
    found.append(cli("show", source, SERVER["traceId"], "--json"))
    assert [done.err for done in found] == ["", ""]
    return [done.json for done in found]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_answers_under_any_name(cli, folder, form):
    report, shown = expected = answers(cli, folder(CLEAN, "spans"))
    assert (report["total"]["streams"], report["turns"]["total"]["turns"]) == (5, 2)
    assert "retries" in [row["name"] for row in shown["waterfalls"][0]["rows"]]

    assert answers(cli, folder(FORMS[form](), "spans")) == expected


def test_a_trace_is_found_by_its_id_without_leading_zeros(cli, store):
    shown = cli("show", store(DOCUMENTS), SERVER["traceId"].lstrip("0"), "--json").json

    assert shown["trace_id"] == SERVER["traceId"]


def test_a_gate_sees_the_slow_file(cli, folder):
    source = folder(framed(map(zstd, PROTOBUF)), "traces-2026-03-01T09-00-00.000")
    done = cli("check", source, "ttft.p50<200ms", "--json")

    assert (done.code, done.json["checks"][0]["value"]) == (1, 0.375)


def test_jaegers_traces_with_sorted_keys_or_by_themselves(cli, folder):
    expected, made = answers(cli, folder(CLEAN)), jaeger(DOCUMENTS)

    for each in (made, made["data"]):
        assert answers(cli, folder(json.dumps(each, sort_keys=True).encode())) == expected


ZIPKIN = {"traceId": "ab" * 16, "annotations": [{"timestamp": 1, "value": "gen_ai.first_token"}]}
TWO = {"a.jsonl": JSON[0], "b.jsonl": JSON[1]}
SECOND_HEADER = tarred(TWO).index(b"b.jsonl")
NO_SPANS = "it holds no spans"
UNREADABLE = {
    "a cut zip": (lambda: zipped(TWO)[:-30], "cannot unpack"),
    "a damaged zip": (lambda: zipped(TWO)[:99] + b"x" * 9 + zipped(TWO)[108:], "cannot unpack"),
    "a tar cut in a file": (lambda: tarred(TWO)[: SECOND_HEADER + 600], "cannot unpack"),
    "a tar cut between files": (lambda: tarred(TWO)[:SECOND_HEADER], "cut off"),
    "a tar with a damaged header": (lambda: tarred(TWO).replace(b"b.jsonl", b"c.jsonl"), "damaged"),
    "a cut tar in gzip": (lambda: gzip.compress(tarred(TWO))[:-99], "cannot unpack"),
    "joined tars": (lambda: tarred(TWO) * 2, "joined"),
    "Zipkin in a zip": (lambda: zipped({"z.json": compact([ZIPKIN]), **TWO}), "x/z.json: it holds"),
    "an archive in an archive": (lambda: zipped({"a": tarred(TWO)}), "x/a is an archive inside"),
    "an archive of a log": (lambda: zipped({"app.log": b"started\n"}), NO_SPANS),
    "a cut zstd": (lambda: zstd(CLEAN)[:99], "cannot unpack"),
    "noise": (lambda: NOISE, NO_SPANS),
    "zeros": (lambda: bytes(4096), NO_SPANS),
    "Zipkin": (lambda: compact([ZIPKIN]), NO_SPANS),
    "a server's error": (lambda: b"<html>502 Bad Gateway</html>\n", NO_SPANS),
    "other JSON": (lambda: b'{"name": "app", "type": "module"}', NO_SPANS),
    "a log": (lambda: b"started\nstopped\n", NO_SPANS),
    "no match in Jaeger": (lambda: compact(jaeger([])), NO_SPANS),
    "other scopes": (lambda: CLEAN.replace(b"scopeSpans", b"groups"), NO_SPANS),
    "damaged messages": (lambda: framed([PROTOBUF[0][:-9]] * 2), "line 1: a message that is dam"),
    "half of Tempo's": (lambda: compact(tempo(DOCUMENTS))[:999], "no span in it"),
    "half of Jaeger's": (lambda: compact(jaeger(DOCUMENTS))[:999], "no span in it"),
    "one document, damaged": (lambda: JSON[0].replace(b'"kind":', b"kind:"), "no span in it"),
    "a long line, damaged": (lambda: compact(document(*[ours(1.0)] * 99))[:-1] + b",}", "no span"),
    "two half lines": (lambda: JSON[0][:99] + b"\n" + JSON[1][:99], "no span in it"),
    "no valid span": (lambda: b'{"resourceSpans":7}\n', "not a valid span"),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_a_file_that_cannot_be_read_is_named_by_every_command(cli, folder, kind):
    make, words = UNREADABLE[kind]
    source = folder(make(), "slow.jsonl.x")

    for command, *rest in (
        ["check", "ttft.p50<1s"],
        ["compare", source],
        ["report"],
        ["show", "ab12"],
    ):
        done = cli(command, source, *rest)
        assert (done.code, done.out) == (2, "")
        assert "slow.jsonl.x" in done.err
        assert words in done.err


@pytest.mark.parametrize(
    ("name", "code"),
    [
        *((f"a.{suffix}", 2) for suffix in ("json", "jsonl", "ndjson", "pb", "binpb", "gz", "zst")),
        *((name, 2) for name in ("A.JSON", "a.jsonl.1", "a.jsonl-20260301.lz4", "a.out.json")),
        *((name, 0) for name in ("a.log", "a.txt", "a.out", "a.log.1", "a.log.gz", "a.json.log")),
        *((name, 0) for name in ("stdout", "a.csv", "a.jsonnet", ".hidden.json")),
    ],
)
def test_a_file_with_no_spans_is_refused_by_its_suffix_or_if_it_is_named(cli, folder, name, code):
    source = folder(b"started\n", name)
    found = cli("check", source, "ttft.p50<1s")
    named = cli("check", source, source / name, "ttft.p50<1s")

    assert (found.code, name in found.err) == (code, code == 2)
    assert (named.code, name in named.err) == (2, True)


@pytest.mark.parametrize(("name", "streams"), [("app.log", 5), ("app.out.1", 5), ("stdout", 1)])
def test_a_log_is_searched_to_its_end_and_another_file_by_its_start(cli, folder, name, streams):
    source = folder(LONG_LOG + CLEAN, name)

    assert cli("report", source, "--json").json["total"]["streams"] == streams
    assert cli("report", source, source / name, "--json").json["total"]["streams"] == 5


NOTHING_YET = {
    "empty": b"",
    "blank": "\r\n".encode("utf-16"),
    "empty in gzip": gzip.compress(b""),
    "no spans": b'{"resourceSpans":[]}\n',
    "metrics": b'{"resourceMetrics":[{"scopeMetrics":[]}]}\n',
    "indented logs": json.dumps({"resourceLogs": [{"scopeLogs": []}]}, indent=2).encode(),
    "metrics and logs in protobuf": framed(other_signals()),
    "half a line of metrics": b'{"resourceMetrics":[{"sco',
    "half of a long line": compact(document(*[ours(1.0)] * 500))[:-99],
    "half a message": framed(PROTOBUF)[:99],
}


@pytest.mark.parametrize("kind", NOTHING_YET)
def test_an_empty_file_or_one_of_metrics_or_logs_is_no_error(cli, folder, kind):
    source = folder(NOTHING_YET[kind])

    assert cli("check", source / "fast.jsonl", source / "slow.jsonl", "ttft.p50<200ms").code == 0


@pytest.mark.parametrize(("name", "code"), [("linked.jsonl", 2), ("latest", 0)])
def test_a_link_to_what_is_gone_is_refused_if_it_has_a_suffix_of_ours(cli, folder, name, code):
    (folder(b"") / name).symlink_to("gone")
    done = cli("check", folder(b""), "ttft.p50<1s")

    assert (done.code, f"{name}: No such file" in done.err) == (code, code == 2)


def test_a_linked_folder_is_read_once_and_a_link_back_up_is_not(cli, tmp_path):
    for name, seconds in (("run", 1.0), ("volume", 3.0), ("neighbour", 9.0)):
        (tmp_path / name).mkdir()
        spans.write(tmp_path / name / "t.jsonl", [ours(seconds) | {"spanId": ""}])
    links = {"run/a": "volume", "run/b": "volume", "run/up": ".", "volume/back": "run"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    total = cli("report", tmp_path / "run", "--json").json["total"]

    assert (total["streams"], total["ttft"]["p50"]) == (2, 2.0)


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_a_damaged_line_in_an_archive_is_told_by_its_file(cli, folder, monkeypatch, pack):
    monkeypatch.setattr("firsttoken.report.files.pieces.PIECE_BYTES", 5000)
    monkeypatch.setattr("firsttoken.report.files.pieces._cores", lambda: 2)
    files = {"a.jsonl": CLEAN, "b.jsonl": CLEAN + JSON[0][:99], "picture.png": NOISE * 99}
    done = cli("report", folder(pack(files), "run"), "--json")

    assert (done.json["total"]["streams"], done.json["skipped_lines"]) == (5, 1)
    assert "run/b.jsonl, line 4: damaged or half-written" in done.err


def test_text_that_was_appended_to_gzip_is_skipped_aloud(cli, folder):
    found = cli("report", folder(gzip.compress(CLEAN) + CLEAN), "--json").json

    assert (found["total"]["streams"], found["skipped_lines"]) == (5, 1)


def test_a_file_whose_every_document_is_rejected_late(cli, folder):
    done = cli("check", folder(b'{"resourceSpans":[{"resource":7}]}\n' * 2), "ttft.p50<1s")

    assert done.code == 2
    assert "slow.jsonl: no span in it can be read (line 1: not a valid span" in done.err


HARMLESS = {
    "app.log": b"\x1b[32mINFO\x1b[0m caf\xe9 saw gen_ai.first_token\n",
    "json.log": b'{"batches": 3}\n{"data": [{"spans": 1}]}\n{"context": "x", "start_time": 5}\n',
    "notes.md": b"A span looks like this: " + JSON[0],
    "picture.png": b"\x89PNG\r\n\x1a\n" + NOISE,
    "logs.zip": zipped({"old/": b"", "old/app.log": LONG_LOG, "picture.png": NOISE}),
    "logs.tar.gz": gzip.compress(tarred({"app.log": LONG_LOG, "picture.png": NOISE})),
    "package.bz2": bz2.compress(NOISE),
}


def test_what_holds_no_spans_is_passed_over(cli, folder):
    for name, content in HARMLESS.items():
        source = folder(content, name)
    done = cli("check", source, "ttft.p50<200ms")

    assert (done.code, done.err) == (0, "")


def test_a_file_whose_first_line_is_half_written_is_skipped_aloud(cli, folder):
    for size in (3, *(JSON[2].index(cut) + 3 for cut in (b"true", b":0.5", b"u00e8", b'":{'))):
        done = cli("check", folder(JSON[2][:size]), "ttft.p50<200ms", "--json")
        assert (done.code, done.json["skipped_lines"]) == (0, 1)


@pytest.mark.parametrize("pack", [bytes, zstd])
def test_a_damaged_message_costs_only_itself(cli, folder, pack):
    expected = cli("report", folder(CLEAN), "--json").json
    first, *rest = map(pack, PROTOBUF)
    done = cli("report", folder(framed([first, first[:-9], *rest, first])[:-1]), "--json")

    assert done.json == expected | {"skipped_lines": 2}
    assert "line 2: a message" in done.err
    assert "line 5: a half-written message" in done.err


@pytest.mark.parametrize("form", [lambda documents: documents[0], tempo, jaeger])
def test_an_invalid_span_costs_only_itself_and_each_is_counted(cli, folder, form):
    sound = [ours(5.0), ours(6.0)]
    invalid = [ours(1.0) | {"startTimeUnixNano": str(2**63 + 999)} for _ in range(2)]
    expected = cli("report", folder(compact(document(*sound))), "--json").json

    done = cli("report", folder(compact(form([document(*invalid, *sound)]))), "--json")
    assert done.json == expected | {"skipped_lines": 2}
    assert done.err.count("slow.jsonl, line 1: not a valid span") == 2
    assert cli("check", folder(compact(form([document(*invalid)]))), "ttft.p50<9s").code == 2


@pytest.mark.parametrize("invalid", [None, {}, {"spanID": "1", "processID": "p9"}])
def test_what_is_no_span_among_jaegers(cli, folder, invalid):
    expected, made = cli("report", folder(CLEAN), "--json").json, jaeger(DOCUMENTS)
    made["data"][0]["spans"].insert(1, invalid)

    assert cli("report", folder(compact(made)), "--json").json == expected | {"skipped_lines": 1}


def test_spans_that_are_not_utf8_are_not_taken_for_logs(cli, folder):
    broken = PROTOBUF[0].replace(b"gen_ai", b"gen\xffai")

    assert cli("report", folder(framed([broken, PROTOBUF[1]])), "--json").json["skipped_lines"] == 1


MEBIBYTE = b"\n" * (1 << 20)
TOO_MUCH = {
    "gzip": lambda: gzip.compress(MEBIBYTE) * 1000,
    "zstd": lambda: zstd(MEBIBYTE) * 10_000,
    "zip": lambda: zipped({"a.jsonl": MEBIBYTE * 200}),
    "gzip in a zip": lambda: zipped({"a.gz": gzip.compress(MEBIBYTE) * 1000}),
    "a message": lambda: framed([zstd(MEBIBYTE) * 10_000]),
    "many messages": lambda: framed([zstd(bytes(1 << 20))] * 10_000),
    "the first length": lambda: b"\xff\xff\xff\xff" + PROTOBUF[0],
    "a later length": lambda: framed(PROTOBUF) + b"\x04\0\0\x01",
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_what_would_expand_past_the_limit_is_refused(cli, folder, kind):
    done = cli("check", folder(TOO_MUCH[kind]()), "ttft.p50<1s")

    assert done.code == 2
    assert "slow.jsonl" in done.err
    assert "64 MiB" in done.err


def test_the_limit_is_not_on_the_size_of_a_file(cli, folder, monkeypatch):
    # In this order: `documents` copies the limit when it is imported, and would keep the low one.
    monkeypatch.setattr("firsttoken.report.files.documents.MOST_BYTES", 1 << 19)
    monkeypatch.setattr("firsttoken.report.files.packing.MOST_BYTES", 1 << 19)
    chatter = random.Random(1).randbytes(1 << 19).hex("\n", 40).encode()
    source = folder(zstd(chatter + b"\n" + CLEAN))

    assert cli("report", source, "--json").json["total"]["streams"] == 5


def test_jaegers_indented_traces_are_read_past_the_limit_of_a_document(cli, folder, monkeypatch):
    made = jaeger(document(ours(5.0)) for _ in range(20))
    monkeypatch.setattr("firsttoken.report.files.documents.MOST_BYTES", 20_000)
    monkeypatch.setattr("firsttoken.report.files.documents._SEARCH_EVERY", 1000)
    done = cli("report", folder(json.dumps(made, indent=2).encode()), "--json")

    assert (done.json["total"]["streams"], done.err) == (21, "")


def test_a_name_to_group_by_that_no_span_has(cli, store):
    source = store(DOCUMENTS)

    for command, by, nearest in (
        (["check", source, "ttft.p50<9s"], "app.tennant", "app.tenant"),
        (["compare", source, source], "tenant", "app.tenant"),
        (["report", source], "modle", "model"),
        (["report", source], "telemetry.sdk.lang", "telemetry.sdk.language"),
    ):
        done = cli(*command, "--by", by)
        assert (done.code, done.out) == (2, "")
        assert f"--by {by}: no span has this attribute. The nearest name is {nearest}." in done.err


def test_a_name_that_only_other_spans_or_one_side_has(cli, store):
    plain, labelled = store([ours(1.0)]), store([ours(1.0), span({"app.tenant": "a"})])

    assert cli("report", labelled, "--by", "app.tenant").code == 0
    assert cli("compare", plain, labelled, "--by", "app.tenant").code == 0
