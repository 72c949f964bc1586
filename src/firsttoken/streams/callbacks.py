"""Watches a stream that a model in this process pushes to a streamer's `put` and `end`.

The time between two puts is the model's, and the time inside one is the program's.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from firsttoken import semconv
from firsttoken.calls.call import Call
from firsttoken.calls.current import current_call
from firsttoken.dialects.token_ids import TokenReply
from firsttoken.guard import guarded
from firsttoken.patching import patches
from firsttoken.patching.patches import Undo


@contextlib.contextmanager
def watching_streamer(call: Call, streamer: Any) -> Iterator[None]:
    """The streamer has our `put` and `end` inside the block, and the call ends after it."""
    call.hand_over()
    call.ask()
    undo: list[Undo] = []
    try:
        reply: Any = call.reply
        if call.timeline.samples is not None:
            reply.decode = getattr(getattr(streamer, "tokenizer", None), "decode", None)
        for name, make in (("put", _watch_put), ("end", _watch_end)):
            original = getattr(streamer, name)
            wrapper = patches.looking_like(original, make(call, original))
            undo.append(patches.replace(streamer, name, wrapper))
    except Exception:
        call.fault("attaching to a streamer")
        call.timeline.lose_count()
    try:
        yield
    except BaseException as error:
        call.failed(error)
        raise
    finally:
        _restore(undo)
    _finish(call)


@guarded("leaving a streamer")
def _restore(undo: list[Undo]) -> None:
    for restore in undo:
        restore()


def _watch_put(call: Call, original: Callable[..., Any]) -> Callable[..., Any]:
    reply: Any = call.reply

    def put(value: Any, *args: Any, **kwargs: Any) -> Any:
        if current_call.get() is not call or not call.is_waiting:
            return original(value, *args, **kwargs)
        if reply.config is not None:
            call.arrive(value)
        else:
            call.stop_waiting()
            _note_prompt(reply, value)
        result = original(value, *args, **kwargs)
        call.ask()
        return result

    return put


@guarded("reading a request")
def _note_prompt(reply: TokenReply, ids: Any) -> None:
    if ids.ndim > 1:
        reply.note_prompt(ids)


def _watch_end(call: Call, original: Callable[..., Any]) -> Callable[..., Any]:
    def end(*args: Any, **kwargs: Any) -> Any:
        if current_call.get() is call:
            _finish(call)  # Before a reader in another thread hears of it, and perhaps exits.
        return original(*args, **kwargs)

    return end


def _finish(call: Call) -> None:
    reply: Any = call.reply
    if reply.config is None:  # Decoding code of the user's own: prompt and output look alike.
        call.timeline.lose_count()
    try:
        if call.timeline.trusted:
            reply.finish_rest()
        else:
            reply.output_tokens = None
    except Exception:
        call.fault("reading a reply")
    call.end(semconv.OUTCOME_COMPLETE)
