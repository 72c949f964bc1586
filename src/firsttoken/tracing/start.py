"""Starts a call, and gives it its listeners: its metrics, its span, and the turn that it is for."""

import sys
from collections.abc import Callable

from opentelemetry import context
from opentelemetry.instrumentation.utils import is_instrumentation_enabled

from firsttoken.calls.call import Call
from firsttoken.calls.current import current_call, enclosing_call, take_over_from_outer_call
from firsttoken.calls.event_loops import monitor_of_gevent, watch_event_loop
from firsttoken.calls.listeners import Listener, listener_now
from firsttoken.calls.options import USUAL, Options
from firsttoken.facts import Reply, Request
from firsttoken.guard import guarded, report_fault
from firsttoken.prompts.comparison import compare_prompt
from firsttoken.telemetry.finalizers import run_clear_of_locks
from firsttoken.telemetry.pipeline import Pipeline
from firsttoken.timing.output import Reader
from firsttoken.tracing.call_metrics import CallMetrics, GapMetrics
from firsttoken.tracing.call_span import CallSpan


def start_call(
    get_pipeline: Callable[[], Pipeline],
    sdk: str,
    request: Request,
    read: Reader,
    reply: Reply | None = None,
    options: Options = USUAL,
) -> Call | None:
    """Start the clock on a call to an SDK; None if it is to have no span of its own."""
    try:
        # Only a context can suppress instrumentation, and most calls are made in none.
        is_wanted = not context.get_current() or is_instrumentation_enabled()
        if is_wanted and not (current_call.get() and enclosing_call()):
            return new_call(get_pipeline(), sdk, request, read, reply, options)
    except Exception:
        report_fault("starting a call")
    return None


def new_call(
    pipeline: Pipeline,
    sdk: str,
    request: Request,
    read: Reader | None = None,
    reply: Reply | None = None,
    options: Options = USUAL,
) -> Call:
    settings = pipeline.settings
    call = Call(request, read, reply, options, settings.stall_seconds, run_clear_of_locks)
    is_nested = current_call.get() is not None
    span = CallSpan(pipeline, sdk, call, is_nested)
    # The metrics come first, because they name the span as an exemplar while it is still open.
    call.add_listeners((span,), (CallMetrics(pipeline, span), span))
    if settings.chunk_metrics:
        call.add_listeners((GapMetrics(pipeline, span),), ())
    if (listener := listener_now()) is not None:
        _tell_of_start(listener, call, span)
    if settings.steps:
        call.timeline.ask_who_blocks()
    if settings.compare_prompts:
        compare_prompt(request)
    request.prompt = None
    if read is not None:
        if is_nested:
            take_over_from_outer_call(call)
        if "gevent.monkey" in sys.modules:
            watch_event_loop(call, monitor_of_gevent)
        span.look_at_caller(call)
    return call


@guarded("telling a listener of a call")
def _tell_of_start(listener: Listener, call: Call, span: CallSpan) -> None:
    if (owners := listener.call_started(call)) is not None:
        call.add_listeners((), (owners,))
        span.find_parent_with(owners.parent_span)
        call.timeline.tell_output_to(guarded("telling a listener of output")(owners.output_arrived))
