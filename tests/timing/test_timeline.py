"""The arithmetic, on made-up clock readings."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsttoken.timing.measure import measure
from firsttoken.timing.output import Output, estimate_tokens, merge_outputs
from firsttoken.timing.samples import ChunkSamples
from firsttoken.timing.timeline import Timeline

THOUGHT = Output("reasoning", "hm")


def play(*steps):
    """Each step: the program holds the stream, waits for the provider, and gets an output."""
    line, now = Timeline(100, stall_seconds=5), 100
    line.stop_waiting(now)
    for held, waited, output in steps:
        line.asked = now + held
        now += held + waited
        line.arrive(now, output)
    return line, now


def test_every_figure_of_one_stream():
    line, now = play(
        (1, 2, None), (3, 4, THOUGHT), (0, 1, "a"), (7, 6, "b"), (0, 2, "c"), (0, 3, None)
    )
    found = measure(line, now + 1, waits_known=True)

    assert dataclasses.asdict(found) == {
        "time_to_headers": None,
        "time_per_output_token": None,
        "duration": 30,
        "time_to_first_token": 10,
        "time_to_first_answer": 11,
        "time_to_first_text": 11,
        "time_per_chunk": 3,
        "longest_gap": 6,
        "stalls": 1,
        "loop_blocked": None,
        "loop_blocked_by": None,
        "buffered": None,
        "app_time": 12,
        "app_time_before_first_token": 4,
        "wait": (4, 6),
    }


def test_empty_chunks_do_not_hide_a_stall():
    line, now = play((0, 1, "a"), (0, 1, "b"), (0, 3, None), (0, 3, None), (0, 1, "c"))
    found = measure(line, now, waits_known=True)

    assert (found.longest_gap, found.stalls) == (7, 1)


def test_a_wait_that_was_cut_short_is_a_gap():
    line, now = play((0, 1, "a"))
    line.asked = now + 2

    assert [line.state(now + later) for later in (6, 7)] == ["flowing", "stalled"]
    assert measure(line, now + 11, waits_known=True).longest_gap == 9


@given(
    st.lists(
        st.tuples(st.integers(0, 9), st.integers(0, 9), st.sampled_from([None, "a", "é", THOUGHT]))
    )
)
def test_the_running_totals_agree_with_a_recount(steps):
    line, now = play(*steps)
    found = measure(line, now, waits_known=True)

    gaps = [0]
    for _, waited, output in steps:
        gaps[-1] += waited
        if output:
            gaps.append(0)
    assert found.app_time == sum(held for held, _, _ in steps)
    assert found.longest_gap == max(gaps[1:], default=None)
    assert (found.stalls or 0) == sum(gap >= 5 for gap in gaps[1:])
    assert line.size == sum({None: 0, "a": 1}.get(output, 2) for _, _, output in steps)


@given(st.integers(0, 3000), st.integers(1, 12), st.integers(1, 130), st.integers(0, 130))
def test_samples_are_even_and_reach_the_end(chunks, rate, capacity, room):
    samples = ChunkSamples(rate, capacity)
    while samples.next_number <= chunks:
        samples.add((samples.next_number, 0, 1, None))
    numbers = [number for number, *_ in samples.thinned(room)]

    assert min(room, capacity, chunks // rate) // 2 <= len(numbers) <= min(room, capacity)
    if numbers:
        assert numbers[0] % rate == 0
        assert numbers == list(range(numbers[0], chunks + 1, numbers[0]))


@pytest.mark.parametrize(
    ("chunks", "size", "tools", "tokens"),
    [(0, 0, 0, 0), (10, 45, 0, 10), (2, 70, 0, 20), (3, 12, 1, 11)],
)
def test_estimates(chunks, size, tools, tokens):
    assert estimate_tokens(chunks, size, tools) == tokens


@pytest.mark.parametrize(
    ("output", "is_text"),
    [
        ("a", True),
        (" \n", False),
        (Output("refusal", "No."), True),
        (Output("audio"), True),
        (Output("text", tokens=3), True),
        (Output("text", "A summary", answer=""), False),
        (Output("tool_call", "f{}"), False),
        (Output("image"), False),
        (merge_outputs([THOUGHT, "\n"]), False),
        (merge_outputs([Output("tool_call", "f"), "a"]), True),
    ],
)
def test_the_first_text_is_what_a_person_would_read(output, is_text):
    line, _ = play((0, 1, THOUGHT), (0, 1, output), (0, 1, "b"))

    assert line.first_text == (102 if is_text else 103)


def test_a_listener_gets_only_the_words_of_the_answer():
    line, heard = Timeline(0, stall_seconds=5), []
    line.on_output = lambda _, kind, text: heard.append((kind, text)) or True
    for output in (merge_outputs([THOUGHT, "a"]), Output("text", "Summary", answer=""), "b"):
        line.asked = 0
        line.arrive(0, output)

    assert heard == [("text", "a"), ("text", "b")]
