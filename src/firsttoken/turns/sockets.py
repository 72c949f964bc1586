"""The turns of one WebSocket, as any server tells of it. Each message may be a question."""

import collections
import math
import threading
import weakref
from typing import Any

from firsttoken.calls.listeners import current_listener
from firsttoken.guard import guarded, report_fault
from firsttoken.timing import clock
from firsttoken.turns.asking import askers, questions
from firsttoken.turns.asking.askers import Asker, Prompt
from firsttoken.turns.origins import MOST_FIRST_WRITES, Origin
from firsttoken.turns.search import held_writes
from firsttoken.turns.search.delivery import is_keep_alive
from firsttoken.turns.steps import recordings
from firsttoken.turns.steps.groups import running_task
from firsttoken.turns.turn import Turn

#: Once a turn's calls have ended, a longer silence than this is the end of its answer.
_LONGEST_PAUSE_SECONDS = 1.0
_PONGS = ("3", "pong", "ping")  # The first is Socket.IO's.


class Socket(Asker):
    """The code that reads the socket works for its latest message, and so does what that starts."""

    origin: Origin

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        origin.is_socket, origin.may_answer_elsewhere = True, False
        origin.turns_with_streams = []
        origin.first_writes = collections.deque(maxlen=MOST_FIRST_WRITES)
        #: The first may greet a user who has said nothing.
        self._latest = self._new_turn()
        self._opened_at = self._latest.arrival
        #: How many messages have come since the last one for which a model was called.
        self._unanswered = 0
        self._pins_new_work = self._is_reading = False
        self._has_written = True
        self._note_reader()
        #: The task that the server runs for the socket. It may act on what other tasks read.
        self._handler = self._reader

    def _new_turn(self) -> Turn:
        turn = Turn(self.origin)
        turn.has_responded = True
        return turn

    # Whose call it is

    def _note_reader(self) -> Any:
        task = running_task()
        self._reader = None if task is None else weakref.ref(task)
        self._thread_of_reader = threading.get_ident()
        return task

    def _is_run_by_the_reader(self) -> bool:
        """Many frameworks read each message in a short task, which is done when they act on it."""
        if self._reader is None:
            return self._thread_of_reader == threading.get_ident()
        reader, task = self._reader(), running_task()
        if reader is None or reader is task or reader.done():
            return True
        return task is None and not self._is_reading

    def turn_of_new_work(self) -> Turn | None:
        return self._latest if self._pins_new_work and self._is_run_by_the_reader() else None

    def turn_for(self, prompt: Prompt) -> Turn | None:
        if self.origin.is_open and self._is_run_by_the_reader():
            return self._latest
        held = questions.held_since(self._opened_at)
        ours = [turn for turn in held if turn.origin is self.origin]
        return (
            askers.handed_over(prompt, ours)
            or askers.handed_over(prompt, held)
            or next(filter(prompt.is_from, ours), None)
            or askers.still_served(prompt)
            or self._turn_of_unmatched_call(prompt)
        )

    def _turn_of_unmatched_call(self, prompt: Prompt) -> Turn | None:
        """The prompt holds no message, as when those are audio. Only one can be the question."""
        turn = self._latest
        if turn.has_calls:
            return turn
        is_one_of_many = self._unanswered > 1
        if not self.origin.is_open or askers.has_rival(turn):
            return None
        if is_one_of_many and not prompt.is_streamed:
            return None
        if is_one_of_many:
            turn.doubt()
        return askers.hand_over(turn)

    def mark_first_word(self) -> None:
        for turn in self.origin.turns_with_streams[-1:]:
            turn.mark_first_word()

    # What the user sends

    @guarded("watching a socket")
    def reading_began(self) -> None:
        task, listener = self._note_reader(), current_listener.get()
        self._is_reading, self._latest.is_being_handled = True, False
        if isinstance(listener, Turn) and listener.origin is self.origin:
            listener.work = [work for work in listener.work if not work.is_done_by(task)]
            current_listener.set(self)

    def reading_ended(self) -> None:
        self._is_reading = False

    @guarded("watching a socket")
    def message_arrived(self, message: Any) -> None:
        # What is started after a ping, such as the timer of the next one, is for no question.
        self._pins_new_work = not (message in _PONGS or (message and is_keep_alive(message)))
        if not self._pins_new_work:
            return
        self._unanswered = 1 if self._latest.has_calls else self._unanswered + 1
        self._latest.is_being_handled = False
        turn = self._latest = self._new_turn()
        self.origin.last_message_at, self._has_written = turn.arrival, False
        recordings.begin(turn, None if self._handler is None else self._handler())
        if message and isinstance(message, (bytes, str)):
            questions.hold(turn, message)

    # What the user gets

    def before_write(self) -> float:
        turns = self.origin.turns_with_streams
        return (turns[-1] if turns else self._latest).before_write()

    def wrote(self, now: float, message: Any) -> None:
        if not message:
            return
        origin = self.origin
        try:
            if not self._has_written or not origin.first_writes:
                self._has_written = True
                origin.first_writes.append(now)
            if held_writes.searches:
                held_writes.put_aside(now, origin, message)
        except Exception:
            report_fault("watching a socket")
        for turn in origin.turns_with_streams:
            if not turn.has_ended:
                pause = math.inf if turn.has_running_calls else _LONGEST_PAUSE_SECONDS
                turn.wrote(now, message, pause)

    # The end

    def _open_turns(self) -> set[Turn]:
        return {*self.origin.turns_with_streams, self._latest}

    @guarded("noting a hang-up")
    def user_left(self) -> None:
        if self.origin.closed_at is None:
            self.origin.closed_at = clock.now()
            for turn in self._open_turns():
                turn.connection_closed()

    def fail(self, error_type: str) -> None:
        turn = self._latest
        # Frameworks tell of a hang-up by raising, and a program may give up on an idle socket.
        is_for_a_message = turn.is_being_handled and self.origin.last_message_at is not None
        if self.origin.closed_at is None and (is_for_a_message or turn.has_calls):
            turn.fail(error_type)

    def handler_ended(self) -> None:
        self.origin.is_open = self._latest.is_being_handled = False
        for turn in sorted(self._open_turns(), key=lambda turn: turn.arrival):
            turn.response_ended()
        self.origin.turns_with_streams = []
        guarded("finding a route")(self.origin.forget_request)()
