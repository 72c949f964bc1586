"""The `with` block that gives streams and turns a program's own labels."""

import contextlib
from collections.abc import Iterator, Mapping

from opentelemetry import context

from firsttoken.calls.listeners import current_listener
from firsttoken.config import LABEL_NAME_RULE, is_label_name
from firsttoken.guard import guarded, warn_once
from firsttoken.telemetry.labels import IN_CONTEXT, MOST_NAMES, as_value

_Block = dict[str, str | None]


class _Merged(_Block):
    """The labels in force, and the open blocks that they come from, outermost first."""

    blocks: tuple[_Block, ...]


@contextlib.contextmanager
def labels(mapping: Mapping[str, object] | None = None, /, **values: object) -> Iterator[None]:
    """Label the streams that start in the block, and their turn. None takes a label away."""
    ours = _enter(mapping, values)
    try:
        yield
    finally:
        # Blocks in generators end in any order, and perhaps in another context. There `detach`
        # would bring back the labels of a block that has ended, or log an error.
        blocks = _open_blocks()
        if len(others := tuple(block for block in blocks if block is not ours)) < len(blocks):
            _attach(others)


def _open_blocks() -> tuple[_Block, ...]:
    return getattr(context.get_value(IN_CONTEXT), "blocks", ())


def _attach(blocks: tuple[_Block, ...]) -> None:
    merged = _Merged(pair for block in blocks for pair in block.items())
    merged.blocks = blocks
    context.attach(context.set_value(IN_CONTEXT, merged if blocks else None))


@guarded("setting labels")
def _enter(mapping: object, values: Mapping[str, object]) -> object:
    if mapping is not None and not isinstance(mapping, Mapping):
        warn_once("firsttoken ignores labels in a %s: expected a mapping.", type(mapping).__name__)
        mapping = None
    outer = _open_blocks()
    names = {name for block in outer for name in block}
    ours: _Block = {}
    for name, value in {**(mapping or {}), **values}.items():
        if not is_label_name(name):
            message = "firsttoken ignores the label %.80r: expected %s."
            warn_once(message, name, LABEL_NAME_RULE, key=message)
        elif name not in names and len(names) >= MOST_NAMES:
            warn_once("firsttoken ignores labels past the first %s.", MOST_NAMES)
        else:
            ours[name] = as_value(value)
            names.add(name)
    _attach((*outer, ours))
    if (origin := getattr(current_listener.get(), "origin", None)) is not None:
        origin.note_context()
    return ours
