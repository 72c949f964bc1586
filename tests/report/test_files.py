"""However a file is spelt, packed or damaged, the answer is that of the clean one."""

import base64
import gzip
import json
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import firsttoken
from tests.report import spans
from tests.report.spans import document, lines, openinference, ours
from tests.support.program import FIRSTTOKEN, run, write_program

OUTER = openinference(0.1, "modèle")
SPANS = [OUTER, ours(0.5, "modèle", parent=OUTER), ours(0.25), ours(None, outcome="error")]
SPANS.append(openinference(None, failed=True))
DOCUMENTS = [document(span) for span in SPANS]
CLEAN = lines(DOCUMENTS)
LINES = CLEAN.splitlines(keepends=True)
PRETTY = "".join(json.dumps(each, indent=2) + "\n" for each in DOCUMENTS)
METRICS = '{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"name":"x","sum":{}}]}]}]}\n'
LOGS = '{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"traceId":"ab"}]}]}]}\n'
CHATTER = (
    'Hello {\n{"name": "mine", "level": 1}\n{\'name\': 1}\n[1, 2\n{"name": oops\n}\n42\n\x00\n'
)


def ids_as(encode):
    return re.sub(r'(?<=Id":")\w+', lambda found: encode(bytes.fromhex(found[0])), CLEAN)


def snake_case(found):
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", found[0])


SPELLINGS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "marks of joined files": b"".join(line.encode("utf-8-sig") for line in LINES),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "after zeros, as in a log that was emptied": bytes(5000) + CLEAN.encode(),
    "UTF-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of UTF-16": gzip.compress(CLEAN.encode("utf-16")),
    "joined gzip": b"".join(gzip.compress(line.encode()) for line in LINES),
    "blank lines": "\n \t\n".join(["", *LINES]),
    "no last newline": CLEAN.rstrip(),
    "no newlines": CLEAN.replace("\n", ""),
    "output between": CHATTER.join(["", *LINES, ""]),
    "output that is not UTF-8": b"caf\xe9\n".join(line.encode() for line in LINES),
    "output on the same line": "".join(f"web-1 | {line[:-1]} done\n" for line in LINES),
    "metrics and logs": (METRICS + LOGS + "{}\n").join(LINES),
    "times as numbers": re.sub(r'(?<=Nano":)"(\d+)"', r"\1", CLEAN),
    "integers as numbers": re.sub(r'(?<=intValue":)"(\d+)"', r"\1", CLEAN),
    "doubles as strings": re.sub(r'(?<=doubleValue":)([^}]+)', r'"\1"', CLEAN),
    "base64 ids": ids_as(lambda raw: base64.b64encode(raw).decode()),
    "URL-safe ids": ids_as(lambda raw: base64.urlsafe_b64encode(raw).decode().rstrip("=")),
    "capital ids": ids_as(lambda raw: raw.hex().upper()),
    "named status": CLEAN.replace('"code":2', '"code":"STATUS_CODE_ERROR"'),
    "nulls": CLEAN.replace('"status":{}', '"status":null').replace('"events":[]', '"events":null'),
    "snake case": re.sub(r'"\w+":', snake_case, CLEAN),
    "bare NaN": CLEAN.replace("0.000482719", "NaN"),
    "lone surrogate": CLEAN.replace("api.example.com", r"\ud800"),
    "one document": json.dumps(document(*SPANS), ensure_ascii=False),
    "one indented document": json.dumps(document(*SPANS), indent="\t", sort_keys=True),
    "indented documents": PRETTY,
    "an array": json.dumps(DOCUMENTS, indent=1),
    "another key first": json.dumps({"note": 1, **document(*SPANS)}, indent=2),
    "inside an envelope": lines({"received": 1, "body": each} for each in DOCUMENTS),
    "written twice": CLEAN * 2,
}


@pytest.fixture
def read(cli, tmp_path):
    def report(content):
        path = tmp_path / "t.jsonl"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return cli("report", path, "--json")

    return report


@pytest.fixture
def clean(read):
    answer = read(CLEAN).json
    assert (answer["total"]["streams"], answer["total"]["ttft"]["p50"]) == (4, 0.375)
    return answer


def skipped(done):
    return [int(number) for number in re.findall(r", line (\d+): ", done.err)]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(read, clean, spelling):
    done = read(SPELLINGS[spelling])

    assert (done.json, done.err) == (clean, "")


@pytest.mark.parametrize("nothing", ["", "0" * 16])
def test_spans_with_no_ids_are_not_taken_for_each_other(read, nothing):
    nameless = [make(0.5) | {"spanId": nothing} for make in (ours, ours, openinference)]

    assert read(lines([document(*nameless)])).json["total"]["streams"] == 3


def test_times_that_went_through_a_float(read):
    total = read(re.sub(r'(?<=Nano":)"(\d+)"', lambda x: repr(float(x[1])), CLEAN)).json["total"]

    assert (total["streams"], total["ttft"]["p50"]) == (4, pytest.approx(0.375, abs=1e-6))


@pytest.mark.parametrize("size", [1, 50, 700])
def test_an_indented_document_is_followed_across_searches(read, clean, monkeypatch, size):
    monkeypatch.setattr("firsttoken.report.files.documents._SEARCH_EVERY", size)
    half = "".join(PRETTY.splitlines(keepends=True)[:60])
    done = read(PRETTY + CHATTER + half + PRETTY)

    assert done.json == clean | {"skipped_lines": 1}
    assert skipped(done) == [(PRETTY + CHATTER).count("\n") + 1]


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (LINES[2][:900] + "\n", "half-written"),
        (LINES[2][:900], "half-written"),
        (LINES[2][:8] + "\n", "half-written"),
        ('{"body":' + LINES[2][:99] + "\n", "half-written"),
        (LINES[2][100:], "half-written"),
        (re.sub(r'(?<=Nano":)"\d+"', '"noon"', LINES[2]), "startTimeUnixNano"),
        (LINES[2].replace('"startTimeUnixNano":"', '"startTimeUnixNano":"9999'), "not a valid"),
        (LINES[2].replace('{"intValue":"30"}', f'{{"intValue":{"9" * 400}}}'), "not a valid"),
        ('{"resourceSpans":7}\n', "not a valid span"),
        ('{"resourceSpans":[{"resource":7}]}\n', "not a valid span"),
        ('{"resourceSpans":[],"x":' + "[" * 10**6 + "]" * 10**6 + "}\n", "nested too deeply"),
        ('{"resourceSpans"' * 10**5 + "\n", "half-written"),
    ],
    ids=range(12),
)
def test_a_damaged_line_is_skipped_aloud(read, clean, damage, why):
    done = read("".join([*LINES[:2], damage, *LINES[2:]]))

    assert done.json == clean | {"skipped_lines": 1}
    assert skipped(done) == [3]
    assert why in done.err


def test_a_line_past_the_size_limit(read, clean):
    done = read(LINES[0] + "x" * (65 << 20) + "\n" + "".join(LINES[1:]) + LINES[0][:50])

    assert done.json == clean | {"skipped_lines": 2}
    assert skipped(done) == [2, 7]
    assert "longer than 64 MiB" in done.err


def test_much_damage_is_counted_in_full_but_listed_in_part(read):
    done = read(CLEAN + (LINES[0][:99] + "\n") * 25)

    assert skipped(done) == list(range(6, 16))
    assert "skipped 25 lines" in done.err


def test_a_cut_gzip_gives_what_came_before(read, clean):
    done = read(gzip.compress(CLEAN.encode()) + gzip.compress(CLEAN.encode())[:30])

    assert done.json == clean | {"skipped_lines": 1}
    assert "cut off" in done.err


def test_damage_anywhere_costs_only_that_line(read, clean):
    @settings(max_examples=40)
    @given(st.integers(0, len(LINES[2])), st.integers(0, 400), st.binary(max_size=5))
    def holds(start, length, inserted):
        line = lines([document(ours(1.0, "victim"))]).encode()
        done = read(line[:start] + inserted + line[start + length :] + b"\n" + CLEAN.encode())

        assert [group for group in clean["groups"] if group not in done.json["groups"]] == []

    holds()


def test_folders_patterns_and_standard_input(cli, clean, tmp_path):
    (folder := tmp_path / "traces [1]" / "older").mkdir(parents=True)
    (folder / "a.jsonl.1").write_text(LINES[0])
    (folder / "b.json.gz").write_bytes(gzip.compress(LINES[1].encode()))
    (folder.parent / "c.jsonl").write_text("".join(LINES[2:]))
    (folder.parent / "report.html").write_text(lines([document(ours(9.0))]))

    assert cli("report", folder.parent, "--json").json == clean
    assert cli("report", tmp_path / "tr*/**/*.json*", folder, "--json").json == clean
    piped = run([*FIRSTTOKEN, "report", "-", "--json"], None, input=SPELLINGS["gzip"], text=False)
    assert json.loads(piped.stdout) == clean


def test_workers_give_the_answer_of_one_process(cli, tmp_path, monkeypatch):
    text = lines(map(document, spans.traffic(60))).splitlines(keepends=True)
    for number in (7, 55):
        text[number - 1] = text[number - 1][:500] + "\n"
    (tmp_path / "a.jsonl").write_text("".join([LINES[0], *text[1:], *LINES[1:]]))
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress("".join(text[:9]).encode()))
    alone = cli("report", tmp_path)
    monkeypatch.setattr("firsttoken.report.files.pieces.PIECE_BYTES", 50_000)
    monkeypatch.setattr("firsttoken.report.files.pieces._cores", lambda: 2)
    # Workers import the module afresh, so only reading in this process would fail.
    monkeypatch.setattr("firsttoken.report.files.pieces.RowReader", None)

    assert cli("report", tmp_path) == alone
    assert skipped(alone) == [7, 55, 7]


CONSOLE = """
import time, firsttoken
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

trace.set_tracer_provider(TracerProvider())
trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
for model in ("a", "b", "b"):
    with firsttoken.start_generation(model=model, attributes={"odd": float("nan")}) as generation:
        time.sleep(0.01)
        generation.record_chunk("x")
        print("words with no newline {", end="")
with firsttoken.start_generation(model="b") as generation:
    generation.record_exception(TimeoutError())
"""


@pytest.mark.parametrize("indent", [None, 2])
def test_a_console_span_with_its_keys_in_any_order(read, telemetry, indent):
    with firsttoken.start_generation(model="m", **telemetry.providers) as generation:
        generation.record_chunk("x")
    span = json.loads(telemetry.span.to_json())

    for key in span:
        done = read(json.dumps({key: None} | span, indent=indent))
        assert (done.json["total"]["ttft"]["count"], done.err) == (1, "")


def test_the_console_exporters_output(cli, read, tmp_path):
    printed = run([*FIRSTTOKEN, "run", *write_program(tmp_path, CONSOLE)], tmp_path).stdout
    expected = cli("report", tmp_path / "firsttoken-traces.jsonl", "--json").json
    done = read(printed + printed[:400])

    assert skipped(done) == [printed.count("\n") + 1]
    assert (done.json["total"]["streams"], done.json["total"]["error_rate"]) == (4, 0.25)
    for group, wanted in zip(done.json["groups"], expected["groups"], strict=True):
        assert (group["name"], group["markers"]) == (wanted["name"], wanted["markers"])
        # The console exporter rounds to microseconds.
        assert group["ttft"]["p95"] == pytest.approx(wanted["ttft"]["p95"], abs=2e-6)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no streams in"),
        (METRICS, "no streams in"),
        (b"\x28\xb5\x2f\xfd....", "cannot unpack"),
        (b"PK\x03\x04....", "cannot unpack"),
        (b"\x1f\x8b" + b"x" * 20, "cannot unpack"),
    ],
)
def test_a_file_with_nothing_to_read(read, content, words):
    done = read(content)

    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert words in done.err


def test_progress_is_shown_on_a_terminal_and_then_wiped(read, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr("firsttoken.cli.reading._QUIET_SECONDS", 0)

    assert re.fullmatch(r"\rRead 0 of 0 MB \(100%\)\r\r +\r", read(CLEAN).err)


def test_a_reader_that_leaves_and_a_terminal_that_lacks_a_letter(tmp_path):
    (tmp_path / "t.jsonl").write_text(CLEAN)
    command = [*FIRSTTOKEN, "report", tmp_path / "t.jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)

    assert r"mod\xe8le" in run(command, tmp_path, {"PYTHONIOENCODING": "ascii"}).stdout
