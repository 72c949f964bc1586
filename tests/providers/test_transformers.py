"""The contract as it applies to a model in this process: SmolLM2-135M-Instruct on the CPU."""

import asyncio
import importlib.util
import os
import sys
import threading
import time

import pytest
from opentelemetry import trace
from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import firsttoken
from tests.support.ollama import REPOSITORY
from tests.support.program import FIRSTTOKEN, run, spans_in, write_program
from tests.support.telemetry import CHUNK, COMPLETE, FIRST_TOKEN, Telemetry, event, events, outcome

if not os.environ.get("FIRSTTOKEN_TEST_REAL_MODEL") or not importlib.util.find_spec("torch"):
    reason = "needs torch and a downloaded model: run `tox -e transformers-latest`"
    pytest.skip(reason, allow_module_level=True)

import torch
import transformers

pytestmark = pytest.mark.only_in("transformers")
torch.set_num_threads(1)


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(REPOSITORY, padding_side="left")


@pytest.fixture(scope="module")
def model():
    return transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY).float()


@pytest.fixture
def prompt(tokenizer):
    return tokenizer("One, two, three,", return_tensors="pt")


@pytest.fixture
def generate(model, prompt):
    def call(streamer, **options):
        return model.generate(**{**prompt, "max_new_tokens": 4, **options}, streamer=streamer)

    return call


@pytest.fixture(autouse=True)
def instrumentor(instrument):
    return instrument("TransformersInstrumentor")


class Recorder:
    """A streamer of the program's own. `on_put` is given the number of each put, the prompt's 0."""

    def __init__(self, on_put=lambda number: None):
        self.puts, self.times, self.ends, self.on_put = [], [], 0, on_put

    def put(self, value):
        self.times.append(time.time_ns())
        self.puts.append(value.tolist())
        self.on_put(len(self.puts) - 1)

    def end(self):
        self.ends += 1


def saying(*rows, pause=None):
    """Options that make the model say these ids, and take 0.2 s longer over step `pause`."""
    steps = iter(range(100))

    def force(_, scores):
        if (step := next(steps)) == pause:
            time.sleep(0.2)
        forced = torch.full_like(scores, -torch.inf)
        for index, row in enumerate(rows):
            forced[index, row[min(step, len(row) - 1)]] = 0
        return forced

    return {"logits_processor": transformers.LogitsProcessorList([force])}


def usage(span):
    return tuple(span.attributes.get(f"gen_ai.usage.{side}_tokens") for side in ("input", "output"))


def test_one_span_with_true_counts(generate, prompt, telemetry):
    generated = generate(Recorder(), do_sample=True, temperature=0.5, min_new_tokens=4)

    span, length = telemetry.span, prompt.input_ids.shape[1]
    assert (span.name, outcome(span)) == (f"text_completion {REPOSITORY}", "complete")
    assert usage(span) == (length, generated.shape[1] - length) == (6, 4)
    expected = {
        "gen_ai.provider.name": "huggingface",
        "gen_ai.request.max_tokens": 4,
        "gen_ai.request.temperature": 0.5,
        "gen_ai.response.finish_reasons": ("length",),
        "server.address": None,
        "firsttoken.retries": None,
    }
    assert {name: span.attributes.get(name) for name in expected} == expected
    assert dict(event(span, COMPLETE).attributes) == {
        "outcome": "complete",
        "total_chunks": 4,
        "chunks_received": 4,
        "total_tokens": 4,
    }
    assert span.attributes["firsttoken.time_per_output_token"] > 0
    assert telemetry.samples("firsttoken.time_to_first_token") == 1


def test_the_first_token_is_not_the_echoed_prompt(generate, telemetry):
    generate(streamer := Recorder(), **saying([100], pause=0))

    first = event(telemetry.span, FIRST_TOKEN)
    assert first.attributes["ttfb_ms"] >= 200
    assert streamer.times[0] < first.timestamp < streamer.times[2]


def test_the_first_token_is_not_the_first_whole_word(generate, tokenizer, telemetry):
    shown = []

    class Words(transformers.TextStreamer):
        def on_finalized_text(self, text, stream_end=False):
            shown.extend([time.time_ns()] if text else [])

    pieces = tokenizer.encode("(un") + tokenizer.encode("able")
    generate(Words(tokenizer, skip_prompt=True), **saying(pieces, pause=1))

    assert event(telemetry.span, FIRST_TOKEN).timestamp < shown[0] - 150_000_000


def test_an_end_token_is_counted_but_is_no_first_token(generate, tokenizer, telemetry):
    generate(Recorder(), **saying([tokenizer.eos_token_id]))

    assert (outcome(telemetry.span), usage(telemetry.span)) == ("complete", (6, 1))
    assert telemetry.span.attributes["gen_ai.response.finish_reasons"] == ("stop",)
    assert events(telemetry.span, FIRST_TOKEN) == []


def test_a_batchs_padding_is_not_counted(generate, tokenizer, telemetry):
    batch = tokenizer(["One", "One, two"], return_tensors="pt", padding=True)
    generate(Recorder(), **batch, **saying([100, tokenizer.eos_token_id], [100]))

    assert usage(telemetry.span) == (1 + 3, 2 + 4)
    assert telemetry.span.attributes["gen_ai.response.finish_reasons"] == ("stop", "length")
    assert "firsttoken.time_per_output_token" not in telemetry.span.attributes


def test_an_assistant_models_drafts_are_not_counted(generate, model, telemetry):
    generated = generate(streamer := Recorder(), assistant_model=model, max_new_tokens=6)

    assert usage(telemetry.span) == (6, generated.shape[1] - 6)
    assert event(telemetry.span, COMPLETE).attributes["total_chunks"] == len(streamer.puts) - 1


def test_an_encoder_decoder_model(telemetry):
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 1}
    config = transformers.T5Config(vocab_size=200, decoder_start_token_id=0, **sizes)
    transformers.T5ForConditionalGeneration(config).generate(
        torch.tensor([[5, 6, 7]]), streamer=Recorder(), max_new_tokens=2, **saying([100])
    )

    assert usage(telemetry.span) == (3, 2)


def test_a_stop_string_is_a_stop(generate, tokenizer, telemetry):
    generate(Recorder(), stop_strings="a", tokenizer=tokenizer, **saying(tokenizer.encode("b a")))

    assert telemetry.span.attributes["gen_ai.response.finish_reasons"] == ("stop",)


def test_a_pause_of_the_models_is_a_stall_and_the_streamers_is_not(generate, telemetry, instrument):
    instrument("TransformersInstrumentor", stall_seconds=0.2)
    states = []

    def dawdle(number):
        states.append(telemetry.open_streams())
        time.sleep(0.3 if number == 1 else 0)

    generate(Recorder(dawdle), **saying([100], pause=2))

    span, attributes = telemetry.span, telemetry.span.attributes
    assert attributes["firsttoken.stalls"] >= 1
    assert attributes["firsttoken.app_time"] >= 0.3
    assert attributes["firsttoken.longest_gap"] <= (span.end_time - span.start_time) / 1e9 - 0.3
    assert states == [{"paused": 1}] * 5


@pytest.mark.parametrize(
    ("error", "expected"), [(OSError(), "error"), (KeyboardInterrupt(), "cancelled")]
)
def test_an_exception_passes_through(error, expected, generate, telemetry):
    def fail(number):
        if number == 2:
            raise error

    with pytest.raises(type(error)) as raised:
        generate(streamer := Recorder(fail))

    assert raised.value is error
    assert (outcome(telemetry.span), usage(telemetry.span)) == (expected, (6, 2))
    assert "put" not in vars(streamer)


def test_a_refused_call(generate, telemetry):
    with pytest.raises(ValueError, match="beam search"):
        generate(Recorder(), num_beams=2)

    assert telemetry.span.attributes["error.type"] == "ValueError"
    assert events(telemetry.span, FIRST_TOKEN) == []


def test_the_program_sees_the_same(generate, instrumentor, telemetry):
    with_us = generate(streamer := Recorder())
    instrumentor.uninstrument()
    without_us = generate(bare := Recorder())

    assert torch.equal(with_us, without_us)
    assert (streamer.puts, streamer.ends, [*vars(streamer)]) == (bare.puts, 1, [*vars(bare)])
    assert len(telemetry.spans) == 1


def test_calls_without_a_streamer_or_suppressed_are_left_alone(generate, telemetry):
    generate(None, max_new_tokens=1)
    with suppress_instrumentation():
        generate(Recorder(), max_new_tokens=1)

    assert telemetry.spans == []


def test_a_stream_outlives_uninstrument(generate, instrumentor, telemetry):
    generate(Recorder(lambda number: number == 1 and instrumentor.uninstrument()))

    assert (outcome(telemetry.span), usage(telemetry.span)) == ("complete", (6, 4))


def test_a_new_thread_joins_the_trace_that_made_its_streamer_once(generate, tokenizer, telemetry):
    with telemetry.tracer.start_as_current_span("request") as parent:
        streamer = transformers.TextIteratorStreamer(tokenizer, skip_prompt=True, timeout=60)
    for _ in range(2):
        (thread := threading.Thread(target=generate, args=(streamer,))).start()
        assert "".join(firsttoken.observe(streamer, **telemetry.providers))
        thread.join()

    assert [span.parent for span in telemetry.streams] == [parent.get_span_context(), None]


async def test_an_async_streamer(generate, tokenizer, telemetry):
    streamer = transformers.AsyncTextIteratorStreamer(tokenizer, skip_prompt=True)
    generating = asyncio.create_task(asyncio.to_thread(generate, streamer))
    assert [text async for text in streamer]

    assert outcome(telemetry.span) == "complete"
    await generating


def test_a_pipeline_under_an_llm_span_is_adopted(model, tokenizer, telemetry):
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer)
    current, theirs = [], {"gen_ai.operation.name": "chat"}
    streamer = Recorder(lambda _: current.append(trace.get_current_span()))
    with telemetry.tracer.start_as_current_span("theirs", attributes=theirs) as owned:
        pipeline("One, two,", streamer=streamer, max_new_tokens=2, do_sample=False)

    assert [(span.name, outcome(span)) for span in telemetry.spans] == [("theirs", "complete")]
    assert current == [owned] * 3


def test_chunk_events_have_true_sizes_and_counts(generate, tokenizer, telemetry, instrument):
    instrument("TransformersInstrumentor", trace_chunks=True, sample_rate=2)
    generate(transformers.TextIteratorStreamer(tokenizer), **saying(tokenizer.encode(" four")))

    assert [dict(chunk.attributes) for chunk in events(telemetry.span, CHUNK)] == [
        {"chunk_index": index, "chunk_size": 5, "tokens": 1} for index in (2, 4)
    ]


def test_metrics_are_recorded_for_a_span_that_is_not_sampled(generate, instrument):
    telemetry = Telemetry(sampler=ALWAYS_OFF)
    instrument("TransformersInstrumentor", **telemetry.providers)
    generate(Recorder(), max_new_tokens=1)

    assert (telemetry.spans, telemetry.samples("firsttoken.time_to_first_token")) == ([], 1)


@pytest.mark.faults
def test_a_streamer_that_cannot_be_watched_still_works(generate, telemetry, warnings_logged):
    puts = []

    class Slotted:
        __slots__ = ()
        put, end = puts.append, list

    generate(Slotted(), max_new_tokens=2)

    assert (len(puts), len(warnings_logged)) == (3, 1)
    assert (outcome(telemetry.span), usage(telemetry.span)) == ("complete", (6, None))
    assert events(telemetry.span, FIRST_TOKEN) == []


def test_an_unchanged_program(tmp_path):
    program = write_program(
        tmp_path,
        f"""
        import torch, transformers
        torch.set_num_threads(1)
        pipeline = transformers.pipeline("text-generation", {REPOSITORY!r})
        streamer = transformers.TextStreamer(pipeline.tokenizer)
        pipeline("One, two,", streamer=streamer, max_new_tokens=2, do_sample=False)
        """,
    )
    done = run([*FIRSTTOKEN, "run", "--out", "t.jsonl", *program], tmp_path)

    assert done.returncode == 0, done.stderr
    (span,) = spans_in(tmp_path / "t.jsonl")
    assert span["events"][COMPLETE]["total_tokens"] == 2


def test_instrumenting_does_not_load_the_models(tmp_path):
    check = (
        "import sys, firsttoken; firsttoken.TransformersInstrumentor().instrument();"
        "import transformers; assert 'transformers.generation.utils' not in sys.modules"
    )
    done = run([sys.executable, "-c", check], tmp_path)

    assert done.returncode == 0, done.stderr
