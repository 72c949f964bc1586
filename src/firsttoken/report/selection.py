"""Which streams and turns a command reads, and how it groups them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from firsttoken import semconv

MODEL, PROVIDER, SERVICE = "model", "provider", "service"
#: The names that are not those of an attribute.
GROUPINGS = (MODEL, PROVIDER, SERVICE)
#: Selects by a span's trace. The comma keeps it apart from any name that a user can give.
TRACE_ID = "trace,id"
ROUTE = "route"
#: Stands between the two values in the name of a group. A bar or backslash in a value is escaped.
BETWEEN = " | "
NONE = "(none)"


@dataclass(frozen=True)
class Match:
    """Holds for a span that has one of these values. The empty one stands for having none."""

    name: str
    values: tuple[str, ...]

    def __str__(self) -> str:
        return " or ".join(f"{self.name}={value}" for value in self.values)


@dataclass(frozen=True)
class Selection:
    """Streams and turns that started from `since_ns`, before `until_ns`, and match all `where`."""

    #: One name, or two with a comma between. No span has the empty name, so it makes one group.
    by: str = MODEL
    since_ns: int = 0
    until_ns: int = 2**63 - 1
    where: tuple[Match, ...] = ()
    #: A name that tells the two sides of a comparison apart, and so must not group them.
    split_by: str | None = None

    @property
    def stream_names(self) -> list[str]:
        return self.by.split(",")

    @property
    def turn_names(self) -> list[str]:
        """A turn may call several models and providers, so its route stands in for those."""
        names = (semconv.HTTP_ROUTE if x in (MODEL, PROVIDER) else x for x in self.stream_names)
        return [name for name in dict.fromkeys(names) if name != self.split_by] or [""]

    @property
    def turns_by(self) -> str:
        asked = self.stream_names
        return ",".join(name if name in ("", *asked) else ROUTE for name in self.turn_names)

    @property
    def attributes(self) -> list[str]:
        """Those that it groups or selects by."""
        names = dict.fromkeys([*self.stream_names, *(match.name for match in self.where)])
        return [name for name in names if name not in ("", TRACE_ID, *GROUPINGS)]

    @property
    def where_in_words(self) -> str:
        """To end a sentence with."""
        matches = [str(match) for match in self.where if match.name != TRACE_ID]
        return f" where {' and '.join(matches)}" if matches else ""

    def keys(self, names: Sequence[str]) -> list[str]:
        """What is read from each span: the names to group by, and then one for each match."""
        return [*names, *(match.name for match in self.where)]


def values_of(group: str, by: str) -> dict[str, str | None]:
    """The value of each name in `by`, from the name of a group."""
    names = by.split(",")
    if len(names) == 1 or not group:
        return dict.fromkeys(names, group or None)
    values = (re.sub(r"\\([|\\])", r"\1", each) for each in group.split(BETWEEN))
    return {name: None if x == NONE else x for name, x in zip(names, values, strict=True)}
