from firsttoken.calls.attempts import Attempt
from firsttoken.config import load_settings
from firsttoken.facts import Request
from firsttoken.providers.session import Session
from firsttoken.timing import clock
from firsttoken.timing.measure import CONNECT, PROVIDER
from tests.support.telemetry import wait_parts


def test_an_attempt_after_the_output_has_begun_counts_and_moves_no_time(telemetry, monkeypatch):
    def at(seconds):
        monkeypatch.setattr(clock, "now", lambda: seconds)

    at(0)
    session = Session("", load_settings({}), telemetry.providers)
    call = session.start_call(Request("chat"), lambda chunk, _: chunk)
    with Attempt(call) as first:
        at(1)
        first.answered()
    for seconds, step in enumerate((call.hand_over, call.ask, lambda: call.arrive("a"), call.ask)):
        at(seconds + 2)
        step()
    with Attempt(call) as second:
        second.enter_pool()
        at(6)
        second.answered()
    at(7)
    call.arrive("b")
    call.end("complete")

    names = "retries", "time_to_headers", "time_to_first_token", "longest_gap"
    assert [telemetry.span.attributes[f"firsttoken.{name}"] for name in names] == [1, 1, 4, 2]
    assert wait_parts(telemetry.span) == {"sdk": 0, "retries": 0, "provider": 3, "program": 1}


def test_each_instant_of_the_wait_is_in_one_part(telemetry, monkeypatch):
    now = [0]
    monkeypatch.setattr(clock, "now", lambda: now[0])

    def after(seconds, step, *arguments):
        now[0] += seconds
        return step(*arguments)

    session = Session("", load_settings({}), telemetry.providers)
    call = session.start_call(Request("chat"), lambda chunk, _: chunk)
    with after(1, Attempt, call) as first:  # sdk
        after(2, first.enter_pool)  # sdk
        after(4, first.step, CONNECT)  # retries
        after(8, first.leave_pool, OSError())  # retries
    with after(16, Attempt, call) as second:  # retries
        after(32, second.enter_pool)  # retries
        after(64, second.step, CONNECT)  # pool
        after(128, second.step, PROVIDER)  # connect
        after(256, second.answered)  # provider
    call.hand_over()
    after(512, call.ask)  # program
    after(1024, call.arrive, "a")  # provider
    after(2048, call.end, "complete")

    assert wait_parts(telemetry.span) == {
        "sdk": 3,
        "retries": 60,
        "pool": 64,
        "connect": 128,
        "provider": 1280,
        "program": 512,
    }
    assert telemetry.span.attributes["firsttoken.retry_reasons"] == ("OSError",)
