"""How one call differs from the usual. Whoever starts the call says so, and it never changes."""

import functools
from collections.abc import Callable
from typing import NamedTuple


class Options(NamedTuple):
    #: The identity of the SDK client that sends the request, where hooks need to recognise it.
    client_id: int = 0
    #: For an SDK that does its work through hooked methods, as LiteLLM does through OpenAI's SDK:
    #: tells whether the method that is being called now is such work.
    delegates: Callable[[], bool] | None = None
    #: The SDK may ask for the rest of the answer in further requests, which are no retries.
    may_continue: bool = False
    #: Tells whether a stream that ran out without the provider's finish is whole all the same.
    ended_cleanly: Callable[[], bool] | None = None
    #: The call has no span until its stream is recognised, and until then it can be withdrawn.
    starts_tentative: bool = False
    #: The call is withdrawn if another starts, or is first read, inside it before its first token.
    gives_way: bool = False
    #: It is one response on a socket, which stays open whatever becomes of another tool's span.
    is_on_socket: bool = False


USUAL = Options()


@functools.lru_cache(maxsize=64)
def sent_by(client_id: int, options: Options = USUAL) -> Options:
    """The options for a client's calls, which take less time to look up than to make."""
    return options._replace(client_id=client_id)
