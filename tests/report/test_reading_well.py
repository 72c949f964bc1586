"""What the commands say first, say once, and say in plain words."""

import re

import pytest

from firsttoken.cli.report import report_of_run
from firsttoken.cli.stream_table import describe_streams
from tests.report import spans
from tests.report.spans import ours, parted, turn


def words(text):
    return " ".join(text.split())


def test_causes_of_the_median_come_before_larger_ones_of_the_tail(cli, store):
    tails = ("earlier_calls", "reasoning", "delivery")
    parts = [{"program": 0.8} | ({tails[n % 3]: 5.0} if n < 9 else {}) for n in range(90)]
    made = [turn(0.3 + sum(each.values()), parts=each) for each in parts]
    source = store([*made, *(parted({"provider": 0.1, "connect": 0.2}) for _ in range(90))])

    found = cli("report", source, "--json").json["findings"]

    assert [each["cause"] for each in found[:2]] == ["turn_program", "connect"]
    assert {each["cause"] for each in found[2:]} == set(tails)
    shown = words(cli("report", source).out)
    assert "800 ms of that is the program's own work" in shown
    assert "200 ms of that is opening a connection" in shown
    assert "Apart from the model reasoning before its text and " in words(
        cli("report", source, "--all").out
    )
    assert not any(re.search("[`_]", each["evidence"]) for each in found)


def test_a_cause_of_both_is_told_as_one_of_the_median(report):
    programs = [4.0 if n < 8 else 0.8 for n in range(80)]

    (finding,) = report([turn(x + 0.3, parts={"program": x}) for x in programs])["findings"]

    assert (finding["basis"], finding["seconds"], finding["tail_seconds"]) == ("median", 0.8, 3.2)
    assert "In the slowest tenth it adds 3.20 s more." in finding["evidence"]


def test_a_cause_is_told_once_for_all_tenants(cli, store):
    made = [
        parted({"provider": 0.3, "pool": 1 + n / 10}, more={"tenant": f"t{n}"})
        for n in range(6)
        for _ in range(10)
    ]
    made += [parted({"provider": 0.3, "sdk": 0.2}, more={"tenant": "t9"}) for _ in range(10)]
    source = store(made)

    shown = words(cli("report", source, "--by", "tenant").out)

    assert shown.count("max_connections") == 1
    assert "1. The median stream of t5 waits 1.80 s" in shown
    assert "shows in t4 (1.40 s), t3 (1.30 s), t2 (1.20 s) and 2 more groups." in shown
    assert "2. The median stream of t9" in shown
    assert "and t0 (1.00 s)." in words(cli("report", source, "--by", "tenant", "--all").out)
    assert len(cli("report", source, "--by", "tenant", "--json").json["findings"]) == 7


def test_the_two_kinds_of_program_time_have_different_headings(cli, tmp_path):
    made = [turn(2.0, parts={"program": 1.5}), parted({"provider": 0.3, "program": 0.2})]
    path = spans.write(tmp_path / "t.jsonl", made)

    shown = words(cli("report", path, "--all").out)

    assert "route earlier calls program first token" in shown
    assert "model sdk retries pool connect provider not reading m" in shown
    assert "not reading 200 ms" in words(cli("check", path, "ttft.p50<100ms").out)
    assert "not reading 300 ms 200 ms" in words(cli("show", path, made[1]["traceId"]).out)


@pytest.mark.parametrize(
    ("line", "key", "expected"),
    [
        ("report A --json B", "total", lambda total: total["streams"] == 3),
        ("check A --json streams>=3 --by model B streams<4", "holds", lambda holds: holds),
        ("compare A --json B", "changes", lambda changes: changes[0]["after"] == 2),
        ("show A --json ID", "waterfalls", lambda drawn: drawn[0]["rows"][0]["ttft"] == 1),
    ],
)
def test_options_may_stand_between_other_arguments(cli, tmp_path, line, key, expected):
    first = ours(1.0)
    named = {
        "A": spans.write(tmp_path / "a.jsonl", [first]),
        "B": spans.write(tmp_path / "b.jsonl", [ours(2.0), ours(2.0)]),
        "ID": first["traceId"],
    }

    assert expected(cli(*(named.get(word, word) for word in line.split())).json[key])


def test_an_unknown_option_is_still_refused(cli, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli("report", "a", "--jsno", "b")

    assert "unrecognized arguments: --jsno" in capsys.readouterr().err


def test_a_long_run_ends_with_short_tables_and_then_the_findings(tmp_path):
    made = [turn(2.0, parts={"program": 1.5}) for _ in range(100)]
    made += [parted({"provider": 0.5}, f"model-{n % 20}") for n in range(200)]
    path = spans.write(tmp_path / "t.jsonl", made)

    rows, report = describe_streams(path, 0).splitlines(), report_of_run(path, 0)

    assert len(rows) == 16
    shown = ["model-0", "model-1", "model-2", "...", "model-18", "model-19"]
    assert [row.split()[0] for row in rows[8:14]] == shown
    assert rows[-1].endswith(". Only some of them are listed here.")
    figures, findings = report.split("\n\n1. ")
    assert len(figures.splitlines()) <= 14
    assert "(all) 200 500 ms" in words(figures)
    assert findings.startswith("The median turn of /chat waits 2.00 s")
    assert "Example: firsttoken show" in findings.splitlines()[-1]
