"""Plays every scene with some tools switched on, and writes down all that could be seen.

    python -m tests.peers.program SETUP FOLDER peer peer,ours

Each list of tools gets a process of its own, and a file in the folder, since other tools use the
global providers and do not all clean up. They are forked once the SDKs are imported, which is slow.
"""

import asyncio
import atexit
import collections
import contextlib
import gc
import importlib
import json
import logging
import os
import sys
import time
from pathlib import Path

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import Histogram, MeterProvider
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import firsttoken
from tests.peers.scenes import DRIVERS, ENDINGS, complete, scenes_of
from tests.peers.setups import SETUPS
from tests.support.server import ScriptedServer
from tests.support.telemetry import collect_garbage, until

OURS = [
    firsttoken.OpenAIInstrumentor(),
    firsttoken.AnthropicInstrumentor(),
    firsttoken.LiteLLMInstrumentor(),
]


class Recorder(logging.Handler):
    def __init__(self, with_logfire):
        super().__init__(logging.WARNING)
        self.scenes, self.envelopes, self.logged = {}, [], []
        self.exporter = InMemorySpanExporter()
        self.reader = InMemoryMetricReader({Histogram: AggregationTemporality.DELTA})
        self.root_sampler = sampling.StaticSampler(sampling.Decision.RECORD_AND_SAMPLE)
        sampler = sampling.ParentBased(self.root_sampler)
        processor = SimpleSpanProcessor(self.exporter)
        if with_logfire:
            import logfire

            logfire.configure(
                send_to_logfire=False,
                console=False,
                additional_span_processors=[processor],
                sampling=logfire.SamplingOptions(head=sampler),
                metrics=logfire.MetricsOptions(additional_readers=[self.reader]),
            )
        else:
            provider = TracerProvider(sampler, shutdown_on_exit=False)
            provider.add_span_processor(processor)
            trace.set_tracer_provider(provider)
            metrics.set_meter_provider(MeterProvider([self.reader], shutdown_on_exit=False))
        logging.getLogger().addHandler(self)

    def emit(self, record):
        self.logged.append([record.name, record.getMessage().partition("\n")[0][:50]])

    def sample(self, on):
        decisions = sampling.Decision
        self.root_sampler._decision = decisions.RECORD_AND_SAMPLE if on else decisions.DROP

    def new_samples(self):
        """For each histogram, how many samples each scope has added since the last call."""
        counts = collections.defaultdict(collections.Counter)
        data = self.reader.get_metrics_data()
        for scope in data.resource_metrics[0].scope_metrics if data else ():
            for metric in scope.metrics:
                for point in metric.data.data_points:
                    if getattr(point, "count", 0):
                        counts[metric.name][scope.scope.name] += point.count
        return counts

    def new_envelopes(self):
        """The operation, status and fields of each span that Sentry has sent."""
        items = [item.payload.json or {} for envelope in self.envelopes for item in envelope.items]
        self.envelopes.clear()
        return [
            [span.get("name") or span["op"], span.get("status"), sorted(span.get("attributes", ()))]
            for item in items
            for span in (*item.get("spans", ()), *item.get("items", ()))
        ]

    def write(self, path):
        spans = self.exporter.get_finished_spans()
        scopes = {span.context.span_id: span.instrumentation_scope.name for span in spans}
        for scene in self.scenes.values():
            # By time, since a tool may put its span in a trace of its own.
            own = [span for span in spans if scene["began"] <= span.start_time < scene["ended"]]
            scene["spans"] = [_described(span, scopes) for span in own]
        Path(path).write_text(json.dumps(self.scenes, default=repr))


def _described(span, scopes):
    return {
        "scope": span.instrumentation_scope.name,
        "name": span.name,
        "parent": span.parent and scopes.get(span.parent.span_id, "never ended"),
        "status": span.status.status_code.name,
        "start": span.start_time,
        "end": span.end_time,
        "attributes": dict(span.attributes),
        "events": [[event.name, event.timestamp, dict(event.attributes)] for event in span.events],
    }


def _sentry_trace():
    if sentry := sys.modules.get("sentry_sdk"):
        return sentry.traces.start_span(name="scene")
    return contextlib.nullcontext()


async def play(name, recorder, server):
    began = time.time_ns()
    way, _, ending = name.rpartition("/")
    driver, seen = DRIVERS[way], {"error": None, "chunks": []}

    async def begin(*steps, response=None):
        server.queue(response or driver.wire.response(*steps))
        reader = await driver.open(server)
        seen["type"], reader.chunks = type(reader.stream).__name__, seen["chunks"]
        seen["current"] = [trace.get_current_span() is root]
        return reader

    with trace.get_tracer("application").start_as_current_span("scene") as root, _sentry_trace():
        try:
            await ENDINGS.get(ending, complete)(begin)
        except (Exception, asyncio.CancelledError) as error:
            seen["error"] = type(error).__name__
        seen.setdefault("current", []).append(trace.get_current_span() is root)
        seen["chunks"] = [type(chunk).__name__ for chunk in seen["chunks"]]
        if driver.sdk == "litellm":
            await _let_litellm_log()  # Until then, its threads hold a stream that was dropped.
        await collect_garbage()
        if driver.sdk == "litellm":
            await _let_litellm_log()
    if sentry := sys.modules.get("sentry_sdk"):
        sentry.flush()
    seen["requests"] = [request.body.decode() for request in server.requests]
    recorder.scenes[name] = {
        "began": began,
        "ended": time.time_ns(),
        "program": seen,
        "samples": recorder.new_samples(),
        "sentry": recorder.new_envelopes(),
        "logged": recorder.logged[:],
    }
    recorder.logged.clear()
    server.requests.clear()
    while server.gates:
        server.gates.pop().open()


async def _let_litellm_log():
    """LiteLLM runs its callbacks in the background, in a task or a thread."""
    from litellm.constants import LOGGING_EXECUTOR_MAX_PENDING_TASKS
    from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER
    from litellm.litellm_core_utils.thread_pool_executor import executor

    await GLOBAL_LOGGING_WORKER.flush()
    slots = executor._pending_slots
    await until(lambda: slots._value == LOGGING_EXECUTOR_MAX_PENDING_TASKS)


async def play_all(setup, tools, recorder):
    switch_off = {tool: SWITCHES[tool](setup, recorder) for tool in tools}
    previous = None
    with ScriptedServer() as server:
        for name in scenes_of(setup):
            change = name.rpartition("/")[2]
            if change != previous:
                _make_change(change, setup, recorder, switch_off)
            previous = change
            gc.freeze()  # Or each collection would walk the SDKs, and all earlier scenes.
            # In a task of its own, so that a context that a tool leaves behind ends with it.
            await asyncio.create_task(play(name, recorder, server))


def _make_change(change, setup, recorder, switch_off):
    recorder.sample(change != "unsampled")
    if change == "without_us" and "ours" in switch_off:
        switch_off["ours"]()
    if change == "without_peer":
        if "ours" in switch_off:
            _switch_on_ours(setup, recorder)
        if "peer" in switch_off:
            switch_off["peer"]()


def _switch_on_ours(*_):
    for instrumentor in OURS:
        instrumentor.instrument()
    return lambda: [instrumentor.uninstrument() for instrumentor in OURS]


SWITCHES = {"ours": _switch_on_ours, "peer": lambda setup, recorder: setup.switch_on(recorder)}


def main(name, folder, *lists_of_tools):
    for sdk in {DRIVERS[f"{api}/sync"].sdk for api in SETUPS[name].apis}:
        importlib.import_module(sdk)
    gc.freeze()
    for tools in lists_of_tools:
        if (child := os.fork()) == 0:
            return record(name, tools, Path(folder, f"{tools}.json"))
        if os.waitpid(child, 0)[1]:
            sys.exit(f"the scenes failed with {tools}")
    return None


def record(name, tools, output):
    recorder = Recorder(with_logfire=name.startswith("logfire"))
    # Exit handlers run last to first, so this sees the spans that firsttoken makes at exit.
    atexit.register(recorder.write, output)
    asyncio.run(play_all(SETUPS[name], tools.split(","), recorder))


if __name__ == "__main__":
    main(*sys.argv[1:])
