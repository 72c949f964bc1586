"""Reasoning that a server leaves in the text, cut into chunks at every place."""

import pytest

from firsttoken.timing.output import Output
from tests.timing.played import played, spaced


def cuts(text):
    """The text whole, a character at a time, and cut in two at each place."""
    return [[text], list(text), *([text[:at], text[at:]] for at in range(1, len(text)))]


def read(chunks, **options):
    """Chunk `n` comes at second `n + 1`. Gives the result, and the words that a listener got."""
    heard = []

    def listener(_, kind, text):
        heard.append(text if kind == "text" else "")
        return True

    return played(spaced(chunks, 1, 1), parsing=0, listener=listener, **options), "".join(heard)


def second_of(chunks, offset):
    return next(n for n in range(1, len(chunks) + 1) if len("".join(chunks[:n])) > offset)


@pytest.mark.parametrize(
    "reasoning",
    [
        "<think>A long one.</think>",
        "\n<think>\nIs 1 < 2?\n</think>\n\n",
        "<think>\n\n</think>\n\n",
        "</think>\n",
        "<thinking> So. </thinking>",
        "<reasoning>So</reasoning><reasoning> then</reasoning>",
        "<thought>So</thought>",
        "<seed:think>So</seed:think>",
        "[THINK]So[/THINK]",
        "◁think▷So◁/think▷",
        "<|channel|>analysis<|message|>So<|end|><|start|>assistant<|channel|>final<|message|>",
    ],
)
@pytest.mark.parametrize("answer", ["Nile", "<b>Nile</b>"])
def test_the_answer_begins_after_the_reasoning(reasoning, answer):
    for chunks in cuts(reasoning + answer):
        result, heard = read(chunks)

        expected = second_of(chunks, len(reasoning))
        assert result.times.time_to_first_token == 1
        assert result.times.time_to_first_answer == expected, chunks
        assert result.times.time_to_first_text == expected, chunks
        assert result.first_kind == ("reasoning" if expected > 1 else "text"), chunks
        assert heard == answer


@pytest.mark.parametrize("reasoning", ["A long one.\n</think>\n\n", "If 1 < 2, so.</think>"])
def test_reasoning_that_the_prompt_opened(reasoning):
    for chunks in cuts(reasoning + "Nile"):
        result = played(spaced(chunks, 1, 1), parsing=0)

        expected = second_of(chunks, len(reasoning))
        assert result.times.time_to_first_answer == expected, chunks
        assert result.times.time_to_first_text == expected, chunks
        assert result.first_kind == ("reasoning" if expected > 1 else "text"), chunks


@pytest.mark.parametrize(
    "answer",
    [
        "<",
        "<thin",
        "<thinker>I</thinker>",
        "<html><think>no</think>\n</html>",
        "[1, 2]",
        "[THE END]",
        "Models write <think>\nso\n</think>\nfirst.",
        "It ends with `</think>`.",
        "Put </think> after it.",
        "<think> is a tag.",
    ],
)
def test_an_answer_is_never_taken_for_reasoning(answer):
    for chunks in cuts(answer):
        result, heard = read(chunks)

        times = result.times
        assert result.first_kind == "text", chunks
        assert (times.time_to_first_answer, times.time_to_first_text) == (1, 1), chunks
        assert heard == answer


def test_blank_text_is_output_but_not_the_first_text():
    result, heard = read(["\n", " ", "Nile"])

    assert (result.times.time_to_first_answer, result.times.time_to_first_text) == (1, 3)
    assert heard == "\n Nile"


def test_reasoning_that_meets_the_length_limit_has_no_answer():
    result, heard = read(["<think>", "A long"], finish="length")

    assert (result.first_kind, result.times.time_to_first_answer, heard) == ("reasoning", None, "")


def test_a_tool_call_after_the_reasoning_is_the_first_answer():
    result, _ = read(["<think>So</think>", "\n", Output("tool_call", "f")])

    assert (result.times.time_to_first_answer, result.times.time_to_first_text) == (3, None)
