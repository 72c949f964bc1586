"""What a fleet has to carry: OTLP bytes for each span, and Prometheus series for each model.

Run it with `python -m tests.benchmarks.footprint`. It needs the `openai` extra.
"""

import contextlib
import gzip
import random

from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from firsttoken import OpenAIInstrumentor
from tests.support.script import RESPONSE_ID, Finish, Opening, Usage, words
from tests.support.sdks import openai_client
from tests.support.server import Pause, ScriptedServer, refusal
from tests.support.telemetry import Telemetry
from tests.support.wires import ChatWire

BATCH = 50
WORDS = 300
SETTINGS = {
    "default": {},
    "chunk events, every 10th": {"trace_chunks": True},
    "chunk events, every one": {"trace_chunks": True, "sample_rate": 1},
}
# With the chunks that hold no word, thinning leaves as many events as a span has room for.
FULLEST = {"length": 250, "trace_chunks": True, "sample_rate": 1}


def _reply(seeded, length):
    usage = Usage(seeded.randrange(100, 5000), length)
    response = ChatWire.response(Opening(), *words(length), Finish(usage))
    unique = f"chatcmpl-{seeded.getrandbits(116):029x}".encode()
    response.body = [piece.replace(RESPONSE_ID.encode(), unique) for piece in response.body]
    return response


@contextlib.contextmanager
def _calling(**settings):
    """Gives the telemetry, and a function that opens one stream with the given response."""
    telemetry, instrumentor = Telemetry(), OpenAIInstrumentor()
    instrumentor.instrument(**telemetry.providers, **settings)
    try:
        with ScriptedServer() as server, openai_client(server.url) as client:

            def call(response):
                server.queue(response)
                return client.chat.completions.create(
                    model="gpt-4o-mini", messages=[], temperature=0.7, max_tokens=1024, stream=True
                )

            yield telemetry, call
    finally:
        instrumentor.uninstrument()


def bytes_per_span(length=WORDS, batch=BATCH, **settings):
    """As protobuf, and after gzip, in a batch of spans."""
    seeded = random.Random(0)
    with _calling(**settings) as (telemetry, call):
        for _ in range(batch):
            list(call(_reply(seeded, length)))
    body = encode_spans(telemetry.spans).SerializeToString()
    return round(len(body) / batch), round(len(gzip.compress(body)) / batch)


def _metrics(failing, **settings):
    with _calling(**settings) as (telemetry, call):
        steps = (
            Opening(),
            *words(1),
            Pause(1),
            *words(1),
            Pause(0.5),
            *words(1),
            Finish(Usage(output=3)),
        )
        stream = call(ChatWire.response(*steps))
        telemetry.open_streams()  # A model has these series once it has been seen open.
        list(stream)
        if failing:
            with contextlib.suppress(Exception):
                call(refusal(500))
        return telemetry.reader.get_metrics_data()


def series_per_model(failing=False, **settings):
    """By metric. In Prometheus a histogram is its buckets, a sum and a count."""
    (resource,) = _metrics(failing, **settings).resource_metrics
    return {
        metric.name: sum(
            len(point.bucket_counts) + 2 if hasattr(point, "bucket_counts") else 1
            for point in metric.data.data_points
        )
        for scope in resource.scope_metrics
        for metric in scope.metrics
    }


def bytes_per_metric_export():
    return encode_metrics(_metrics(failing=False)).ByteSize()


def main():
    for name, settings in SETTINGS.items():
        print("{}: {} bytes a span, {} with gzip".format(name, *bytes_per_span(**settings)))
    print("with all 128 events: {} bytes, {} with gzip".format(*bytes_per_span(**FULLEST)))
    series = series_per_model()
    for name, count in series.items():
        print(f"{name}: {count} series")
    total = sum(series.values())
    print(f"one model: {total} series, {bytes_per_metric_export()} bytes an OTLP export")
    print(f"a failure with no first token: {sum(series_per_model(True).values()) - total} more")
    print(f"one model, lean: {sum(series_per_model(metrics='lean').values())} series")


if __name__ == "__main__":
    main()
