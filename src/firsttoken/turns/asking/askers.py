"""Decides whose a model call is.

A call is for the question that its work was started for, unless its prompt holds another question
and not that one. That is how a worker's calls are told apart: it was started for one user, or for
nobody, and serves them all. Where doubt remains, the call is in no turn or the turn has no figures.
"""

import collections
import functools
import json
import math
from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from firsttoken.dialects.user_messages import last_user_text
from firsttoken.facts import Request
from firsttoken.timing import clock
from firsttoken.turns.asking import questions
from firsttoken.turns.model_calls import ModelCall, StreamedCall

if TYPE_CHECKING:
    from firsttoken.calls.call import Call
    from firsttoken.turns.origins import Origin
    from firsttoken.turns.turn import Turn

#: A template has the question near one of its ends, so only this much of each end is searched.
_CHARACTERS_AT_EACH_END = 12_000
_MOST_SENTENCES_TO_TRY = 2_000
_MOST_STEPS_OF_ASKING, _LONGEST_ASKING_SECONDS = 4, 10.0

#: The turn for which the running worker made its latest call.
served_last: ContextVar["Turn | None"] = ContextVar("firsttoken_served_last", default=None)
#: Recent calls that are in no turn. A turn that a worker served may have waited for one of them.
unclaimed_calls: collections.deque[ModelCall] = collections.deque(maxlen=256)


class Prompt:
    """The last user message of one call, which is read only if there is a choice to make."""

    def __init__(self, arguments: Any, *, is_streamed: bool) -> None:
        self._arguments, self.is_streamed = arguments, is_streamed
        self._sentences_left = _MOST_SENTENCES_TO_TRY

    @functools.cached_property
    def _as_sent(self) -> str:
        return last_user_text(self._arguments)

    @functools.cached_property
    def _text(self) -> str:
        text, each_end = self._as_sent, _CHARACTERS_AT_EACH_END
        if len(text) > 2 * each_end:
            text = f"{text[:each_end]}\0{text[-each_end:]}"
        return questions.normal_form(text)

    @functools.cached_property
    def _as_json(self) -> bytes:
        return json.dumps(self._as_sent).encode()

    @property
    def is_empty(self) -> bool:
        return not self._as_sent

    def is_all_in(self, turn: "Turn") -> bool:
        if (question := turn.question) is None or not self._as_sent:
            return False
        if question.has_as_json(self._as_json):
            return True
        return bool(self._text) and all(map(question.has_whole, self._text.split("\0")))

    def shared_with(self, turn: "Turn") -> frozenset[str]:
        """The turn's sentences that are in this message, as they are in a template."""
        if turn.question is None or not self._text or self._sentences_left <= 0:
            return frozenset()
        sentences = turn.question.sentences()
        self._sentences_left -= len(sentences)
        return frozenset(filter(self._text.__contains__, sentences))

    def is_an_argument_of(self, turn: "Turn") -> bool:
        """Whether the request has the question by itself, and not as a message or a named field."""
        values = [] if turn.question is None else turn.question.unnamed_values()
        sentences = filter(questions.is_sentence, values)
        return self._text in values or any(map(self._text.__contains__, sentences))

    def is_from(self, turn: "Turn") -> bool:
        return self.is_all_in(turn) or bool(self.shared_with(turn))

    def likeliest(self, turns: "Sequence[Turn]", beyond: frozenset[str]) -> "list[Turn]":
        """Those that hold the most of this message, if that is all of `beyond` and more."""
        if whole := list(filter(self.is_all_in, turns)):
            return whole
        shared = [(self.shared_with(turn), turn) for turn in turns]
        sizes = [(sum(map(len, each)), turn) for each, turn in shared if each > beyond]
        most = max((size for size, _ in sizes), default=0)
        return [turn for size, turn in sizes if size == most]


class Asker:
    """The listener of model calls that work finds in its context. By itself, it is for nobody."""

    origin: "Origin | None" = None

    def turn_for(self, prompt: Prompt) -> "Turn | None":
        held = [] if prompt.is_empty else questions.held_since(-math.inf)
        return handed_over(prompt, held) or still_served(prompt)

    def turn_of_new_work(self) -> "Turn | None":
        """The turn that a task, a thread or a job is pinned to if it is created now."""
        return None

    def call_started(self, call: "Call") -> StreamedCall | None:
        turn = self.turn_for(Prompt(call.request.prompt, is_streamed=True))
        return None if turn is None else turn.add_stream(call)

    def unstreamed_call_started(self, request: Request) -> ModelCall | None:
        turn = self.turn_for(Prompt(request.prompt, is_streamed=False))
        request.prompt = None
        call = ModelCall(request, clock.now())
        if turn is None:
            unclaimed_calls.append(call)
        return call if turn is None or turn.add_call(call) else None


def turn_of_work(own: "Turn", prompt: Prompt) -> "Turn | None":
    """For a call whose work was started for `own`."""
    later = questions.held_since(own.arrival)
    if own.has_ended:
        # Another user may have asked the same since. Otherwise it is a title, or the like.
        if turn := handed_over(prompt, later):
            return turn
        return own if prompt.is_from(own) else still_served(prompt)
    if not own.has_responded:
        others = [turn for turn in later if turn.may_be_served]
        if not others or prompt.is_from(own):
            return own
        return handed_over(prompt, others) or own
    if prompt.is_all_in(own):
        return own
    shared = prompt.shared_with(own)
    if turn := handed_over(prompt, later, shared):
        return turn
    if shared or own.has_calls or _was_typed_before(own, prompt):
        return own
    return still_served(prompt) or _unmatched_after_response(own, prompt)


def handed_over(
    prompt: Prompt, turns: "Sequence[Turn]", beyond: frozenset[str] = frozenset()
) -> "Turn | None":
    """The one of these turns, newest first, whose question the prompt holds."""
    askers = prompt.likeliest([turn for turn in turns if turn.may_be_served], beyond)
    askers = [turn for turn in askers if turn.expects_calls] or askers
    askers = [turn for turn in askers if not turn.has_responded] or askers
    if 1 < len(askers) <= _MOST_STEPS_OF_ASKING and _are_steps_of_one_asking(prompt, askers):
        while len(askers) > 1:
            questions.let_go(askers.pop(0))
    if not askers or (len(askers) > 1 and not prompt.is_streamed):
        return None
    for turn in askers if len(askers) > 1 else ():
        turn.doubt()
    # Among users who asked the same, the calls are dealt out in order, so that each has a turn.
    return hand_over(([turn for turn in askers if not turn.has_streams] or askers)[-1])


def _are_steps_of_one_asking(prompt: Prompt, turns: "Sequence[Turn]") -> bool:
    """A page may hand in the question, get the conversation back, and send that to be answered.

    The user waits from the first of these requests. A second user would have made one like it.
    """
    *later, first = turns
    return (
        later[0].arrival - first.arrival <= _LONGEST_ASKING_SECONDS
        and prompt.is_an_argument_of(first)
        and not any(turn.has_calls or prompt.is_an_argument_of(turn) for turn in later)
    )


def hand_over(turn: "Turn") -> "Turn":
    turn.is_handed_over = True
    served_last.set(turn)
    return turn


def still_served(prompt: Prompt) -> "Turn | None":
    """A worker's further call may hold no question, as when the first one has rewritten it."""
    turn = served_last.get()
    if turn is None or turn.has_ended or not turn.expects_calls:
        return None
    if any(map(_is_unserved, questions.held_since(turn.arrival))):
        if not prompt.is_streamed:
            return None
        turn.doubt()
    return turn


def _is_unserved(turn: "Turn") -> bool:
    """Whether the user has sent some text for which no model has been called yet."""
    question = turn.question
    return turn.may_be_served and not turn.has_calls and bool(question and question.sentences())


def has_rival(turn: "Turn") -> bool:
    """Whether a call that holds no question could as well be for one on another route."""
    if clock.now() - turn.arrival > questions.LONGEST_HELD_SECONDS:
        return True
    route = turn.origin.find_route()
    return any(
        other.origin.find_route() != route and _is_unserved(other)
        for other in questions.held_since(turn.arrival)
    )


def _was_typed_before(own: "Turn", prompt: Prompt) -> bool:
    """Some pages send the text as it is typed, and then the key that asks."""
    held = questions.held_since(own.arrival - questions.LONGEST_HELD_SECONDS)
    earlier = [turn for turn in held if turn.arrival < own.arrival]
    if own.origin.is_socket:
        earlier = [turn for turn in earlier if turn.origin is own.origin]
    return any(map(prompt.is_from, earlier))


def _unmatched_after_response(own: "Turn", prompt: Prompt) -> "Turn | None":
    """The work may have been started for this question, or be a worker that happened to start."""
    if own.origin.is_socket:
        if own.origin.last_message_at == own.arrival:
            return own
        if not prompt.is_streamed:
            return None
        own.doubt()
        return own
    asked_nothing = own.origin.method in ("GET", "HEAD") and own.question is None
    return None if asked_nothing or has_rival(own) else own
