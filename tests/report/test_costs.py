"""What long prompts cost, and what users who leave do."""

import pytest

from tests.report.spans import ours, turn


def words(text):
    return " ".join(text.split())


def prompted(ttft, tokens, cached=None, model="m"):
    usage = {"gen_ai.usage.input_tokens": tokens, "gen_ai.usage.cache_read.input_tokens": cached}
    return ours(ttft, model, more=usage)


def hung_up(ran_on, **options):
    told = {"firsttoken.turn.hung_up": True, "firsttoken.turn.time_after_hang_up": ran_on}
    return turn(1.0, more=told, **options)


def test_the_first_token_by_the_size_of_the_prompt(cli, store):
    made = [prompted(0.2 + n / 100, 999, 0) for n in range(11)]
    made += [prompted(1.0, 4000, 4000) for _ in range(5)] + [prompted(1.0, 6000, 0)]
    made += [prompted(1.0, 7999) for _ in range(5)]
    made += [prompted(9.0, 300_000, model="big"), prompted(5.0, None)]
    source = store(made)

    found = cli("report", source, "--json").json["prompt_sizes"]

    keys = ("name", "input_tokens_from", "input_tokens_below", "streams", "cached_share")
    assert [(*map(row.get, keys), row["ttft"]["p50"]) for row in found] == [
        ("m", 0, 1000, 11, 0, 0.25),
        ("m", 4000, 8000, 11, pytest.approx(20 / 26), 1),
        ("big", 256_000, None, 1, None, 9),
    ]
    assert (
        "model input tokens streams p50 p95 cached m under 1k 11 250 ms 295 ms* 0% "
        "m 4k to 8k 11 1.00 s 1.00 s* 76.9% big 256k or more 1 9.00 s* 9.00 s* -"
    ) in words(cli("report", source).out)


def test_sizes_that_are_equally_quick_are_shown_only_when_asked_for(cli, store):
    source = store([prompted(0.5, tokens) for tokens in (500, 5000) for _ in range(10)])

    assert "size of the prompt" not in cli("report", source).out
    assert "size of the prompt" in cli("report", source, "--all").out


def test_users_who_hang_up(cli, store):
    gone = [hung_up(2.0), hung_up(4.0), hung_up(9.0, outcome="left"), hung_up(0.01), hung_up(None)]
    unread = {"gen_ai.usage.input_tokens": None, "gen_ai.usage.output_tokens": None}
    streams = [
        ours(0.5),
        ours(0.5, more=unread),
        ours(0.5, more={"gen_ai.usage.output_tokens": None}),
    ]
    source = store([*gone, turn(1.0, outcome="left"), *(turn(1.0) for _ in range(14)), *streams])

    found = cli("report", source, "--json").json

    assert found["turns"]["total"]["hang_ups"] == {
        "turns": 5,
        "mid_answer": 4,
        "ran_on": 3,
        "untimed": 1,
        "seconds": pytest.approx(15.01),
        "longest": 9,
    }
    (finding,) = found["findings"]
    keys = ("cause", "of", "group", "seconds", "share", "affected", "examined")
    assert [*map(finding.get, keys)] == ["work_after_hang_up", "turns", "/chat", None, 0.15, 3, 20]
    assert finding["example"]["span_id"] == gone[1]["spanId"]
    assert finding["evidence"] == (
        "In 3 of 20 turns of /chat (15%), the model ran on after the user had hung up: for a "
        "median of 4.00 s, and 15.0 s in all."
    )
    total = found["total"]
    assert (total["input_tokens"], total["output_tokens"]) == (60, 51)
    assert total["streams_without"] == {"input_tokens": 1, "output_tokens": 2}
    shown = words(cli("report", source).out)
    assert "in all longest /chat 5 4 3 15.0 s 9.00 s" in shown
    assert "no output count m 60 1 51 2" in shown


@pytest.mark.parametrize(
    ("ran_on", "others", "is_found"),
    [(3.0, 19, True), (3.0, 20, False), (0.2, 19, False), (3.0, 8, False)],
)
def test_running_on_is_a_finding_from_a_twentieth_of_the_turns(report, ran_on, others, is_found):
    found = report([hung_up(ran_on), *(turn(1.0) for _ in range(others))])["findings"]

    assert [each["cause"] for each in found] == ["work_after_hang_up"] * is_found
