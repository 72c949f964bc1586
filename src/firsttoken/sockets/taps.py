"""What the libraries' files share. A tap replaces one socket's methods, so no other pays for it."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from firsttoken.calls.current import is_timed_by_hand
from firsttoken.dialects.conversations import Address
from firsttoken.guard import guarded
from firsttoken.patching import patches
from firsttoken.stack import calling_modules, is_within

if TYPE_CHECKING:
    from firsttoken.streams.sockets import StartCall, WatchedSocket

#: By a method's name, a function that takes the watcher, that method and then its arguments.
Taps = Mapping[str, Callable[..., Any]]

# These have instrumentors of their own. One that is switched off is not traced here instead.
_SDKS = ("openai", "google.genai")


@guarded("attaching to a socket")
def watch_plain(socket: Any, taps: Taps, address: Address, start_call: "StartCall") -> None:
    """The program has opened a socket. Its first messages will tell whether a model is on it."""
    if any(is_within(module, sdk) for module in calling_modules() for sdk in _SDKS):
        return
    from firsttoken.streams.sockets import WatchedSocket

    def start_unless_timed(*arguments: Any) -> Any:
        return None if is_timed_by_hand() else start_call(*arguments)

    put_taps(socket, taps, WatchedSocket(start_unless_timed, address, socket))


def put_taps(socket: Any, taps: Taps, watcher: "WatchedSocket") -> None:
    """A socket has one watcher. If the program gives its own to an SDK, the first one leaves."""
    if (earlier := getattr(socket.close, "firsttoken_watcher", None)) is not None:
        earlier.leave()
    for name, tap in taps.items():
        if (original := getattr(socket, name, None)) is not None:
            ours = patches.looking_like(original, functools.partial(tap, watcher, original))
            ours.firsttoken_watcher = watcher
            watcher.on_leaving(patches.replace(socket, name, ours))


def _message_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    return args[0] if args else kwargs.get("message", kwargs.get("data"))


def send(watcher: "WatchedSocket", original: Any, /, *args: Any, **kwargs: Any) -> Any:
    response = watcher.before_send(_message_in(args, kwargs), on_loop=False)
    try:
        result = original(*args, **kwargs)
    except BaseException as error:
        watcher.after_send(response, error)
        raise
    watcher.after_send(response, None)
    return result


async def send_async(watcher: "WatchedSocket", original: Any, /, *args: Any, **kwargs: Any) -> Any:
    response = watcher.before_send(_message_in(args, kwargs), on_loop=True)
    try:
        result = await original(*args, **kwargs)
    except BaseException as error:
        watcher.after_send(response, error)
        raise
    watcher.after_send(response, None)
    return result
