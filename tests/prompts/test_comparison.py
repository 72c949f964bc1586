"""The arithmetic of the comparison, and its bounds."""

import base64
import copy
import gc
import os
import random
import signal
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firsttoken.facts import Request
from firsttoken.prompts import comparison
from tests.prompts import habits
from tests.prompts.apis import chat_body, figures
from tests.prompts.habits import RULES


def compare(arguments, model="model"):
    request = Request("chat", "openai", model)
    request.prompt = arguments
    comparison.compare_prompt(request)
    return figures(request.parameters)


def said(*contents):
    return {"messages": [{"role": "user", "content": content} for content in contents]}


LINES = [f"{letter * 70}\n" for letter in "abcd"]
prompts_of_lines = st.lists(
    st.lists(st.sampled_from(LINES), min_size=1, max_size=4), min_size=1, max_size=3
)


@settings(max_examples=150)
@given(st.lists(prompts_of_lines, min_size=2, max_size=6))
def test_the_shares_are_those_that_the_texts_themselves_give(prompts):
    comparison.forget_prompts()
    earlier = []
    for messages in prompts:
        lines = [line for message in messages for line in (*message, "")]
        whole = len("".join(lines))
        starts = ("".join(habits.common_start(lines, other)) for other in earlier)
        seen = "".join(line for line in lines if any(line in other for other in earlier))

        found = compare(said(*map("".join, messages)))

        assert found["reusable"] == max(map(len, starts), default=0) / whole
        assert found["repeated"] == len(seen) / whole
        earlier.append(lines)


def test_a_change_in_text_with_no_spaces_is_placed_within_200_characters():
    dice = random.Random(1)
    text = "".join(chr(dice.randrange(0x4E00, 0x5A00)) for _ in range(6000))
    compare(said(f"{text[:2000]}王{text[2000:]}"))

    found = compare(said(f"{text[:2000]}欧阳修{text[2000:]}"))

    assert 1800 <= found["reusable"] * 6003 <= 2000
    assert found["repeated"] > 0.9


def test_only_prompts_to_the_same_model_count():
    compare(said(RULES), "one")

    assert compare(said(RULES), "other")["repeated"] == 0
    assert compare(said(RULES), "one")["reusable"] == 1


def test_the_same_words_from_another_role_are_not_reusable():
    compare(said(RULES))

    found = compare({"messages": [{"role": "assistant", "content": RULES}]})

    assert (found["reusable"], found["repeated"]) == (0, 1)


@pytest.mark.parametrize(("pauses", "share"), [([299], 1), ([299] * 9, 1), ([590], 1), ([600], 0)])
def test_a_prompt_is_recent_for_five_to_ten_minutes(pauses, share, monkeypatch):
    now = 0
    monkeypatch.setattr(comparison, "monotonic", lambda: now)
    compare(said(RULES))
    for pause in pauses:
        now += pause
        found = compare(said(RULES))

    assert (found["reusable"], found["repeated"]) == (share, share)


def picture(seed):
    encoded = base64.b64encode(random.Random(seed).randbytes(2_000_000)).decode()
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded}"}}


def test_an_image_is_told_from_another_and_counts_as_a_few_characters():
    one, other, rules = picture(1), picture(2), {"type": "text", "text": RULES}
    compare(said([one, rules]))

    same, changed = compare(said([one, rules])), compare(said([other, rules]))

    assert same == {"characters": len(RULES) + 19, "repeated": 1, "reusable": 1}
    assert (changed["reusable"], changed["changed_line"]) == (0, 1)


def test_a_tool_call_and_its_result_are_part_of_the_prompt():
    def asked(city):
        call = {"id": "1", "function": {"name": "look_up", "arguments": f'{{"city": "{city}"}}'}}
        result = {"role": "tool", "tool_call_id": "1", "content": RULES}
        return {"messages": [{"role": "assistant", "content": None, "tool_calls": [call]}, result]}

    compare(asked("Oslo"))

    found = compare(asked("Lima"))
    assert (found["changed_part"], found["changed_index"]) == ("message", 0)
    assert found["repeated"] > 0.99 > 0.01 > found["reusable"]


def test_what_is_not_in_memory_is_left_unread():
    for build in (lambda g: {"messages": g}, said, lambda g: {**said("Hi"), "tools": g}):
        generator = (each for each in ("one", "two"))

        assert compare(build(generator)) == {}
        assert list(generator) == ["one", "two"]


def holding_itself():
    content = []
    content.append(content)
    return content


@pytest.mark.parametrize(
    "build",
    [
        lambda: said("x" * 1_000_001),
        lambda: said("x\n" * 25_001),
        lambda: said(*(f"{number}\n" * 10_000 for number in range(3))),
        lambda: said(*map(str, range(4_001))),
        lambda: said(holding_itself()),
        lambda: {**said("Hi"), "tools": [holding_itself()]},
        lambda: {**said("Hi"), "tools": [{"name": b"bytes"}]},
        lambda: said(""),
        lambda: {"prompt": {"id": "a stored template"}, "input": "Hi"},
        lambda: {"contents": "Hi", "config": {"cached_content": "caches/1"}},
    ],
)
def test_a_prompt_that_is_too_large_or_not_whole_has_no_figures(build):
    assert compare(build()) == {}


def test_a_prompt_of_the_stated_size_has_figures():
    assert compare(said(("x" * 39 + "\n") * 25_000))["characters"] == 1_000_000


names = st.sampled_from(
    ["role", "content", "text", "parts", "type", "data", "function_declarations"]
)
values = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text(st.characters()) | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=8,
)


@given(st.fixed_dictionaries({"messages": values}, optional={"tools": values, "system": values}))
def test_any_arguments_are_left_as_they_were_and_give_no_warning(arguments):
    before = copy.deepcopy(arguments)

    found = compare(arguments)

    assert arguments == before
    assert not found or 0 <= found["reusable"] <= found["repeated"] <= 1


def bytes_kept():
    """The size of all that the memory leads to, which holds no text of a prompt."""
    seen, waiting, total = set(), [vars(comparison._memory)], 0
    while waiting:
        if id(each := waiting.pop()) not in seen and not isinstance(each, type):
            seen.add(id(each))
            total += sys.getsizeof(each)
            waiting += gc.get_referents(each)
            assert not isinstance(each, str) or each.startswith("model")
    return total


@pytest.mark.parametrize(
    ("calls", "build"),
    [
        (10, lambda n: (said("".join(f"{n} {line}\n" for line in range(24_000))), "model")),
        (120, lambda n: (said("".join(f"{n} {line}\n" for line in range(1_000))), "model")),
        (10, lambda n: (said(*(f"{n} {message}" for message in range(4_000))), "model")),
        (120, lambda n: (said(str(n), "same\n" * 20_000), "model")),
        (8_000, lambda n: (said(str(n)), f"model {n}")),
    ],
    ids=["largest", "new-lines", "new-messages", "long-and-repeated", "new-models"],
)
def test_what_is_kept_stays_under_16_mb(calls, build):
    sizes = []
    for call in range(calls):
        assert compare(*build(call))
        if call % (calls // 10) == 0:
            sizes.append(bytes_kept())

    assert 2_000_000 < max(sizes) < 16_000_000


def test_forgetting_does_not_make_a_steady_prompt_look_changed():
    for call in range(60):
        compare(said("".join(f"{call} {line}\n" for line in range(3_000))))
        found = compare(chat_body(habits.steady_tools(call)))

        assert found["repeated"] == found["reusable"]
        assert call == 0 or found["reusable"] > 0.95


def test_threads_that_send_one_new_prompt_at_once_see_all_of_it_or_none():
    found, barrier = [], threading.Barrier(4)

    def send():
        for call in range(100):
            barrier.wait(20)
            found.append(compare(said(*(f"{call} {message}" for message in range(50)))))

    threads = [threading.Thread(target=send) for _ in range(4)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)

    shares = sorted((each["repeated"], each["reusable"]) for each in found)
    assert shares == [(0, 0)] * 100 + [(1, 1)] * 300


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_during_a_comparison_starts_afresh():
    compare(said(RULES))
    holding, done = threading.Event(), threading.Event()

    def hold():
        with comparison._lock:
            holding.set()
            done.wait(20)

    threading.Thread(target=hold).start()
    holding.wait(20)
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(10)
        os._exit(0 if compare(said(RULES)).get("repeated") == 0 else 1)
    done.set()

    assert os.waitpid(child, 0)[1] == 0
