"""Hugging Face transformers: `generate` with a streamer, timed by its token ids."""

import functools
from collections.abc import Iterator
from typing import Any

from firsttoken.calls.call import Call
from firsttoken.calls.current import running_call
from firsttoken.dialects.fields import label
from firsttoken.dialects.token_ids import TokenReply, count_prompt, read_settings, read_token_ids
from firsttoken.facts import Request
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.functions import noting
from firsttoken.starts.streamers import pushing_function, remember_context
from firsttoken.starts.unstreamed_calls import unstreamed_hook

_STREAMER_POSITION = 7
_GENERATION = "transformers.generation.utils"


def hooks(session: Session) -> Iterator[Hook]:
    generate = pushing_function(functools.partial(_start, session), _STREAMER_POSITION)
    yield Hook(_GENERATION, "GenerationMixin.generate", generate)
    yield unstreamed_hook(_GENERATION, "GenerationMixin.generate", _describe_unstreamed)
    # It runs after the prompt is echoed and before decoding, and is given the final settings.
    configured = noting(_note_settings)
    yield Hook(_GENERATION, "GenerationMixin._get_stopping_criteria", configured)
    streamers = "transformers.generation.streamers"
    yield Hook(streamers, "TextStreamer.__init__", remember_context, optional=True)


def _start(session: Session, model: Any, args: Any, kwargs: Any) -> Call | None:
    reply = TokenReply()
    reply.input_tokens = count_prompt({"inputs": args[0], **kwargs} if args else kwargs)
    request = Request("text_completion", "huggingface", label(getattr(model, "name_or_path", None)))
    return session.start_call(request, read_token_ids, reply)


def _describe_unstreamed(model: Any, args: Any, kwargs: Any) -> tuple[str, object] | None:
    streams = len(args) > _STREAMER_POSITION or kwargs.get("streamer") is not None
    return None if streams or running_call() else ("text_completion", model.name_or_path)


def _note_settings(call: Call, _: Any, args: Any, kwargs: Any) -> None:
    # An assistant model comes here too, later.
    if isinstance(call.reply, TokenReply) and call.reply.config is None:
        call.reply.configure(args[0] if args else kwargs["generation_config"])
        call.request.redirect(parameters=read_settings(call.reply.config))
