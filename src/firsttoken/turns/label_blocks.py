"""The `with` block that gives streams and turns a program's own labels."""

import contextlib
from collections.abc import Iterator, Mapping

from opentelemetry import context

from firsttoken.calls.listeners import current_listener
from firsttoken.config import LABEL_NAME_RULE, is_label_name
from firsttoken.guard import guarded, warn_once
from firsttoken.telemetry.labels import IN_CONTEXT, MOST_NAMES, as_value


@contextlib.contextmanager
def labels(mapping: Mapping[str, object] | None = None, /, **values: object) -> Iterator[None]:
    """Label the streams that start in the block, and their turn. None takes a label away."""
    outer = context.get_value(IN_CONTEXT)
    ours = _enter(outer, mapping, values)
    try:
        yield
    finally:
        # A generator can end in another context, where `detach` would log an error.
        if ours is not None and context.get_value(IN_CONTEXT) is ours:
            context.attach(context.set_value(IN_CONTEXT, outer))


@guarded("setting labels")
def _enter(outer: object, mapping: object, values: Mapping[str, object]) -> object:
    if mapping is not None and not isinstance(mapping, Mapping):
        warn_once("firsttoken ignores labels in a %s: expected a mapping.", type(mapping).__name__)
        mapping = None
    ours = dict(outer) if isinstance(outer, dict) else {}
    for name, value in {**(mapping or {}), **values}.items():
        if not is_label_name(name):
            message = "firsttoken ignores the label %.80r: expected %s."
            warn_once(message, name, LABEL_NAME_RULE, key=message)
        elif name not in ours and len(ours) >= MOST_NAMES:
            warn_once("firsttoken ignores labels past the first %s.", MOST_NAMES)
        else:
            ours[name] = as_value(value)
    context.attach(context.set_value(IN_CONTEXT, ours))
    if (origin := getattr(current_listener.get(), "origin", None)) is not None:
        origin.note_context()
    return ours
