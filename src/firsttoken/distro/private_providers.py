"""The providers of `firsttoken run`: they feed the trace file, and the program cannot see them.

A provider of the program's is never changed. It gets a span of its own for each of ours, and
decides by its own sampler whether to keep it.
"""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, cast

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult
from opentelemetry.util.types import Attributes

from firsttoken import __version__, semconv
from firsttoken.distro import export_addresses, outline
from firsttoken.distro.trace_file import TraceFile
from firsttoken.distro.twins import TwinMeter, TwinSpan
from firsttoken.guard import guarded
from firsttoken.patching import patches
from firsttoken.telemetry.pipeline import meter_provider_now


class PrivateProviders:
    def __init__(
        self,
        file: TraceFile,
        tracer_provider: sdk.TracerProvider,
        meter_provider: metrics.MeterProvider | None,
    ) -> None:
        self._sampler = tracer_provider.sampler
        tracer_provider.sampler = _RecordingAll(self._sampler)
        tracer_provider.add_span_processor(file)
        self.tracer_provider: trace.TracerProvider = tracer_provider
        self.meter_provider = meter_provider
        self.tracer: Any = tracer_provider.get_tracer(semconv.SCOPE, __version__)
        self._file = file
        self._span_destinations = export_addresses.of_spans(self.tracer)
        self._metric_destinations = export_addresses.of_metrics(meter_provider)
        self._last_meter_provider: tuple[object, bool] = None, True
        self._last_resource: tuple[object, object, Resource] | None = None
        self._unhook = patches.wrap(sdk.Span, "end", self._on_end)

    def close(self) -> None:
        self._unhook()
        for provider in filter(None, (self.tracer_provider, self.meter_provider)):
            cast(Any, provider).shutdown()

    def tracer_beside(self, programs: trace.Tracer) -> trace.Tracer:
        return _TwinTracer(programs, self)

    def meter_beside(self, programs: metrics.Meter) -> metrics.Meter:
        if self.meter_provider is None:
            return programs
        private = self.meter_provider.get_meter(semconv.SCOPE, __version__)
        return cast(metrics.Meter, TwinMeter(programs, private, self._sends_metrics))

    def tracer_for_twin_of(self, programs: trace.Span) -> trace.Tracer:
        tracer = copy.copy(self.tracer)
        tracer.id_generator = _SameIds(programs.get_span_context())
        tracer.resource = self._resource_for(programs)
        if not self._sends(programs):
            tracer.sampler = _RecordingAll(None)
        return cast(trace.Tracer, tracer)

    def _sends(self, programs: Any) -> bool:
        """Whether our exporters are to send what the program's provider has a span of."""
        if not self._span_destinations or not programs.get_span_context().trace_flags.sampled:
            return False
        return not self._span_destinations <= export_addresses.of_spans(programs)

    def _sends_metrics(self) -> bool:
        provider = meter_provider_now(None)
        if provider is not self._last_meter_provider[0]:
            theirs = export_addresses.of_metrics(provider)
            is_sent_by_them = bool(theirs) and self._metric_destinations <= theirs
            self._last_meter_provider = provider, not is_sent_by_them
        return self._last_meter_provider[1]

    def _resource_for(self, programs: object) -> Resource:
        ours: Resource = self.tracer.resource
        if not isinstance(theirs := getattr(programs, "resource", None), Resource):
            return ours
        last = self._last_resource
        if last is None or last[0] is not theirs or last[1] is not ours:
            last = self._last_resource = theirs, ours, outline.with_service_of(theirs, ours)
        return last[2]

    def _on_end(self, wrapped: Any, span: sdk.Span, args: Any, kwargs: Any) -> Any:
        """A span processor would see this too, but some providers drop theirs when one is added."""
        was_open = span.end_time is None
        try:
            return wrapped(*args, **kwargs)
        finally:
            if was_open and span.end_time is not None:
                self._keep_outline(span)

    @guarded("writing the trace file")
    def _keep_outline(self, span: sdk.Span) -> None:
        if getattr(span.instrumentation_scope, "name", None) == semconv.SCOPE:
            return
        is_sent = outline.has_our_figures(span) and self._sends(span) and self._samples(span)
        kept = outline.outline_of(span, self._resource_for(span), is_sampled=is_sent)
        (self.tracer.span_processor if is_sent else self._file).on_end(kept)

    def _samples(self, span: sdk.Span) -> bool:
        parent = trace.NonRecordingSpan(span.parent) if span.parent else trace.INVALID_SPAN
        within = trace.set_span_in_context(parent)
        result = self._sampler.should_sample(within, span.context.trace_id, span.name)
        return bool(result.decision.is_sampled())  # type: ignore[no-untyped-call]


class _TwinTracer(trace.Tracer):
    def __init__(self, programs: trace.Tracer, private: PrivateProviders) -> None:
        self._programs, self._private = programs, private

    def start_span(self, name: str, context: Any = None, *args: Any, **kwargs: Any) -> trace.Span:
        programs = self._programs.start_span(name, context, *args, **kwargs)
        ids = programs.get_span_context()
        if not ids.is_valid or ids == trace.get_current_span(context).get_span_context():
            # The program's provider is switched off, and has made no span.
            return cast(trace.Span, self._private.tracer.start_span(name, context, *args, **kwargs))
        tracer = self._private.tracer_for_twin_of(programs)
        return TwinSpan(programs, tracer.start_span(name, context, *args, **kwargs))

    @contextlib.contextmanager
    def start_as_current_span(self, *args: Any, **kwargs: Any) -> Iterator[trace.Span]:  # type: ignore[override]
        with trace.use_span(self.start_span(*args, **kwargs), end_on_exit=True) as span:
            yield span


class _SameIds(IdGenerator):
    def __init__(self, ids: trace.SpanContext) -> None:
        self._ids = ids

    def generate_span_id(self) -> int:
        return self._ids.span_id

    def generate_trace_id(self) -> int:
        return self._ids.trace_id


class _RecordingAll(Sampler):
    """Records for the file what a sampler drops, or all if there is none. Exporters skip those."""

    def __init__(self, sampler: Sampler | None) -> None:
        self._sampler = sampler

    def should_sample(
        self,
        parent_context: Context | None,
        trace_id: int,
        name: str,
        kind: trace.SpanKind | None = None,
        attributes: Attributes = None,
        *args: Any,
        **kwargs: Any,
    ) -> SamplingResult:
        if self._sampler is None:
            state = trace.get_current_span(parent_context).get_span_context().trace_state
            return SamplingResult(Decision.RECORD_ONLY, attributes, state)
        result = self._sampler.should_sample(
            parent_context, trace_id, name, kind, attributes, *args, **kwargs
        )
        if result.decision is not Decision.DROP:
            return result
        return SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)

    def get_description(self) -> str:
        return "RecordingAll"
