import itertools

from firsttoken.calls.attempts import Attempt
from firsttoken.config import load_settings
from firsttoken.facts import Request
from firsttoken.providers.session import Session
from firsttoken.timing import clock


def test_an_attempt_after_the_output_has_begun_counts_and_moves_no_time(telemetry, monkeypatch):
    seconds = itertools.count()
    monkeypatch.setattr(clock, "now", lambda: float(next(seconds)))
    session = Session("", load_settings({}), telemetry.providers)
    call = session.start_call(Request("chat"), lambda chunk, _: chunk)  # 0
    with Attempt(call) as first:
        first.answered()  # 1
    call.hand_over()  # 2
    call.ask()  # 3
    call.arrive("a")  # 4
    call.ask()  # 5
    with Attempt(call) as second:
        second.answered()  # 6
    call.arrive("b")  # 7
    call.end("complete")

    names = "retries", "time_to_headers", "time_to_first_token", "longest_gap"
    assert [telemetry.span.attributes[f"firsttoken.{name}"] for name in names] == [1, 1, 4, 2]
