"""A call belongs to the question that its work is for, wherever that work and its answer go."""

import asyncio
import contextvars
import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlencode

import pytest

from firsttoken.turns import open_turns
from tests.support.pauses import tolerance
from tests.support.telemetry import until
from tests.turns.stage import REST, emptied, fill

NAMES = ("Amberly", "Birchwood", "Cedarton")
NO_FIGURE = {"http.route": "/chat", "outcome": "unseen", "unseen_reason": "ambiguous"}


def about(name):
    return f'Où est "{name}",\nand what is it known for?'


def start_worker(stage, jobs, template="{}"):
    """It is started for nobody, as the lifespan of an application does."""

    async def work():
        while True:
            name, question, out = await jobs.get()
            await fill(out, stage.words(name, template.format(question)))

    return contextvars.Context().run(asyncio.create_task, work())


def queueing(jobs, name, question):
    async def handler(user):
        jobs.put_nowait((name, question, out := asyncio.Queue()))
        await user.relay(emptied(out))

    return handler


def in_history(question):
    earlier = [{"role": "user", "content": f"Question {n}: {'more ' * 200}"} for n in range(900)]
    return {"body": json.dumps({"messages": [*earlier, {"role": "user", "content": question}]})}


def in_parts(question):
    part = f'--x\r\nContent-Disposition: form-data; name="q"\r\n\r\n{question}\r\n--x--\r\n'
    return {"body": part}


FORMS = {
    "json": lambda q: {"body": json.dumps({"q": q})},
    "json without escapes": lambda q: {"body": json.dumps({"q": q}, ensure_ascii=False)},
    "json inside json": lambda q: {"body": json.dumps({"input": json.dumps({"q": q})})},
    "a form": lambda q: {"body": urlencode({"user": "7", "q": q})},
    "a form of parts": in_parts,
    "a query": lambda q: {"query_string": f"user=7&q={quote(q)}".encode(), "method": "GET"},
    "a long history": in_history,
    "protobuf": lambda q: {"body": b"\x08\x07\x12" + bytes([len(q.encode())]) + q.encode()},
    "text": lambda q: {"body": q},
}


@pytest.mark.parametrize("template", ["{}", "Use these sources.\n\nQuestion: {}\nAnswer:"])
@pytest.mark.parametrize("form", FORMS)
async def test_a_workers_call_is_for_the_question_in_its_prompt(form, template, stage):
    worker = start_worker(stage, jobs := asyncio.Queue(), template)
    await asyncio.gather(
        *(
            stage.request("/chat", queueing(jobs, n, about(n)), name=n, **FORMS[form](about(n)))
            for n in NAMES
        )
    )
    worker.cancel()

    turns = await stage.check("/chat", *NAMES)
    assert [turn["calls"] for turn in turns.values()] == [1, 1, 1]
    assert {span.attributes["firsttoken.route"] for span in stage.telemetry.streams} == {"/chat"}
    assert not any("known for" in span.to_json() for span in stage.telemetry.spans)


async def test_a_worker_that_one_request_starts_serves_the_others_too(stage):
    jobs, workers = queue.Queue(), []
    loop = asyncio.get_running_loop()

    def work():
        for name, out in iter(jobs.get, None):
            stage.guard(about(name))
            for word in (*stage.sync_words(name, about(name)), None):
                loop.call_soon_threadsafe(out.put_nowait, word)

    def asking(name):
        async def handler(user):
            if not workers:
                workers.append(threading.Thread(target=work))
                workers[0].start()
            jobs.put((name, out := asyncio.Queue()))
            await user.relay(emptied(out))

        return stage.request("/chat", handler, json.dumps({"q": about(name)}), name)

    await asyncio.gather(*map(asking, NAMES))
    jobs.put(None)

    turns = await stage.check("/chat", *NAMES)
    assert [turn["calls"] for turn in turns.values()] == [2, 2, 2]


async def test_two_users_who_ask_a_worker_the_same_at_once_get_no_figures(stage):
    worker = start_worker(stage, jobs := asyncio.Queue())
    body = json.dumps({"q": about("it")})
    await asyncio.gather(
        *(stage.request("/chat", queueing(jobs, n, about("it")), body) for n in NAMES[:2])
    )
    worker.cancel()

    assert await stage.turns(2) == [NO_FIGURE] * 2


async def test_the_same_question_is_no_trouble_in_turn_or_with_no_worker(stage):
    worker = start_worker(stage, jobs := asyncio.Queue())
    body = json.dumps({"q": about("it")})

    def direct(name):
        return lambda user: asyncio.create_task(user.relay(stage.words(name, about("it"))))

    for name in NAMES[:2]:
        await stage.request("/chat", queueing(jobs, name, about("it")), body, name)
    await asyncio.gather(*(stage.request("/chat", direct(n), body, n) for n in ("Dun", "Elm")))
    worker.cancel()

    await stage.check("/chat", *NAMES[:2], "Dun", "Elm")


@pytest.mark.parametrize("starter", [{"method": "GET"}, {"body": '{"theme": "dark"}'}])
async def test_a_workers_call_with_no_question_in_it_is_not_its_starters(starter, stage):
    jobs, workers = asyncio.Queue(), []

    async def work():
        name, _, out = await jobs.get()
        await fill(out, stage.words(name, "A translation of the question"))

    async def start(user):
        workers.append(asyncio.create_task(work()))

    await stage.request("/start", start, **starter)
    await stage.request("/chat", queueing(jobs, "Amberly", ""), json.dumps({"q": about("it")}))
    open_turns.end_all()

    assert (len(stage.telemetry.streams), stage.ended_turns()) == (1, [])


async def test_a_call_that_cannot_be_placed_takes_the_parts_from_a_workers_turn(stage):
    async def work():
        name, question, out = await jobs.get()
        stage.guard("Sum up the earlier talk.")
        await fill(out, stage.words(name, question))

    jobs = asyncio.Queue()
    worker = asyncio.create_task(work())
    body = json.dumps({"q": about("it")})
    await stage.request("/chat", queueing(jobs, "Amberly", about("it")), body, "Amberly")
    await worker

    (turn,) = (await stage.check("/chat", "Amberly")).values()
    assert not [name for name in turn if name.startswith("wait.")]


def in_a_thread(function):
    (thread := threading.Thread(target=function)).start()
    return asyncio.to_thread(thread.join)


POOL = ThreadPoolExecutor(1)
WAYS = {
    "a thread": in_a_thread,
    "the loop's executor": lambda f: asyncio.get_running_loop().run_in_executor(None, f),
    "a pool": lambda f: asyncio.wrap_future(POOL.submit(f)),
    "a thread of a job": lambda f: asyncio.wrap_future(POOL.submit(lambda: asyncio.run(wait(f)))),
}


async def wait(function):
    await in_a_thread(function)


@pytest.mark.parametrize("way", WAYS)
async def test_a_call_in_a_thread_or_a_pool_counts_as_an_earlier_call(way, stage):
    def asking(name):
        async def handler(user):
            await WAYS[way](lambda: stage.guard("Is it safe?"))
            await user.relay(stage.words(name, "No question is in here."))

        return stage.request("/chat", handler, name=name)

    for name in NAMES[:2]:
        await asking(name)

    for turn in (await stage.check("/chat", *NAMES[:2])).values():
        assert turn["calls"] == 2
        with tolerance():
            assert turn["wait.earlier_calls"] >= 0.05


class Runs:
    """A POST starts each run as a task, and the answer leaves on another connection."""

    def __init__(self, stage):
        self.stage, self.outs, self.tasks = stage, {}, []

    def start(self, key, words):
        self.outs[key] = asyncio.Queue()

        async def handler(user):
            self.tasks.append(asyncio.create_task(fill(self.outs[key], words)))
            await user.write("started", more=False)

        return self.stage.request("/chat", handler, json.dumps({"q": about(key)}), key)

    async def by_stream(self, key):
        relay = lambda user: user.relay(emptied(self.outs[key]))  # noqa: E731
        await self.stage.request("/events", relay, method="GET")

    async def by_socket(self, key):
        await self.stage.socket("/events", lambda user: user.relay(emptied(self.outs[key])))[0]

    async def by_stream_in_gzip(self, key):
        """It begins before any turn looks for an answer, and can be read only from there."""

        async def relay(user):
            user.behind_gzip()
            await user.write("waiting for the run")
            await user.relay(emptied(self.outs[key]))

        await self.stage.request("/events", relay, method="GET")

    async def by_polls(self, key, address="/poll?sid={key}&t={number}.5", more=False):
        number = 0
        async for word in emptied(self.outs[key]):
            path, _, query = address.format(key=key, number=(number := number + 1)).partition("?")
            give = lambda user, word=word: user.write(word, more=more)  # noqa: E731
            await self.stage.request(path, give, method="GET", query_string=query.encode())

    async def by_polls_that_end_with_an_empty_write(self, key):
        await self.by_polls(key, more=True)

    async def by_polls_with_a_cursor(self, key):
        await self.by_polls(key, "/poll?sid={key}&after_id=event-{number}")


@pytest.mark.parametrize("carrier", [name for name in vars(Runs) if name.startswith("by_")])
async def test_an_answer_is_followed_to_another_connection(carrier, stage):
    runs = Runs(stage)
    await asyncio.gather(*(runs.start(name, stage.words(name, about(name))) for name in NAMES))
    await asyncio.gather(*map(getattr(runs, carrier), NAMES))

    await stage.check("/chat", *NAMES)


async def test_a_whole_copy_is_no_first_word_after_polls_that_cannot_be_joined(stage):
    async def words_and_then_all():
        async for word in stage.words("Amberly", about("Amberly")):
            yield word
        yield "Amberly" + REST

    runs = Runs(stage)
    await runs.start("Amberly", words_and_then_all())
    await runs.by_polls("Amberly", "/events/{key}/{number}")

    (turn,) = await stage.turns(1)
    assert (turn["outcome"], turn["unseen_reason"]) == ("unseen", "no_match")


async def test_a_page_that_reloads_the_chat_after_a_binary_stream_shows_no_first_word(stage):
    async def in_binary(user):
        async for word in emptied(runs.outs["Amberly"]):
            await user.write_bytes(b"\x81\x01" + bytes([0xA0 + len(word)]) + word.encode())

    runs = Runs(stage)
    await runs.start("Amberly", stage.words("Amberly", about("Amberly")))
    await stage.socket("/events", in_binary)[0]
    await stage.request("/history", lambda user: user.write("Amberly" + REST), method="GET")

    (turn,) = await stage.turns(1)
    assert (turn["outcome"], turn["unseen_reason"]) == ("unseen", "no_match")


async def test_a_turn_that_outlives_its_response_waits_for_the_call_after_a_tool(stage):
    async def agent():
        async for _ in stage.words("planner", about("Amberly")):
            pass
        await asyncio.sleep(0.5)
        async for word in stage.words("Amberly", about("Amberly")):
            yield word

    runs = Runs(stage)
    await runs.start("Amberly", agent())
    await runs.by_socket("Amberly")

    assert (await stage.check("/chat", "Amberly"))["Amberly"]["calls"] == 2
    *_, answer, turn = stage.telemetry.spans
    assert turn.end_time - answer.end_time < 0.3e9


async def test_another_users_equal_answer_is_not_taken_for_ones_own(stage):
    runs, together = Runs(stage), asyncio.Event()

    async def words(key):
        async for word in stage.words("Amberly", about(key)):
            if len(arrived) < 2:
                arrived.add(key)
                together.set() if len(arrived) == 2 else await together.wait()
            yield word

    arrived = set()
    await asyncio.gather(*(runs.start(key, words(key)) for key in "ab"))
    await runs.by_socket("a")  # The other user has closed the page.

    turns = await stage.turns(2)
    assert [(turn["outcome"], turn["unseen_reason"]) for turn in turns] == [
        ("unseen", "ambiguous")
    ] * 2


async def ask_in_two_steps(stage, name, question):
    """The first request gets the conversation back, and the second sends it to be answered."""
    chat = [{"role": "user", "content": question}]

    def accept(user):
        return user.write("accepted", more=False)

    await stage.request("/add", accept, json.dumps({"data": [question, []]}), name)
    await stage.request("/answer", accept, json.dumps({"data": [chat]}))


async def answer_elsewhere(stage, name, question):
    worker = start_worker(stage, jobs := asyncio.Queue())
    jobs.put_nowait((name, question, out := asyncio.Queue()))
    await stage.request("/events", lambda user: user.relay(emptied(out)), method="GET")
    worker.cancel()


@pytest.mark.parametrize("question", [about("it"), "Hi"])
async def test_a_question_that_is_asked_in_two_requests_waits_from_the_first(question, stage):
    for name in NAMES[:2]:
        await ask_in_two_steps(stage, name, question)
        await answer_elsewhere(stage, name, question)
        await stage.turns(NAMES.index(name) + 1)

    await stage.check("/add", *NAMES[:2])


async def test_two_users_who_ask_the_same_in_two_requests_get_no_figures(stage):
    for name in NAMES[:2]:
        await ask_in_two_steps(stage, name, about("it"))
    for name in NAMES[:2]:
        await answer_elsewhere(stage, name, about("it"))

    assert [turn | {"http.route": "/chat"} for turn in await stage.turns(2)] == [NO_FIGURE] * 2


async def test_an_answer_that_is_fetched_a_while_after_its_work_is_done(stage):
    runs = Runs(stage)
    await runs.start("Amberly", stage.words("Amberly", about("Amberly")))
    await asyncio.gather(*runs.tasks)
    await asyncio.sleep(0.6)
    await stage.request("/result", lambda user: user.write("Amberly" + REST), method="GET")

    await stage.check("/chat", "Amberly")


async def test_an_answer_that_nobody_fetches_is_unseen(stage):
    await Runs(stage).start("Amberly", stage.words("Amberly", about("Amberly")))

    (turn,) = await stage.turns(1)
    assert (turn["outcome"], turn["unseen_reason"]) == ("unseen", "no_match")


async def test_a_request_that_streams_to_a_socket_before_it_responds(stage):
    runs = Runs(stage)
    runs.outs["Amberly"] = out = asyncio.Queue()
    listening = asyncio.create_task(runs.by_socket("Amberly"))

    async def handler(user):
        await fill(out, stage.words("Amberly", about("it")))
        await listening

    await stage.request("/chat", handler, name="Amberly")

    await stage.check("/chat", "Amberly")


def spawning(stage, prompt, may_go_on, read_in_a_task):
    async def handler(user):
        async def answer():
            await may_go_on.wait()
            await user.relay(stage.words("Amberly", prompt))

        while message := await (
            asyncio.create_task(user.read()) if read_in_a_task else user.read()
        ):
            if "ask" in str(message):
                tasks.append(asyncio.create_task(answer()))

    tasks = []
    return handler


ASK, ACK = json.dumps({"ask": about("it")}), '42["ack",{"next":7}]'
TYPED, ENTER = json.dumps({"value": about("it")}), '{"ask": "Enter"}'


async def converse(stage, handler, messages, may_go_on):
    served, inbox = stage.socket("/chat", handler)
    for number, message in enumerate(messages):
        name = "Amberly" if "ask" in str(message) else number
        inbox.put_nowait((name, message))
        await until(lambda name=name: name in stage.asked)
    may_go_on.set()
    turns = await stage.turns(1)
    inbox.put_nowait(None)
    await served
    return turns


@pytest.mark.parametrize("read_in_a_task", [False, True])
@pytest.mark.parametrize("messages", [[ACK, ASK, ACK, bytes(range(9))], [TYPED, ENTER, ACK]])
async def test_on_a_socket_the_wait_runs_from_the_message_that_started_the_work(
    messages, read_in_a_task, stage
):
    go = asyncio.Event()
    await converse(stage, spawning(stage, about("it"), go, read_in_a_task), messages, go)

    await stage.check("/chat", "Amberly")


def with_a_worker(stage, prompt, may_go_on):
    async def handler(user):
        async def work():
            await may_go_on.wait()
            await user.relay(stage.words("Amberly", prompt))

        worker = asyncio.create_task(work())
        while await user.read():
            pass
        await worker

    return handler


@pytest.mark.parametrize(
    ("messages", "prompt"), [([ACK, ASK, ACK], about("it")), ([b"\x01ask aloud"], "As heard")]
)
async def test_a_sockets_own_worker_serves_the_message_that_asked(messages, prompt, stage):
    go = asyncio.Event()
    await converse(stage, with_a_worker(stage, prompt, go), messages, go)

    await stage.check("/chat", "Amberly")


async def test_among_frames_of_audio_none_is_taken_for_the_question(stage):
    go, frames = asyncio.Event(), [bytes([1, n]) for n in range(5)]

    assert await converse(stage, with_a_worker(stage, "As heard", go), frames, go) == [NO_FIGURE]
