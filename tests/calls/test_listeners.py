"""A call tells the listener of the context in which it started."""

import contextlib

import pytest
from opentelemetry.trace import INVALID_SPAN

import firsttoken
from firsttoken.calls.listeners import current_listener
from firsttoken.calls.phases import SUPERSEDED
from firsttoken.turns.asking.askers import Asker
from tests.support.script import answer
from tests.support.server import refusal
from tests.support.telemetry import outcome


class Notes(Asker):
    def __init__(self, enough=None):
        self.heard, self.enough = [], enough

    def call_started(self, call):
        self.heard.append("start")
        return self

    def parent_span(self):
        return INVALID_SPAN

    def output_arrived(self, now, kind, text):
        self.heard.append((kind, text))
        return text != self.enough

    def call_ended(self, result, last_phase):
        self.heard.append(None if last_phase is SUPERSEDED else result.outcome)


@contextlib.contextmanager
def listening(listener):
    token = current_listener.set(listener)
    try:
        yield listener.heard
    finally:
        current_listener.reset(token)


@pytest.mark.usefixtures("instrumented")
@pytest.mark.drivers("text")
async def test_it_hears_the_start_the_output_and_the_end(driver, server):
    with listening(Notes()) as heard:
        reader = await driver.open(server, *answer())
        await reader.read()
    await reader.read_all()

    start, *outputs, end = heard
    assert (start, end) == ("start", "complete")
    assert {kind for kind, _ in outputs} == {"text"}
    assert "".join(text for _, text in outputs) == "w0 w1 w2 "


@pytest.mark.usefixtures("instrumented")
@pytest.mark.drivers(only=lambda driver: driver.name == "openai-chat")
async def test_it_can_have_heard_enough_and_hears_of_a_refusal(driver, server):
    with listening(Notes(enough="w1 ")) as heard:
        await driver.run(server, *answer(5))
        server.queue(refusal(400))
        with pytest.raises(Exception, match="refused"):
            await driver.run(server)

    assert heard == ["start", ("text", "w0 "), ("text", "w1 "), "complete", "start", "error"]


def test_a_call_that_another_takes_over_has_no_result(telemetry):
    with listening(Notes()) as heard, firsttoken.start_as_current_generation(**telemetry.providers):
        list(firsttoken.observe(["a"], **telemetry.providers))

    assert heard == ["start", "start", ("text", "a"), "complete", None]


@pytest.mark.faults
@pytest.mark.parametrize("method", ["call_started", "output_arrived", "call_ended"])
def test_its_fault_is_one_warning_and_the_stream_is_still_told(method, telemetry, warnings_logged):
    listener = Notes()
    setattr(listener, method, lambda *_: 1 / 0)
    with listening(listener):
        assert list(firsttoken.observe(["a", "b"], **telemetry.providers)) == ["a", "b"]

    assert outcome(telemetry.span) == "complete"
    assert "firsttoken.longest_gap" in telemetry.span.attributes
    assert ["ZeroDivisionError" in warning for warning in warnings_logged] == [True]
