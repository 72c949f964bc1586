"""No JSON at all, however odd, makes a reader or the event splitter raise."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firsttoken.dialects.anthropic_messages import read_messages_event
from firsttoken.dialects.openai_chat import read_chat_chunk
from firsttoken.dialects.openai_responses import read_responses_event
from firsttoken.facts import Reply
from firsttoken.http import events
from firsttoken.timing.timeline import Timeline
from tests.safety.test_differential import damaged, wrong_values
from tests.support.script import Failure, Finish, Opening, Reasoning, Text, Tool, Usage
from tests.support.wires import ChatWire, MessagesWire, ResponsesWire

DIALECTS = {
    ChatWire: read_chat_chunk,
    ResponsesWire: read_responses_event,
    MessagesWire: read_messages_event,
}
SCRIPT = Opening(), Reasoning("hm"), Text("a"), Tool(), Finish(Usage(cached=3)), Failure()


@settings(max_examples=300)
@given(
    st.sampled_from(list(DIALECTS)),
    st.lists(
        st.tuples(st.integers(0, 99), st.integers(0, 99), wrong_values), min_size=8, max_size=30
    ),
)
def test_readers_give_only_well_typed_facts(wire, damage):
    reply, timeline = Reply(), Timeline(0, 2)
    for data in events.EventSplitter().events_in(
        b"".join(damaged(wire.response(*SCRIPT).body, damage))
    ):
        timeline.asked = 0
        timeline.arrive(0, events.read_event(data, DIALECTS[wire], reply))

    counts = [value for name, value in vars(reply).items() if name.endswith("_tokens")]
    assert all(count is None or (type(count) is int and count >= 0) for count in counts)
    assert all(name is None or type(name) is str for name in (reply.id, reply.model, reply.error))


@given(
    st.lists(st.lists(st.text("ab é:", max_size=5), min_size=1, max_size=3), max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sets(st.integers(0, 200)),
)
def test_events_are_the_same_however_the_bytes_are_split(messages, newline, cuts):
    lines = (
        line
        for data in messages
        for line in (": note", "event: e", *(f"data: {part}" for part in data), "")
    )
    body = "".join(line + newline for line in lines).encode()
    splitter, edges = events.EventSplitter(), [0, *sorted(cuts), None]

    found = [
        data
        for start, end in itertools.pairwise(edges)
        for data in splitter.events_in(body[start:end])
    ]
    assert found == ["\n".join(data).encode() for data in messages]


def test_an_event_without_end_is_refused_and_not_kept(monkeypatch):
    monkeypatch.setattr(events, "MOST_EVENT_BYTES", 100)
    splitter = events.EventSplitter()
    with pytest.raises(events.EventTooLargeError):
        for _ in range(3):
            list(splitter.events_in(b"data: " + b"x" * 40))
    assert list(splitter.events_in(b"\n\ndata: next\n\n")) == [b"next"]
