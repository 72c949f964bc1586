"""Says where a stack is and what it waits for. Only code and line numbers are read."""

from collections.abc import Sequence
from types import FrameType
from typing import NamedTuple

from firsttoken.turns.steps.sources import Role, Source, applications, source_of
from firsttoken.turns.steps.tracks import Awaits, Place, Whose

_COMPREHENSIONS = ("<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>")
_OUR_STREAM_READERS = ("firsttoken.streams.", "firsttoken.by_hand.", "firsttoken.http.")

# The functions of asyncio, AnyIO, `threading`, `queue` and `concurrent.futures` that wait.
_WAIT_FOR_THE_OUTSIDE = frozenset(
    ("sleep", "acquire", "drain", "connect_tcp", "sock_connect", "sock_recv", "sock_sendall")
)
_MODULES_OF_THE_OUTSIDE = (
    *("asyncio.streams", "asyncio.subprocess", "asyncio.selector_events", "anyio.streams.tls"),
)
_WAIT_FOR_AN_END = frozenset(
    (
        *(
            "_wait",
            "_wait_for_one",
            "_aexit",
            "__aexit__",
            "run_sync_in_worker_thread",
            "_run_once",
        ),
        *("result", "exception", "as_completed", "join", "to_thread"),
    )
)
_WAIT_FOR_A_MESSAGE = frozenset(("get", "wait", "receive"))


class Sight(NamedTuple):
    place: Place | None
    awaits: Awaits
    reads_stream: bool


def look_at(frames: Sequence[FrameType], *, awaits_a_task: bool | None = None) -> Sight:
    """`frames` begin with the innermost. `awaits_a_task` is None unless a task is suspended."""
    sources: list[Source] = []
    reads_stream = False
    for frame in frames:
        sources.append(source := source_of(frame))
        if source.role is Role.UNNAMED:
            reads_stream = reads_stream or source.module.startswith(_OUR_STREAM_READERS)
        elif source.role is Role.PROGRAM and frame.f_code.co_name not in _COMPREHENSIONS:
            index: int | None = len(sources) - 1
            whose = Whose.PROGRAM
            break
    else:
        index, whose = _among_libraries(frames, sources)
    place = None
    if index is not None:
        library = _called_by(index, sources)
        place = _place(frames[index], sources[index], frames[index].f_lineno, library, whose)
    awaits = Awaits.END if awaits_a_task else _kind_of_wait(frames, sources, awaits_a_task is False)
    return Sight(place, awaits, reads_stream)


def entry_of(frames: Sequence[FrameType], whose: Whose) -> Place | None:
    """The outermost function of this owner's, and the installed package that led to it."""
    library = None
    for frame in reversed(frames):
        source = source_of(frame)
        is_ours = source.role is Role.PROGRAM or source.package in applications
        if source.role is Role.PROGRAM or (is_ours and whose is not Whose.PROGRAM):
            return _place(frame, source, frame.f_code.co_firstlineno, library, whose)
        if source.role is Role.INSTALLED:
            if whose is Whose.LIBRARY:
                return _place(frame, source, frame.f_code.co_firstlineno, None, whose)
            library = library or source.package
    return None


def _place(
    frame: FrameType, source: Source, line: int | None, library: str | None, whose: Whose
) -> Place:
    code = frame.f_code
    name = getattr(code, "co_qualname", code.co_name).replace(".<locals>", "")
    return Place(f"{source.module}.{name}", source.file, line, library, whose)


def _among_libraries(
    frames: Sequence[FrameType], sources: Sequence[Source]
) -> tuple[int | None, Whose]:
    """The innermost function of the application, or else of the outermost library."""
    application, outermost, is_called_by_a_server = None, None, False
    for source in reversed(sources):
        if source.role is Role.SERVING:
            is_called_by_a_server = True
        elif source.role is Role.INSTALLED:
            outermost = outermost or source.package
            if source.package in applications or (
                is_called_by_a_server and application not in applications
            ):
                application = source.package
            is_called_by_a_server = False
    if (package := application or outermost) is None:
        others = [
            *(each for each in sources if each.role is Role.SERVING),
            *(each for each in reversed(sources) if each.role is Role.STANDARD),
            *(each for each in reversed(sources) if each.role is Role.PRIMITIVE),
        ]
        package = next((each.package for each in others), None)
    for index, source in enumerate(sources):
        is_named = frames[index].f_code.co_name not in _COMPREHENSIONS
        if source.package == package and is_named and source.role is not Role.UNNAMED:
            return index, Whose.APPLICATION if application else Whose.LIBRARY
    return None, Whose.LIBRARY


def _called_by(index: int, sources: Sequence[Source]) -> str | None:
    """`wait_for(client.get(...))` calls asyncio first, but it is the client that takes the time."""
    primitive = None
    for source in reversed(sources[:index]):
        if source.role is Role.PRIMITIVE:
            primitive = primitive or source.package
        elif source.role is not Role.UNNAMED and source.role is not Role.PROGRAM:
            return source.package
    return primitive


def _kind_of_wait(
    frames: Sequence[FrameType], sources: Sequence[Source], is_suspended: bool
) -> Awaits:
    found = None
    for frame, source in zip(frames, sources, strict=False):
        if source.role is Role.UNNAMED:
            continue
        if source.role is not Role.PRIMITIVE:
            if found is None and is_suspended:
                # Any of its work may set a bare future of the program's.
                return Awaits.MESSAGE if source.role is Role.PROGRAM else Awaits.FUTURE
            break
        name, module = frame.f_code.co_name, source.module
        is_a_socket = name in ("receive", "send") and module.startswith("anyio._backends")
        if is_a_socket or module in _MODULES_OF_THE_OUTSIDE:
            return Awaits.OUTSIDE
        if name in _WAIT_FOR_THE_OUTSIDE and module != "threading":
            return Awaits.OUTSIDE
        is_in_futures = module.startswith("concurrent.")
        if name in _WAIT_FOR_AN_END or is_in_futures or (name == "wait_for" and found is None):
            found = Awaits.END
        elif found is None and name in _WAIT_FOR_A_MESSAGE:
            found = Awaits.MESSAGE
    return found or Awaits.OUTSIDE
