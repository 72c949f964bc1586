"""Time per token is true or absent, however the tokens reach the program."""

import pytest

from firsttoken.timing.output import PROGRESS, TOOL_RUNNING, Output
from firsttoken.timing.timeline import Timeline
from tests.timing.played import played, spaced, words

THOUGHT = Output("reasoning", "hmm ")
SEARCH = Output("tool_call", runs_tool=True)
SUMMARY_THEN_WORDS = [(0.1, THOUGHT), *words(11, 3)]


def flushed(every):
    """50 tokens, made 40 ms apart, which a proxy sends on in groups."""
    return [(0.04 * (number // every + 1) * every, "word ") for number in range(50)]


@pytest.mark.parametrize(
    ("arrivals", "options"),
    [
        (words(50), {"output_tokens": 50}),
        (words(2), {"output_tokens": 2}),
        (words(50), {"output_tokens": 50, "work": 0.003}),
        (words(50, start=2), {"output_tokens": 50, "late": 1}),
        (flushed(10), {"output_tokens": 50}),
        ([(max(at, 1.5), word) for at, word in words(50)], {"output_tokens": 50}),
        (spaced(["word " * 20] * 3, 1, 0.8), {"output_tokens": 60}),
        ([(1, "word " * 40), (1.4, "word " * 10)], {"output_tokens": 50}),
        ([(1, Output("text", "a", 30)), (1.4, Output("text", "b", 10))], {"output_tokens": 40}),
        (words(11), {"output_tokens": 1011, "reasoning_tokens": 1000}),
        (words(11), {"output_tokens": 111, "discarded_tokens": 100}),
        (SUMMARY_THEN_WORDS, {"output_tokens": 1011, "reasoning_tokens": 1000}),
        (
            [*spaced([THOUGHT] * 10, 0.3, 0.04), *words(10, 0.7)],
            {"output_tokens": 20, "reasoning_tokens": 10},
        ),
        ([(0.1, PROGRESS), *words(11)], {"output_tokens": 11}),
    ],
)
def test_the_pace_of_tokens_that_were_made_40_ms_apart(arrivals, options):
    times = played(arrivals, **options).times

    assert times.time_per_output_token == pytest.approx(0.04, rel=0.01)
    assert times.buffered is None


def test_a_model_in_this_process_has_no_bursts():
    times = played(words(20, gap=0.0002), output_tokens=20, parse_seconds=0.0).times

    assert times.time_per_output_token == pytest.approx(0.0002)


def test_a_fast_provider_keeps_its_pace():
    times = played(words(300, gap=0.001), output_tokens=300).times

    assert times.time_per_output_token == pytest.approx(0.001)
    assert times.buffered is None


@pytest.mark.parametrize(
    ("arrivals", "options"),
    [
        (words(50), {"output_tokens": 50, "late": 1.2}),
        (words(50), {"output_tokens": 50, "late": 2.6}),
        (words(50), {"output_tokens": 50, "work": 0.1}),
        (words(3, gap=0), {"output_tokens": 3}),
        (words(11), {"output_tokens": 1011}),
        (words(11), {"output_tokens": 14, "reasoning_withheld": True}),
        (SUMMARY_THEN_WORDS, {"output_tokens": 30, "reasoning_summarised": True}),
        (
            [*words(5), (2, THOUGHT), *words(5, 3)],
            {"output_tokens": 510, "reasoning_tokens": 500},
        ),
        ([(0.1, SEARCH), (2.9, PROGRESS), *words(11, 3)], {"output_tokens": 12}),
        ([*words(5), (1, Output("image"))], {"output_tokens": 1295}),
    ],
)
def test_no_pace_where_the_tokens_were_not_seen_to_be_made(arrivals, options):
    times = played(arrivals, **options).times

    assert (times.time_per_output_token, times.buffered) == (None, None)


@pytest.mark.parametrize(
    ("arrivals", "options"),
    [
        (words(50, 1, 0), {}),
        (words(50, 1, 0), {"parsing": 0.002}),
        (words(50, 0, 0), {}),
        (flushed(25), {}),
        ([(0.3, "word "), *words(49, 2, 0)], {}),
        ([(2, "word " * 50)], {}),
    ],
)
@pytest.mark.parametrize("tokens", [50, None])
def test_output_that_came_in_a_burst_is_buffered(arrivals, options, tokens):
    times = played(arrivals, output_tokens=tokens, **options).times

    assert (times.time_per_output_token, times.buffered) == (None, True)


@pytest.mark.parametrize(
    ("between", "stalls", "longest"),
    [
        ([(1, SEARCH), (8.5, PROGRESS)], 0, 1),
        ([(1, TOOL_RUNNING), (4, None), (8.5, PROGRESS)], 0, 1),
        (spaced([PROGRESS] * 8, 1, 1), 0, 1),
        (spaced([None] * 8, 1, 1), 1, 9),
        ([(1, SEARCH), (2, PROGRESS), (5, None)], 1, 7),
        ([(5, TOOL_RUNNING), (8.5, PROGRESS)], 1, 5),
    ],
)
def test_work_is_no_stall_but_a_hang_around_it_is(between, stalls, longest):
    times = played([(0, "a"), *between, (9, "b")]).times

    assert (times.stalls, times.longest_gap) == (stalls, pytest.approx(longest))
    assert times.app_time == pytest.approx(0, abs=1e-9)


def test_a_tool_that_never_comes_back_shows_as_stalled_in_the_end():
    line = Timeline(0, stall_seconds=5)
    line.arrive(1, SEARCH)
    line.asked = 1

    assert [line.state(now) for now in (60, 66)] == ["flowing", "stalled"]
