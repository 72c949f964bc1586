"""Moments in time, to and from nanoseconds since 1970."""

import re
import time
from datetime import datetime, timedelta, timezone

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def iso_to_ns(text: str) -> int:
    """A time with no zone is UTC. Raises ValueError."""
    # The fraction is read here: datetime stops at microseconds, and Python 3.10 is strict.
    fraction = re.search(r"(?<=:\d\d)[.,](\d+)", text)
    whole = text.replace(fraction[0], "", 1) if fraction else text
    moment = datetime.fromisoformat(re.sub(r"(?i) ?(Z|UTC)$", "+00:00", whole))
    seconds = (moment.replace(tzinfo=moment.tzinfo or timezone.utc) - _EPOCH) // timedelta(
        seconds=1
    )
    return seconds * 10**9 + (int(fraction[1][:9].ljust(9, "0")) if fraction else 0)


def parse_moment(text: str) -> int:
    """An ISO 8601 time, or an age such as `90m`. Raises ValueError."""
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip()):
        moment = time.time_ns() - round(float(age[1]) * _SECONDS[age[2]] * 1e9)
    else:
        moment = iso_to_ns(text.strip())
    return min(max(moment, 0), 2**63 - 1)


def to_datetime(ns: int) -> datetime:
    return _EPOCH + timedelta(microseconds=ns // 1000)
