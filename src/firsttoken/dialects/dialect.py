"""The record that declares a dialect of HTTP streams. Each is at the end of its dialect's file."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from firsttoken.dialects.fields import Fields
from firsttoken.dialects.requests import read_request
from firsttoken.facts import Reply, Request
from firsttoken.timing.output import Reader

#: The data of the last event, in the dialects that end their streams with one.
END_MARKER = b"[DONE]"


@dataclass(frozen=True, slots=True)
class Dialect:
    name: str
    operation: str
    #: The provider to name unless the host tells another.
    provider: str
    #: The ends of the paths that speak it. A base URL or a cloud can put anything before them.
    paths: tuple[str, ...]
    read: Reader
    #: Tells whether a stream of this dialect, and of no other, can open with an event.
    opens_with: Callable[[Fields], object] = lambda event: False
    #: Each such event has a JSON string that starts with one of these. Others need no parsing.
    telling_words: tuple[str, ...] = ()
    #: Reads a request's JSON, given the operation and the provider.
    read_request: Callable[[str, str, Fields], Request] = read_request
    new_reply: Callable[[int], Reply] = Reply
    #: A request streams unless it says `"stream": false`.
    streams_by_default: bool = False
    #: Applications use its paths too, so a request that names no model is not in this dialect.
    needs_model: bool = False
    has_end_marker: bool = False
    #: A GET of a path and an id goes on with a response that began earlier.
    is_resumable: bool = False
    #: Its streams can be JSON objects one after the other, and not only server-sent events.
    allows_bare_json: bool = True

    def is_stream_asked_by(self, flag: object) -> bool:
        """`flag` is the request's `stream` field."""
        return flag is True or (flag is None and self.streams_by_default)


def finder(*dialects: Dialect) -> Callable[[str, str], Dialect | None]:
    """A function that gives the first of these dialects to fit a method and a URL's path."""

    @functools.lru_cache(maxsize=64)
    def find(method: str, path: str) -> Dialect | None:
        if method == "post":
            return next((each for each in dialects if path.endswith(each.paths)), None)
        before_id = path.rpartition("/")[0]
        return next((d for d in dialects if d.is_resumable and before_id.endswith(d.paths)), None)

    return find
