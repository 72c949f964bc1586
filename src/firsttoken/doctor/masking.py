"""Keeps keys out of the doctor's output, which people paste into chats and tickets."""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

MASK = "***"

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_URL = re.compile(_SCHEME.pattern + r"[^\s'\"]+")
# Some vendors put the key in the path.
_LONG_SEGMENT = re.compile(r"(?<=/)[^/]{20,}")
_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*=\s*[^=\s].*")
_SECRET_VARIABLE = re.compile(r"KEY|SECRET|PASSWORD|CREDENTIAL|_TOKEN$|HEADERS$")
_SHORTEST_SECRET = 4


def mask_url(url: str) -> str:
    """Works on text and not on a parsed URL: a mistyped one holds the same secrets."""
    scheme = found.group() if (found := _SCHEME.match(url)) else ""
    credentials, at, rest = url.removeprefix(scheme).rpartition("@")
    if re.search("[?#]", credentials):
        return scheme + MASK  # The `@` may end a password, or be part of a query.
    place, *query = re.split("([?#])", rest, maxsplit=1)
    shown = (MASK + at if at else "") + _LONG_SEGMENT.sub(MASK, place)
    return scheme + shown + (query[0] + MASK if query else "")


def header_names(headers: str) -> list[str | None]:
    """The names in an OTLP headers variable. None for an entry that is not `name=value`."""
    entries = [entry for entry in headers.split(",") if entry.strip()]
    return [found.group(1) if (found := _HEADER.fullmatch(entry)) else None for entry in entries]


def scrub(message: str) -> str:
    """Another library's message, without URLs' secrets or any that the environment holds."""
    message = _URL.sub(lambda found: mask_url(found.group()), message)
    secrets = {form for secret in _secrets() for form in (secret, unquote(secret))}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            message = re.sub(re.escape(secret), MASK, message, flags=re.IGNORECASE)
    return message


def _secrets() -> Iterator[str]:
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name):
            yield value
            for form in (value, unquote(value)):
                yield from re.split(r"[\s,=:]+", form)
        elif name.upper().endswith(("_ENDPOINT", "_PROXY", "_URL")):
            shown = re.split(r"[/@:?#&=]", mask_url(value))
            yield from (part for part in re.split(r"[/@:?#&=]", value) if part not in shown)
