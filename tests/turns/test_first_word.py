"""Which write is the first word, and the arithmetic of a turn, under a clock that the test moves.

Each step of a scene takes one second. A WSGI application plays it, with calls marked by hand.
"""

import base64
import gc
import gzip
import html
import json
import zlib
from dataclasses import dataclass

import pytest

import firsttoken
from firsttoken.timing import clock
from firsttoken.turns.search.answers import Answer, Beginning

TURN = "firsttoken.turn."
EVENTS = "text/event-stream"
WORDS = ["The", " capital", " of", " France", " is", " Paris", ", which", " lies on the Seine."]
ANSWER = "".join(WORDS)


@dataclass
class Says:
    text: str
    model: str = "answerer"
    kind: str = "text"


@dataclass
class Ends:
    model: str = "answerer"
    error: Exception | None = None


@dataclass
class First:
    """The write that holds the first word."""

    write: bytes | str


class HangsUp:
    pass


def event(name=None, **data):
    return (f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n"


def relayed(frame, words=WORDS, model="answerer", first=First):
    steps = []
    for number, word in enumerate(words):
        steps += [Says(word, model), frame(word) if number else first(frame(word))]
    return [*steps, Ends(model)]


def said(words=WORDS, model="answerer"):
    return [*(Says(word, model) for word in words), Ends(model)]


def written(frame, words=WORDS):
    return [First(frame(words[0])), *map(frame, words[1:])]


def growing(words=WORDS):
    return ["".join(words[: count + 1]) for count in range(len(words))]


def plain(text):
    return f"data: {text}\n\n"


def delta(text):
    return event(delta=text)


@pytest.fixture
def play(telemetry, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(clock, "now", lambda: now[0])

    def run(steps, content_type=EVENTS, status="200 OK", **headers):
        calls, expected = {}, []

        def application(environ, start_response):
            start_response(status, [("Content-Type", content_type), *headers.items()])
            for step in steps:
                now[0] += 1
                if isinstance(step, Says):
                    if step.model not in calls:
                        calls[step.model] = firsttoken.start_generation(
                            model=step.model, **telemetry.providers
                        )
                    calls[step.model].record_chunk(step.text, kind=step.kind)
                elif isinstance(step, Ends):
                    if step.error:
                        calls[step.model].record_exception(step.error)
                    calls.pop(step.model).end()
                elif callable(step):
                    step()
                elif isinstance(step, HangsUp):
                    yield b""
                else:
                    if isinstance(step, First):
                        expected.append(now[0])
                        step = step.write
                    yield step.encode() if isinstance(step, str) else step

        start = now[0]
        body = firsttoken.WSGITurnMiddleware(application, **telemetry.providers)(
            {}, lambda *_: None
        )
        for _ in body:
            if isinstance(steps[-1], HangsUp) and now[0] - start == len(steps):
                break
        body.close()
        (span,) = [span for span in telemetry.spans if span.name == "turn"]
        found = {name.removeprefix(TURN): value for name, value in span.attributes.items()}
        return found, expected[0] - start if expected else None

    return run


JAPANESE = ["東京", "は", "日本の", "首都", "です。"]
MARKDOWN = ["1.", " **Par", "is**", " is the", " capital &", " largest city", " of France."]
STRUCTURED = [
    '{"',
    "reasoning",
    '":"',
    "Let me see. " * 40,
    '","',
    'answer":',
    ' "Th',
    "e caf\\u00",
]
STRUCTURED += ["e9 is", ' closed"', ', "sure": true}']
QUESTION = "What is the capital of France, and where does it lie?"
REWRITTEN = ["The", " capital of", " France"]
ONE_LETTER_FIRST = ["A", " river", " runs through", " Paris,", " and it is called", " the Seine."]
LONG_THOUGHT = "Let me think about it. " * 1_000
AS_JSON, AS_PROTOBUF = "application/json", "application/grpc-web+proto"
TAGGED = [*WORDS[:5], "[sighs]", *WORDS[5:]]
THINKING = [{"is_thinking": True}, {"phase": "thinking"}, {"content_type": "reasoning_step"}]
THINKING.append({"metadata": {"isReasoning": True}})


def message(*strings):
    """A number, and a nested message with each string."""
    inner = b"".join(b"\x12" + bytes([len(data)]) + data for data in map(str.encode, strings))
    return b"\x08\x96\x01\x2a" + bytes([len(inner)]) + inner


def framed(text):
    return b"\0" + len(message(text)).to_bytes(4, "big") + message(text)


def in_base64(word):
    return plain(base64.b64encode(message("chat", word)).decode())


def in_a_tree(text):
    component = {"text": text}
    for _ in range(8):
        component = {"attributes": {"children": [component]}}
    return event(new=component)


def created_then_updated(words=WORDS):
    first, *later = growing(words)
    return [First(event(created={"text": first})), *(event(updated=text) for text in later)]


def after_a_long_chat(count, size):
    earlier = [{"role": "assistant", "text": "Rome & Milan. " * (size // 14)}] * count
    first = First(event(chat=[*earlier, {"role": "assistant", "text": WORDS[0]}]))
    return in_step(WORDS, [first, *(event(append=word) for word in WORDS[1:])])


def in_step(words, writes):
    return [step for pair in zip(map(Says, words), writes, strict=True) for step in pair]


def filtered(words, first=First):
    steps = relayed(delta, words, first=first)
    return [step for step in steps if not (isinstance(step, str) and '"[' in step)]


ANSWERED = {
    "json events": [event(status="Searching"), *relayed(delta)],
    "plain events": [plain("Searching"), ": ping\n\n", *relayed(plain)],
    "raw text": (relayed(str), "text/plain"),
    "raw text under the type of events": relayed(str),
    "lines of json": (relayed(lambda w: json.dumps({"t": w}) + "\n"), "application/x-ndjson"),
    "vercel's older protocol": (relayed(lambda w: f"0:{json.dumps(w)}\n"), "text/plain"),
    **{
        f"socket.io's packets that begin with {code}": (
            relayed(lambda word, code=code: code + json.dumps(["token", {"t": word}])),
            "text/plain",
        )
        for code in ("42", "421234", "42/search,", "42/_event,7")
    },
    "a short key beside a counter": relayed(lambda word: event(t=word, i=0)),
    "langchain's events": relayed(
        lambda word: event(event="on_chat_model_stream", data={"chunk": {"content": word}})
    ),
    "gemini's own chunks": relayed(
        lambda word: event(
            author="search_agent", content={"role": "model", "parts": [{"text": word}]}
        )
    ),
    "a2a's status updates, and then its artifact": [
        *relayed(
            lambda word: event(
                kind="status-update",
                status={"message": {"role": "agent", "parts": [{"text": word}]}},
            )
        ),
        event(kind="artifact-update", artifact={"parts": [{"text": ANSWER}]}),
    ],
    "a hidden call in a status of the assistant's": [
        *relayed(lambda w: event(role="assistant", type="status", text=w), JAPANESE, "r", str),
        *relayed(delta),
    ],
    "json inside json": relayed(lambda w: event(payload=json.dumps({"content": w}))),
    "collected": ([*said(), First(json.dumps({"reply": ANSWER}))], AS_JSON),
    "collected after long sources": (
        [*said(), First(json.dumps({"docs": ["x" * 900] * 30, "reply": ANSWER, "z": "y" * 10**6}))],
        AS_JSON,
    ),
    "collected, with a footer": ([*said(), First(ANSWER + " Sources: 1, 2")], "text/plain"),
    "collected, one word": ([*said(["4"]), First('{"reply": "4"}')], AS_JSON),
    "collected, then a hidden title": [
        *(*said(), First(event(reply=ANSWER))),
        *(*said(["Paris", " facts"], "titler"), event(title="Paris facts")),
    ],
    "an event cut in two": [Says("The"), 'data: {"delta": "Th', First('e"}\n\n'), Ends()],
    "japanese in escapes": relayed(delta, JAPANESE),
    "an emoji first": relayed(delta, ["👋", " Hello", " there, how are you?"]),
    "markdown first": relayed(delta, MARKDOWN),
    "markdown rendered": (
        [
            *said(MARKDOWN),
            First("<ol><li><b>Paris</b> is the capital &amp; largest city of France.</li></ol>"),
        ],
        "text/html",
    ),
    "all so far, in html": [
        step
        for number, (word, text) in enumerate(zip(WORDS, growing(), strict=True))
        for step in (Says(word), (str if number else First)(plain(f"<p><i>Bot</i>{text}▌</p>")))
    ],
    "all so far, typed out later": [*said(), *written(lambda t: event(v=t), growing())],
    "a message that is created, and then updated": in_step(WORDS, created_then_updated()),
    "that, typed out later": [*said(), *created_then_updated()],
    "that, from one letter": in_step(ONE_LETTER_FIRST, created_then_updated(ONE_LETTER_FIRST)),
    "that, with only one update": [
        *(Says("The"), First(event(created={"text": "The"}))),
        *(*said(WORDS[1:]), event(updated=ANSWER)),
    ],
    "an avatar that is the first letter, and the answer in one write": [
        *(Says("A"), event(avatar="A"), *said(ONE_LETTER_FIRST[1:])),
        First(event(reply="".join(ONE_LETTER_FIRST))),
    ],
    "a note that begins the answer, and all so far in another place": [
        *(*said(), event(note="The capital")),
        *written(lambda text: event(v=text), growing()),
    ],
    "another answer that begins alike, and then all so far": [
        *(*said(), event(v="The"), event(v="The end.")),
        *written(lambda text: event(v=text), growing()[1:]),
    ],
    "a cursor, a counter, and a second token with no letter": [
        *(Says("Sure"), First(event(v="Sure▌")), event(v="1 token"), *said(["!", *WORDS])),
        *(event(v=f"Sure{text}▌") for text in growing(["!", *WORDS])),
    ],
    "a speaker's label before all so far": [
        *in_step(WORDS, written(lambda text: event(v=f"**Bot:** {text}▌"), growing())),
        event(reply=ANSWER),
    ],
    "a speaker's label before the first piece": [
        *(Says("The"), event(v="One moment"), First(event(v="Assistant: The"))),
        *relayed(lambda word: event(v=word), WORDS[1:], first=str),
    ],
    "the same text as thinking, and then as the answer in one write": [
        *relayed(lambda word: event("thinking", token=word), first=str),
        First(event(reply=ANSWER)),
    ],
    "all so far, after long reasoning in tags": [
        *map(Says, ["<think>", LONG_THOUGHT, "</think>"]),
        *in_step(WORDS, written(lambda t: event(v=f"<think>{LONG_THOUGHT}</think>{t}"), growing())),
    ],
    "a plan under a label": [
        *relayed(lambda word: event(v=f"Thinking: {word}"), REWRITTEN, "planner", first=str),
        *relayed(lambda word: event(v=word)),
    ],
    "statuses with the answer's words, and the answer in one write": [
        *said(),
        *map(plain, ["Checking The facts", "Looking up France", "Found Paris", "Almost there"]),
        First(plain(ANSWER)),
    ],
    "a tree of components, and then patches": in_step(
        WORDS, [First(in_a_tree(WORDS[0])), *(event(patch=word) for word in WORDS[1:])]
    ),
    "after a chat of many messages": after_a_long_chat(600, 30),
    "after a chat of long messages": after_a_long_chat(100, 3_000),
    "many pieces in one write": [
        *said(list(ANSWER * 3)),
        First(event(batch=[{"delta": letter} for letter in ANSWER * 3])),
    ],
    "markup that is escaped": relayed(lambda word: event(html=f"&lt;p&gt;{word}&lt;/p&gt;\n")),
    "an escaped tag in the answer": relayed(
        lambda word: event(html=html.escape(word)), ["<b></b>", " makes", " a text", " bold."]
    ),
    "each piece, and all so far": [
        step
        for number, (word, text) in enumerate(zip(WORDS, growing(), strict=True))
        for step in (Says(word), (str if number else First)(delta(word)), event(text=text))
    ],
    "one field of structured output": [
        *map(Says, STRUCTURED[:7]),
        *(First(delta("Th")), Says(STRUCTURED[7]), delta("e caf"), Says(STRUCTURED[8])),
        *(delta("é is"), *said(STRUCTURED[9:]), delta(" closed")),
    ],
    "one field, collected": ([*said(STRUCTURED), First('"The café is closed"')], AS_JSON),
    "a labelled status like the answer": [
        *(Says("The"), event(status="The"), *said(WORDS[1:])),
        *written(delta),
    ],
    "a status that the answer begins": [
        *(Says("The"), plain("The search goes on"), *said(WORDS[1:])),
        *written(plain),
    ],
    "a status that begins the answer": [*said(), plain("The capital"), *written(plain)],
    "that, and the answer in one write": [*said(), plain("The capital"), First(plain(ANSWER))],
    "that, and the answer in sentences": [
        *(*said([ANSWER, " It is large."]), plain("The capital")),
        *written(plain, [ANSWER, " It is large."]),
    ],
    "an echoed question that the answer repeats": [
        *(*said([QUESTION, *WORDS]), plain(QUESTION)),
        *written(plain, ["What", QUESTION[4:20], QUESTION[20:], *WORDS]),
    ],
    "an echoed question in html": [
        *(Says("The capital"), plain('<div class="user-message"><p>The capital</p></div>')),
        *(*said(WORDS[2:]), First(plain(f'<div class="bot"><p>{ANSWER}</p></div>'))),
    ],
    "labelled reasoning, sent late": [
        *(Says(ANSWER, kind="reasoning"), *said()),
        *(event(type="reasoning-delta", delta=word) for word in WORDS),
        *written(lambda word: event(type="text-delta", delta=word)),
    ],
    "unlabelled reasoning, sent late": [
        *(Says("".join(WORDS[:7]) + " I recall.", kind="reasoning"), *said()),
        *map(plain, [*WORDS[:7], " I recall."]),
        *written(plain),
    ],
    "reasoning that only a closing tag ends, held back": [
        *map(Says, ["Let me think about it. " * 20, "</think>"]),
        *relayed(delta),
    ],
    "a rewritten question in a status": [
        *(*said(REWRITTEN, "rewriter"), event("search", text="".join(REWRITTEN))),
        *relayed(delta),
    ],
    "a rewritten question with no label": [
        *(*said(["capital of", " France"], "rewriter"), plain("capital of France")),
        *relayed(plain),
    ],
    "a guard that begins like the answer": [
        *(Says("The", "guard"), *said(), Says(" text is safe", "guard"), Ends("guard")),
        *written(delta),
    ],
    "protobuf": (relayed(lambda word: message("chat", word)), "application/x-protobuf"),
    "protobuf in base64": relayed(in_base64),
    "protobuf in frames, in japanese": (relayed(framed, JAPANESE), AS_PROTOBUF),
    "a tag that a filter takes out, and a whole copy": [
        *filtered(TAGGED),
        event(answer="".join(TAGGED)),
    ],
    **{
        f"a plan that is marked with {mark}": [
            *relayed(lambda w, m=mark: event(text=w, **m), JAPANESE, "planner", first=str),
            *relayed(lambda word: event(text=word, is_thinking=False, model="k2-thinking")),
        ]
        for mark in THINKING
    },
    "after an agent's snapshots": [
        *(
            step
            for number in range(8)
            for step in (
                *said([f"Step {number} is done"], f"step-{number}"),
                event(state=[{"page": f"Some text {n}. " * 60} for n in range(50)]),
            )
        ),
        *relayed(delta),
    ],
    "the user leaves after one word": [Says("The"), First(delta("The")), Says(" cap"), HangsUp()],
}


@pytest.mark.parametrize("name", ANSWERED)
def test_the_first_word_is_found(name, play):
    scene = ANSWERED[name]
    found, expected = play(*scene) if isinstance(scene, tuple) else play(scene)

    assert (found["outcome"], found.get("time_to_first_word")) == ("answered", expected)
    assert found["model"] == "answerer"
    assert sum(value for name, value in found.items() if name.startswith("wait.")) == expected


@pytest.mark.parametrize("first", ["The", "I"])
@pytest.mark.parametrize("lag", [0, 2])
@pytest.mark.parametrize("key_of_the_first", ["body", "created"])
@pytest.mark.parametrize("counted_after", [[0], [2], range(8)])
def test_a_counter_between_the_updates_of_an_answer(
    first, lag, key_of_the_first, counted_after, play
):
    """The counter has the same form as the updates, and the model is `lag` words ahead of them."""
    words = [first, *WORDS[1:]]
    scene = [*map(Says, words[:lag])]
    for number, text in enumerate(growing(words)):
        scene += map(Says, words[number + lag :][:1])
        scene.append(event(body=text) if number else First(event(**{key_of_the_first: text})))
        scene += [event(body=f"{number} tokens")] * (number in counted_after)

    found, expected = play([*scene, Ends()])

    assert (found["outcome"], found.get("time_to_first_word")) == ("answered", expected)


def scrambled(word):
    return event(v=word.encode().hex())


UNANSWERED = {
    "an unknown form": (relayed(scrambled), "unseen"),
    "an unknown form, and a hang-up": ([*relayed(scrambled)[:-1], HangsUp()], "unseen"),
    "pieces in an unknown wrapping, and a whole copy": (
        [*relayed(lambda word: plain({"delta": word})), event(reply=ANSWER)],
        "unseen",
    ),
    "pieces that are named as progress, and a whole copy": (
        [*relayed(lambda word: event("progress", token=word)), event("done", reply=ANSWER)],
        "unseen",
    ),
    "all so far after other text, and a whole copy": (
        [*in_step(WORDS, [event(v=f"I found 3 pages. {t}") for t in growing()]), event(v=ANSWER)],
        "unseen",
    ),
    "only a hidden call's text under a label": (
        [*said(REWRITTEN, "r"), plain("Topic: " + "".join(REWRITTEN))],
        "unseen",
    ),
    "only a status like the answer": ([*said(), plain("The capital"), plain("Blocked")], "unseen"),
    "only a hidden call's text": (
        [*said(REWRITTEN, "r"), event(query="".join(REWRITTEN))],
        "unseen",
    ),
    "two calls, each quoted once": (
        [*said(REWRITTEN, "r"), delta("".join(REWRITTEN)), *said(["Paris."]), delta("Paris.")],
        "unseen",
    ),
    "one call quoted as text, and one streamed with no label": (
        [*said(["France's capital"], "r"), event(text="France's capital"), *relayed(plain)],
        "unseen",
    ),
    "a hidden call quoted, and a hang-up before the answer": (
        [*said(REWRITTEN, "r"), plain("".join(REWRITTEN)), Says(None), HangsUp()],
        "left",
    ),
    "a word before the model said it": ([plain(ANSWER), *said()], "unseen"),
    "reasoning that only a closing tag ends, passed on": (
        [*relayed(delta, [*WORDS, "</think>"])[:-1], Says("Paris."), Ends()],
        "unseen",
    ),
    "reasoning alone": ([Says("The", kind="reasoning"), plain("The"), Ends()], "no_text"),
    "a hang-up while the text is held": ([*said(), event(status="checking"), HangsUp()], "left"),
    "a failure told in the stream": (
        [Says("hm", kind="reasoning"), Ends(error=OSError()), event(error="sorry")],
        "error",
    ),
}


@pytest.mark.parametrize("name", UNANSWERED)
def test_there_is_no_false_first_word(name, play):
    steps, outcome = UNANSWERED[name]
    found, _ = play(steps)

    assert found["outcome"] == outcome
    assert not {"time_to_first_word", "wait.delivery", "longest_gap"} & found.keys()


GERMAN = "Die Hauptstadt von Frankreich heißt Paris, Tochter des Flusses Seine, mit Charme. " * 2
REASONS = {
    "audio": (([*said(), *[ANSWER.encode()] * 3], "audio/mpeg"), "not_text"),
    "bytes that are no text": (
        ([*said(), bytes(range(256))], "application/octet-stream"),
        "not_text",
    ),
    "a translation, letter by letter": (
        ([*said(["Tasse Tee im Haus"]), *GERMAN], "text/plain"),
        "no_match",
    ),
    "a tag first, and a whole copy": (
        ([*filtered(["[warmly]", *WORDS], first=str), event(answer="[warmly]" + ANSWER)],),
        "ambiguous",
    ),
    "an export": (([*said(), *["1,a,b\n" * 9_000] * 9, ANSWER], "text/csv"), "too_much"),
}


@pytest.mark.parametrize("name", REASONS)
def test_an_unseen_turn_says_why(name, play):
    scene, reason = REASONS[name]
    found, _ = play(*scene)

    assert (found["outcome"], found["unseen_reason"]) == ("unseen", reason)


def test_an_encoding_that_cannot_be_undone_is_the_reason(play):
    found, _ = play([*said(), b"\x0b\x02\x80The"], **{"Content-Encoding": "br"})

    assert found["unseen_reason"] == "encoding"


def test_each_piece_may_be_a_gzip_member_of_its_own(play):
    steps = [gzip.compress(b": hello\n\n"), *said()]
    steps += written(lambda word: gzip.compress(delta(word).encode()))
    found, expected = play(steps, **{"Content-Encoding": "gzip"})

    assert found["time_to_first_word"] == expected


def test_an_error_response_that_quotes_the_answer_is_an_error(play):
    found, _ = play([*said(), json.dumps({"detail": ANSWER})], AS_JSON, "502 Bad Gateway")

    assert (found["outcome"], found["error.type"]) == ("error", "502")


def test_every_figure_of_a_turn(play, telemetry):
    steps = [
        event(status="started"),  # 1
        Says("a", "first"),  # 2
        Says("b", "second"),  # 3
        Ends("first"),  # 4
        Ends("second"),  # 5
        ": ping\n\n",  # 6
        Says(None),  # 7: the answering call starts
        Says(None),
        Says("hm", kind="reasoning"),  # 9
        *(Says(" "), Says(None), Says("Paris")),  # 12
        *(Says(" is"), Says(" the"), Says(" capital")),
        First(delta("Paris is")),  # 16
        *(Says("x", "later"), ": ping\n\n", event(type="ping"), Ends("later")),
        delta(" the"),  # 21
        delta(" capital"),
        Ends(),
    ]
    found, _ = play(steps)

    assert found == {
        "outcome": "answered",
        "model": "answerer",
        "calls": 3,
        "longest_gap": 5,
        "time_to_first_byte": 1,
        "time_to_first_text": 12,
        "time_to_first_word": 16,
        "wait.earlier_calls": 3,
        "wait.program": 4,
        "wait.first_token": 2,
        "wait.reasoning": 3,
        "wait.delivery": 4,
    }
    (turn,) = [span for span in telemetry.spans if span.name == "turn"]
    assert [
        (each.name, (each.timestamp - turn.start_time) / 1e9, each.attributes.get("duration"))
        for each in turn.events
    ] == [
        ("firsttoken.first_word", 16, None),
        *(("firsttoken.turn.call", at, took) for at, took in ((2, 2), (3, 2), (7, 16), (17, 3))),
    ]
    assert [span.parent for span in telemetry.streams] == [turn.context] * 4
    assert [(p.count, p.sum) for p in telemetry.points(f"{TURN}time_to_first_word")] == [(1, 16)]
    assert [(p.value, dict(p.attributes)) for p in telemetry.points("firsttoken.turns")] == [
        (1, {"outcome": "answered"})
    ]
    parts = {
        point.attributes["part"]: point.value for point in telemetry.points(f"{TURN}wait.time")
    }
    assert parts == {name[5:]: value for name, value in found.items() if name.startswith("wait.")}


@pytest.mark.parametrize(
    ("later", "longest"),
    [
        ([0.1, "a", 0.05, "b", 0.3, "c", 0.02, "d"], 0.3),
        ([0.1, "a", 0.05, ": ping\n\n", 0.2, "b"], 0.25),
        ([0.1, "a", 0.2, ": ping\n\n", *[0.05, ": ping\n\n"] * 4, 0.05, "b"], 0.45),
    ],
)
def test_a_keep_alive_hides_no_gap_among_quick_writes(later, longest, telemetry, monkeypatch):
    def application(environ, start_response):
        start_response("200 OK", [("Content-Type", EVENTS)])
        for step in (*firsttoken.observe(WORDS, **telemetry.providers), *later):
            if isinstance(step, float):
                now[0] += step
            else:
                yield (step if step.startswith(":") else delta(step)).encode()

    now = [1.0]
    monkeypatch.setattr(clock, "now", lambda: now[0])
    list(firsttoken.WSGITurnMiddleware(application, **telemetry.providers)({}, lambda *_: None))

    assert telemetry.spans[-1].attributes[f"{TURN}longest_gap"] == pytest.approx(longest)


def test_an_unseen_turn_has_four_parts(play):
    found, _ = play([plain("wait"), Says(None), Says("hm", kind="reasoning"), *said()])

    assert found["time_to_first_text"] == 4
    assert {name[5:]: value for name, value in found.items() if name.startswith("wait.")} == {
        "earlier_calls": 0,
        "program": 2,
        "first_token": 1,
        "reasoning": 1,
    }


def test_a_first_word_that_is_recorded_wins_over_the_one_that_is_seen(play):
    found, _ = play([*relayed(delta), firsttoken.record_first_word, firsttoken.record_first_word])

    assert found["time_to_first_word"] == len(relayed(delta)) + 1


def test_a_compressed_body_is_read_from_its_start(play):
    packer = zlib.compressobj(wbits=31)

    def packed(text):
        return packer.compress(text.encode()) + packer.flush(zlib.Z_SYNC_FLUSH)

    steps = [
        packed(event(status="The")),
        Says("The"),
        Says(" capital"),
        First(packed(delta("The"))),
    ]
    steps += [packed(delta(" capital")), Ends()]
    found, expected = play(steps, **{"Content-Encoding": "gzip"})

    assert found["time_to_first_word"] == expected


def test_a_body_that_expands_without_end_is_not_unpacked(play):
    bomb = gzip.compress(b" " * 50_000_000 + ANSWER.encode())
    found, _ = play([*said(), bomb], **{"Content-Encoding": "gzip"})

    assert found["outcome"] == "unseen"


@pytest.mark.parametrize("words", [["word " * 500] * 9, ['{"a": ["', *['word word ", "' * 9] * 50]])
def test_at_most_256_characters_of_an_answer_are_held(words):
    answer = Answer()
    answer.add_reasoning("hm " * 500)
    for word in words:
        answer.add_text(word, 0)

    held = [each for each in (*answer.beginnings, answer._reasoning) if type(each) is Beginning]
    assert 150 < sum(len(each.text) for each in held) <= 256


def test_the_text_is_let_go_once_the_first_word_is_certain_and_is_never_recorded(play, telemetry):
    def answers_held():
        counts.append(sum(type(each) is Beginning for each in gc.get_objects()))

    counts, steps = [], relayed(delta, [*WORDS, " And", " more."])
    gc.collect()
    play([answers_held, *steps[:2], answers_held, *steps[2:-3], answers_held, *steps[-3:]])

    assert counts[0] == counts[2] < counts[1]
    assert "capital" not in "".join(span.to_json() for span in telemetry.spans)
