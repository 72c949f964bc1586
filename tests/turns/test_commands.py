"""From an unchanged service to the verdicts: the model is quick, and its users still wait."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.must_run import need_sdk
from tests.support.pauses import tolerance
from tests.support.program import FIRSTTOKEN, run
from tests.turns.running import running

USERS = 30


def traffic(service, search_seconds, file):
    """Gives the users' median wait, and keeps the spans of their requests in `file`."""

    def ask(number):
        time.sleep(number * 0.06)
        return service.stopwatch(f"/many/chat/0?wait={search_seconds}", "Paris")

    before = service.trace_file.read_text()
    with ThreadPoolExecutor(USERS) as users:
        waits = list(users.map(ask, range(USERS)))
    service.turns("/many/chat/{number}", USERS)
    time.sleep(0.2)
    file.write_text(service.trace_file.read_text().removeprefix(before))
    return statistics.median(waits)


def test_report_check_and_compare_tell_the_users_wait(model, tmp_path):
    for package in ("openai", "fastapi", "uvicorn", "polars"):
        need_sdk(package)
    with running("uvicorn", "fastapi_service", model, tmp_path) as service:
        service.stopwatch("/relay", "river")
        service.turns("/relay")
        time.sleep(0.2)
        before = traffic(service, 1.5, tmp_path / "before.jsonl")
        after = traffic(service, 0.9, tmp_path / "after.jsonl")

    def command(*words):
        return run([*FIRSTTOKEN, *words], tmp_path)

    report = json.loads(command("report", "before.jsonl", "--json").stdout)
    with tolerance():
        assert report["turns"]["total"]["first_word"]["p50"] == pytest.approx(before, abs=0.025)
    assert (report["total"]["streams"], report["findings"][0]["cause"]) == (USERS, "turn_program")
    assert command("check", "before.jsonl", "ttft.p50<1.5s").returncode == 0
    assert command("check", "before.jsonl", "first_word.p50<1.5s").returncode == 1
    compared = json.loads(command("compare", "before.jsonl", "after.jsonl", "--json").stdout)
    change = compared["turns"]["changes"][0]
    assert (change["figure"], change["verdict"]) == ("first_word.p50", "better")
    with tolerance():
        assert change["change"] == pytest.approx(after - before, abs=0.025)
        assert change["parts"]["program"] == pytest.approx(-0.6, abs=0.1)


def test_the_report_tells_of_a_model_that_runs_on_for_users_who_have_gone(model, tmp_path):
    for package in ("openai", "fastapi", "uvicorn", "polars"):
        need_sdk(package)
    with running("uvicorn", "fastapi_service", model, tmp_path) as service:
        service.stopwatch("/collected", "river")
        service.turns("/collected")
        with ThreadPoolExecutor(10) as users:
            list(users.map(lambda _: service.hang_up("/collected", after=0.1), range(10)))
        service.turns("/collected", 10)

    line = ["report", "traces.jsonl", "--json", "--by", "http.route"]
    report = json.loads(run([*FIRSTTOKEN, *line], tmp_path).stdout)

    assert [(each["name"], each["streams"]) for each in report["groups"]] == [("/collected", 11)]
    hang_ups = report["turns"]["total"]["hang_ups"]
    assert (hang_ups["turns"], hang_ups["mid_answer"]) == (10, 0)
    assert report["findings"][-1]["cause"] == "work_after_hang_up"
    with tolerance():
        # The model takes 0.6 s, and each user leaves after 0.1.
        assert hang_ups["seconds"] / 10 == pytest.approx(0.55, abs=0.2)
