"""requests, where a program uses it with no SDK of ours."""

from collections.abc import Iterator
from typing import Any

from firsttoken.calls.current import outside_calls
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.stack import is_calling
from firsttoken.starts import challenges
from firsttoken.starts.http_requests import Library, request_wrapper


def hooks(session: Session) -> Iterator[Hook]:
    library = Library(
        "requests",
        lambda: session.get_pipeline(),
        _read_post,
        _read_url,
        "status_code",
        "urllib3_taps",
        may_answer_challenge=_has_hooks_to_run,
    )
    # A session's own `send` reads the whole body unless it is told to stream.
    wrapper = request_wrapper(library, is_async=False)
    yield Hook("requests.adapters", "HTTPAdapter.send", wrapper, only_if=outside_calls)
    only_if = challenges.any_unanswered
    yield Hook("requests.sessions", "dispatch_hook", challenges.run_hooks, only_if=only_if)


def _has_hooks_to_run(adapter: Any, args: Any, kwargs: Any) -> bool:
    """Only a session runs them. A hook that sends the request again is inside one too."""
    request = args[0] if args else kwargs["request"]
    return bool(request.hooks.get("response")) and is_calling("requests.sessions")


def _read_post(adapter: Any, args: Any, kwargs: Any) -> tuple[str, object] | None:
    request = args[0] if args else kwargs.get("request")
    is_post = getattr(request, "method", None) == "POST"
    return (str(request.url), request.body) if is_post else None


def _read_url(adapter: Any, args: Any, kwargs: Any) -> object:
    return (args[0] if args else kwargs["request"]).url
