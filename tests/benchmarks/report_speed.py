"""How fast `firsttoken report` reads, and in how much memory, against a plain `json.loads` loop.

Every run is a process of its own, start-up included, and its percentiles are checked. The spans
have a planted cause, which must be the one finding, and the findings may at most double the time.
"""

import argparse
import contextlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil

from tests.report import spans
from tests.report.warehouse import Warehouse

LEVELS = (50, 95, 99)
MODELS = ("small", "large", "reasoning")
REPORT = [sys.executable, "-m", "firsttoken", "report", "--json"]
THIS = [sys.executable, "-m", "tests.benchmarks.report_speed"]
# Span n has this many microseconds to its first token: the same in Python and in SQL.
MICROSECONDS = "50000 + n * 7919 % 1000003"


def microseconds(n):
    return 50000 + n * 7919 % 1000003


def planted(ttft):
    """The slowest 15% wait 0.3 s for the pool."""
    return 0.3 * (ttft > 0.9)


def percentiles(values):
    cuts = statistics.quantiles(values, n=100, method="inclusive")
    return [cuts[level - 1] for level in LEVELS]


def write_spans(path, count):
    """A line a span, as `firsttoken run` writes them."""
    span = spans.parted({"provider": 0.375, "pool": 0.125}, "@model") | {
        "traceId": "@trace",
        "spanId": "@span",
    }
    span["events"][0]["timeUnixNano"] = "@token"
    line = spans.lines([spans.document(span)])
    for name in ("model", "trace", "span", "token"):
        line = line.replace(f"@{name}", f"%({name})s")
    for part, seconds in (("provider", 0.375), ("pool", 0.125)):
        told = f'{part}","value":{{"doubleValue":'
        line = line.replace(f"{told}{seconds}", f"{told}%({part})s")
    with path.open("w") as file:
        for n in range(count):
            ids = {"trace": f"{n + 1:032x}", "span": f"{n + 1:016x}"}
            token = spans.START + microseconds(n) * 1000
            ttft = microseconds(n) / 1e6
            parts = {"pool": planted(ttft), "provider": ttft - planted(ttft)}
            file.write(line % {**ids, **parts, "model": MODELS[n % 3], "token": token})


def plain_loop(path):
    """What one would write with the standard library, for the same percentiles."""
    found = defaultdict(lambda: defaultdict(list))
    with open(path, "rb") as file:
        for line in file:
            for resource in json.loads(line)["resourceSpans"]:
                for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
                    told = {pair["key"]: pair["value"] for pair in span["attributes"]}
                    values = found[told["gen_ai.request.model"]["stringValue"]]
                    for event in span["events"]:
                        if event["name"] == "gen_ai.first_token":
                            wait = int(event["timeUnixNano"]) - int(span["startTimeUnixNano"])
                            values["ttft"].append(wait / 1e9)
                    for name in ("time_to_first_answer", "time_per_output_token", "longest_gap"):
                        if value := told.get(f"firsttoken.{name}"):
                            values[name].append(value["doubleValue"])
    figures = {m: {k: percentiles(v) for k, v in values.items()} for m, values in found.items()}
    print(json.dumps({model: each["ttft"] for model, each in figures.items()}))


def measured(command):
    """Its output, its seconds, and the seconds of CPU and peak megabytes of all its processes."""
    before, start, peak = os.times(), time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            # Seldom, since looking takes CPU from what is being timed.
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.25)
        seconds, output = time.perf_counter() - start, process.stdout.read()
    if process.returncode:
        sys.exit(f"{command} failed")
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return json.loads(output), seconds, cpu, peak / 1e6


def verify(answer, count, expected):
    assert answer["total"]["streams"] == count
    for group in answer["groups"]:
        for level, value in zip(LEVELS, expected[group["name"]], strict=True):
            assert math.isclose(group["ttft"][f"p{level}"], value, rel_tol=1e-9), group


def cost_of_findings(location):
    """The seconds of CPU that the figures take, and that the findings add, and those findings."""
    from firsttoken.report.findings.conclusion import conclude
    from firsttoken.report.model import Selection
    from firsttoken.report.sources import open_source

    start = cpu_seconds()
    with contextlib.closing(open_source([str(location)], Selection())) as source:
        summary = source.summarize(5)
        between = cpu_seconds()
        found = conclude(source, summary).findings
    figures, findings = between - start, cpu_seconds() - between
    assert [each.cause for each in found] == ["pool"] * len(MODELS), found
    assert all(math.isclose(each.seconds, 0.3, rel_tol=0.05) for each in found)
    print(f"  findings add {findings:.2f} s of CPU to {figures:.2f} s", flush=True)
    return findings / figures


def cpu_seconds():
    return sum(os.times()[:4])


def files(folder, most):
    path = folder / "spans.jsonl"
    for count in (most // 10, most):
        write_spans(path, count)
        answer, seconds, cpu, megabytes = measured([*REPORT, path])
        expected, plain, plain_cpu, _ = measured([*THIS, "--plain-loop", path])
        verify(answer, count, expected)
        print(
            f"files, {count:,} spans ({path.stat().st_size / 1e6:,.0f} MB): {seconds:.1f} s "
            f"({cpu:.1f} s of CPU), {seconds / count * 1e6:.1f} us a span, {megabytes:.0f} MB; "
            f"json.loads {plain:.1f} s ({plain_cpu:.1f} s of CPU), {plain / seconds:.1f}x as long",
            flush=True,
        )
    assert cost_of_findings(path) <= 1
    path.unlink()


def clickhouse(folder, count):
    """The engine is in this process, so the client's memory is what Python allocates."""
    import tracemalloc

    from firsttoken.report.findings.conclusion import conclude
    from firsttoken.report.model import Selection
    from firsttoken.report.records import summary_record
    from firsttoken.report.sources import open_source

    warehouse = Warehouse(folder)
    warehouse.load([spans.document(spans.parted({"provider": 0.5}))], "seed")
    url, done = warehouse.load([]), 0
    for size in (count // 10, count):
        warehouse.client.command(f"""
            INSERT INTO otel_traces (Timestamp, TraceId, SpanId, SpanAttributes, Duration,
                Events.Timestamp, Events.Name, Events.Attributes)
            SELECT Timestamp, toString(number AS n), toString(n),
                mapUpdate([{", ".join(f"m{i}" for i in range(3))}][n % 3 + 1], map(
                    'firsttoken.wait.pool', toString(0.3 * (({MICROSECONDS}) > 900000) AS pool),
                    'firsttoken.wait.provider', toString(({MICROSECONDS}) / 1e6 - pool))),
                Duration,
                [addMicroseconds(Timestamp, {MICROSECONDS}), `Events.Timestamp`[2]],
                `Events.Name`, `Events.Attributes`
            FROM numbers({done}, {size - done}) AS numbers, (
                SELECT *, {", ".join(map(_with_model, range(3)))} FROM seed) AS seed""")
        done = size
        tracemalloc.start()
        start = time.perf_counter()
        source = open_source([url], Selection())
        summary = source.summarize(5)
        answer = summary_record(summary, "model", source.skipped)
        conclude(source, summary)
        seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        source.close()
        expected = {
            model: [x / 1e6 for x in percentiles(map(microseconds, range(index, size, 3)))]
            for index, model in enumerate(MODELS)
        }
        verify(answer, size, expected)
        print(f"ClickHouse, {size:,} rows: {seconds:.1f} s, client {peak / 1e6:.1f} MB", flush=True)
    assert cost_of_findings(url) <= 1
    warehouse.client.close()


def _with_model(index):
    change = f"map('gen_ai.request.model', '{MODELS[index]}')"
    return f"mapUpdate(CAST(SpanAttributes, 'Map(String, String)'), {change}) AS m{index}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=1_000_000, help="in files; 0 to skip")
    parser.add_argument("--rows", type=int, default=10_000_000, help="in ClickHouse; 0 to skip")
    parser.add_argument("--plain-loop", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.plain_loop:
        plain_loop(arguments.plain_loop)
        return
    with tempfile.TemporaryDirectory() as folder:
        if arguments.spans:
            files(Path(folder), arguments.spans)
        if arguments.rows:
            # Loaded first, so that importing it is not counted as the client's memory.
            import firsttoken.report.clickhouse.source  # noqa: F401

            clickhouse(Path(folder), arguments.rows)


if __name__ == "__main__":
    main()
