"""`firsttoken check`, and what all three commands say to bad arguments."""

import sys

import pytest

from tests.report import spans
from tests.report.spans import ours
from tests.support.program import run


@pytest.fixture(autouse=True)
def _traces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    streams = [ours(0.2, "quick") for _ in range(96)] + [ours(0.9, "slow") for _ in range(3)]
    spans.write(tmp_path / "t.jsonl", [*streams, ours(None, "slow", outcome="truncated")])
    spans.write(tmp_path / "down.jsonl", [ours(None, outcome="error")])
    (tmp_path / "empty").mkdir()


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["ttft.p95<500ms", "error_rate<2%"], 0),
        (["ttft.p95<500ms", "error_rate<1%"], 1),
        (["error_rate<=1%", " TTFT.p50 <= .2 s ", "streams>=100"], 0),
        (["ttft.p99<500ms"], 1),
        (["ttft.p95<500ms", "--by", "model"], 1),
        (["tokens_per_second.p5>49.9", "stall_rate<=0%", "retry_rate<1%"], 0),
        (["no_first_token_rate<0.5%"], 1),
        (["down.jsonl", "streams>100"], 0),
    ],
)
def test_the_exit_code(cli, arguments, code):
    done = cli("check", "t.jsonl", *arguments)

    assert (done.code, "FAIL" in done.out, done.err) == (code, bool(code), "")


def test_an_outage_does_not_pass_for_speed(cli):
    done = cli("check", "down.jsonl", "ttft.p95<500ms")

    assert done.code == 1
    assert "no stream has this figure" in done.out
    assert "1 stream ended with no first token" in done.out


def test_it_says_what_it_found(cli):
    assert "is 200 ms (too few streams: 99 of 100)" in cli("check", "t.jsonl", "ttft.p95<1s").out
    (check,) = cli("check", "t.jsonl", "error_rate<0.7%", "--json").json["checks"]
    assert (check["holds"], check["value"], check["limit"]) == (False, 0.01, 0.007)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("check t.jsonl", "then a condition"),
        ("check t.jsonl ttft.p95", "in quotes"),
        ("check t.jsonl ttft.p95<500", "such as 500ms"),
        ("check t.jsonl ttft.p95<1,5s", "not a condition"),
        ("check t.jsonl error_rate<1", "such as 1%"),
        ("check t.jsonl ttfb.p95<1s", "There are: ttft"),
        ("check t.jsonl streams>0 --since 2100-01-01", "Try a longer period"),
        ("check missing.jsonl streams>0", "missing.jsonl: no such file"),
        ("report empty", "holds no trace files"),
        ("report t.jsonl --since 01/02/2026", "not a time"),
        ("report t.jsonl --since 1h --until 2h", "must be earlier"),
        ("report t.jsonl --table spans", "for a ClickHouse source"),
        ("report t.jsonl --slowest -1", "from 0 to"),
        ("report t.jsonl --html missing/r.html", "a folder that exists"),
        ("report --html down.jsonl t.jsonl", "is not a page"),
        ("report t.jsonl chdb://memory", "not several or both"),
        ("report s3://bucket/t.jsonl", "cannot read s3://"),
        ("compare t.jsonl", "--split"),
        ("compare - -", "only once"),
        ("compare t.jsonl down.jsonl", "no model in common"),
        ("compare t.jsonl t.jsonl --confidence 0.95", "a percentage"),
    ],
)
def test_bad_input_is_one_line_and_exit_code_2(cli, command, words):
    done = cli(*command.split())

    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert words in done.err


WITHOUT_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(["polars", "msgspec", "scipy", "plotly", "clickhouse_connect"]))
from firsttoken.cli.main import main
for command in ("report", "compare", "check"):
    assert main([command, "t.jsonl"]) == 2
generate = "import firsttoken; firsttoken.start_generation(model='m').end()"
sys.exit(main(["run", "python", "-c", generate]))
"""


def test_without_the_extra(tmp_path):
    done = run([sys.executable, "-c", WITHOUT_EXTRA], tmp_path)

    assert done.returncode == 0, done.stderr
    assert done.stderr.count("pip install '.[report]'") == 3
    assert done.stderr.endswith("1 stream added to firsttoken-traces.jsonl.\n")
