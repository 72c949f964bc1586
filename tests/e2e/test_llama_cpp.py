"""What we say of a prompt, beside what llama.cpp's server says that it cached and then gains."""

import json
import os
import statistics

import pytest

from firsttoken.distro.otlp_json import encode_line
from firsttoken.prompts.comparison import forget_prompts
from tests.support import llama_cpp
from tests.support.pauses import tolerance
from tests.support.program import FIRSTTOKEN, run
from tests.support.sdks import openai_client

pytestmark = [
    pytest.mark.only_in("prompt-cache"),
    pytest.mark.skipif(
        not os.environ.get("FIRSTTOKEN_TEST_REAL_MODEL"),
        reason="needs llama.cpp and a downloaded model: run `tox -e prompt-cache`",
    ),
]

#: The model has 30. With so few it talks nonsense, but its cache works alike and it is quick.
LAYERS = 1
ROUNDS = 11
SUBJECTS = ["an order", "a refund", "a late parcel", "a lost password", "a broken lamp", "a bill"]
RULES = [
    f"When a customer writes about {subject}, {action} before you give an answer."
    for subject in SUBJECTS
    for action in (
        "look up the account and read the latest notes",
        "ask for the number that is printed on the receipt",
        "check whether a colleague has promised anything",
        "think about what the customer needs most today",
        "make sure that the address is still the right one",
        "find out which of our shops is the nearest",
        "see whether the same thing has happened before",
        "read what the law of that country has to say",
    )
]
#: The line of the system prompt that has the clock, from 1.
CLOCK_AT = {"top": 1, "middle": len(RULES) // 2, "end": len(RULES) + 1}


def test_the_shares_agree_with_the_server_and_the_seconds_with_the_gain(
    instrument, telemetry, tmp_path
):
    forget_prompts()
    instrument("OpenAIInstrumentor")
    told = {place: [] for place in CLOCK_AT}
    with llama_cpp.serving(tmp_path, LAYERS, slots=len(CLOCK_AT)) as url:
        chat = openai_client(url).chat.completions
        # The three take turns, so that a busy machine slows them alike.
        for call in range(ROUNDS):
            for slot, (place, line) in enumerate(CLOCK_AT.items()):
                if place == "middle" and call >= 2:
                    continue  # It is there for its shares, and is not timed.
                lines = [*RULES[: line - 1], f"It is now 12:{10 + call}.", *RULES[line - 1 :]]
                messages = [
                    {"role": "system", "content": "\n".join(lines)},
                    {"role": "user", "content": f"Where is order {call}?"},
                ]
                *_, last = chat.create(
                    model=place,
                    messages=messages,
                    stream=True,
                    max_tokens=2,
                    temperature=0,
                    stream_options={"include_usage": True},
                    extra_body={"id_slot": slot, "ignore_eos": True},
                )
                told[place].append((last.timings, telemetry.spans[-1].attributes))

    for place, calls in told.items():
        for timings, ours in calls[1:]:
            cached = timings["cache_n"] / (timings["cache_n"] + timings["prompt_n"])
            assert ours["firsttoken.prompt.reusable"] == pytest.approx(cached, abs=0.03)
            assert ours["gen_ai.usage.cache_read.input_tokens"] == timings["cache_n"]
            line = None if place == "end" else CLOCK_AT[place]
            assert ours.get("firsttoken.prompt.changed_line") == line
        print(f"\n{place}: reusable {ours['firsttoken.prompt.reusable']:.3f}, cached {cached:.3f}")

    (tmp_path / "t.jsonl").write_bytes(b"".join(map(encode_line, telemetry.spans)))
    done = run([*FIRSTTOKEN, "report", "t.jsonl", "--json"], tmp_path)
    findings = json.loads(done.stdout)["findings"]
    (finding,) = (each for each in findings if each["prompt"])
    with_clock, without = (
        statistics.median(ours["firsttoken.time_to_first_token"] for _, ours in told[place][1:])
        for place in ("top", "end")
    )
    print(
        f"{finding['evidence']}\nThe first token took {with_clock:.2f} s, and then {without:.2f} s."
    )
    assert (finding["cause"], finding["group"]) == ("prompt_changes", "top")
    with tolerance():
        assert finding["seconds"] == pytest.approx(with_clock - without, rel=1 / 3)
