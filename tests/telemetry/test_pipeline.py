"""Providers that are set late, and pipelines that are made while OpenTelemetry holds a lock."""

import textwrap

import pytest

from tests.support.program import run, write_program

HEAD = """
import firsttoken
from firsttoken.config import load_settings
from firsttoken.telemetry.pipeline import Pipeline
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
reader = InMemoryMetricReader()
provider = MeterProvider([reader])
def stream(**providers):
    firsttoken.start_generation(model="m", **providers).end()
def total(name="firsttoken.streams"):
    (resource,) = reader.get_metrics_data().resource_metrics
    found = [m for scope in resource.scope_metrics for m in scope.metrics if m.name == name]
    return sum(point.value for metric in found for point in metric.data.data_points)
"""


def printed(folder, source):
    done = run(write_program(folder, HEAD + textwrap.dedent(source)), folder, timeout=60)
    assert done.stderr == ""
    return done.stdout


@pytest.mark.parametrize("later", ["", "meter_provider=provider"], ids=["global", "passed"])
def test_streams_are_counted_by_a_meter_provider_that_is_set_after_the_first(tmp_path, later):
    source = f"""
    stream()
    metrics.set_meter_provider(provider)
    for _ in range(5):
        stream({later})
    print(total())
    """

    assert printed(tmp_path, source) == "6\n"


def test_a_pipeline_follows_the_global_providers_with_each_kind_of_instruments(tmp_path):
    source = """
    import os
    class Jobs:
        def __init__(self, meter):
            self.count = 0
            meter.create_observable_counter("jobs", [lambda _: [metrics.Observation(self.count)]])
        def forget_counts(self):
            self.count = 0
    early = Pipeline(load_settings({}))
    early.instruments(Jobs).count += 1
    stream(meter_provider=provider)
    metrics.set_meter_provider(provider), trace.set_tracer_provider(TracerProvider())
    late = Pipeline(load_settings({}))
    for pipeline in (early, late):
        pipeline.instruments(Jobs).count += 1
    print(total("jobs"), early.metrics() is late.metrics(), end=" ")
    print(early.tracer() is late.tracer(), flush=True)
    if os.fork() == 0:
        print(total("jobs"), total(), flush=True)
        os._exit(0)
    os.wait()
    """

    assert printed(tmp_path, source).splitlines() == ["3 True True", "0 0"]


@pytest.mark.parametrize(
    ("interrupted", "lock"),
    [
        ("tracers.get_tracer('app')", "getattr(tracers, '_tracers_lock', None)"),
        ("provider.get_meter('app')", "provider._meter_lock"),
        ("metrics.get_meter('app')", "metrics.get_meter_provider()._lock"),
    ],
    ids=["tracer", "meter", "placeholder"],
)
def test_a_first_stream_from_a_signal_handler_does_not_wait_on_its_own_thread(
    tmp_path, interrupted, lock
):
    source = f"""
    import signal, sys
    tracers = TracerProvider()
    given = dict(tracer_provider=tracers)
    if {interrupted.startswith("provider")}:
        given["meter_provider"] = provider
    lock = {lock}
    signal.signal(signal.SIGALRM, lambda *_: (stream(**given), print("handled")))
    def with_the_lock_held(frame, event, _):
        if "opentelemetry" in frame.f_code.co_filename and (lock is None or lock.locked()):
            sys.setprofile(None)
            signal.raise_signal(signal.SIGALRM)
    sys.setprofile(with_the_lock_held)
    {interrupted}
    metrics.set_meter_provider(provider)
    stream(**given)
    print(total() >= 1)
    """

    assert printed(tmp_path, source) == "handled\nTrue\n"
