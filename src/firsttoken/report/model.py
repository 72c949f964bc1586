"""The questions that a source answers, and the shape of its answers. Durations are seconds."""

import abc
import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from firsttoken import semconv
from firsttoken.report import hang_ups, vocabulary
from firsttoken.report.hang_ups import HangUps
from firsttoken.report.selection import Selection as Selection
from firsttoken.report.span_table import PERCENTILES as PERCENTILES
from firsttoken.report.span_table import Aggregate, SpanTable

if TYPE_CHECKING:
    from firsttoken.report.traces import Span

TTFT = "ttft"
ANSWER = "answer"
PACE = "tokens_per_second"
LONGEST_GAP = "longest_gap"
MEASURES = (TTFT, ANSWER, PACE, LONGEST_GAP)
WAITS = ("headers", "first_token", "program")
CACHED_SHARE = "cached_share"
RATES = ("error_rate", "no_first_token_rate", "stall_rate", "retry_rate", CACHED_SHARE)
#: The columns that are positive for a stream that had a first token and stalled.
STALLED = ("has_wait", "stalls")

TURNS = "turns"
FIRST_WORD = "first_word"
TIME_TO_LEAVE = "time_to_leave"
TURN_MEASURES = (FIRST_WORD, TIME_TO_LEAVE)
LEFT_RATE = "left_rate"
TURN_ERROR_RATE = "turn_error_rate"
TURN_RATES = (LEFT_RATE, TURN_ERROR_RATE)
#: Columns of turns that are averaged.
TURN_AVERAGED = (
    *(f"wait_{part}" for part in vocabulary.TURN_PARTS),
    *(f"unseen_{part}" for part in vocabulary.UNSEEN_PARTS),
)

# A percentile is flagged unless this many streams lie beyond it.
_FEWEST_BEYOND = 5
_MOST_DESCRIBED = 10
MOST_NAMES = 10_000
TOKENS = ("input_tokens", "output_tokens")
#: Columns of streams that are summed, and whose known and positive values are counted.
COUNTED = ("stalls", "retries", *TOKENS)

#: The cached tokens, the input tokens and their square, of a stream that tells both counts.
_OF_THE_CACHE = ("told_cached", "told_input", "told_input_squared")


def _of_any_table(measures: Iterable[str], outcomes: Iterable[str]) -> Iterator[Aggregate]:
    yield Aggregate("size", "count", "start_ns")
    yield Aggregate("first_ns", "min", "start_ns")
    yield Aggregate("last_ns", "max", "start_ns")
    for measure in measures:
        yield Aggregate(f"{measure}_count", "count", measure)
        for level in PERCENTILES:
            yield Aggregate(f"{measure}_p{level}", "percentile", measure, level)
    for outcome in outcomes:
        yield Aggregate(f"outcome_{outcome}", "equal", "outcome", outcome)


def _totals(column: str) -> tuple[Aggregate, Aggregate]:
    return Aggregate(f"{column}_count", "count", column), Aggregate(f"{column}_sum", "sum", column)


#: What a `Group` and a `TurnGroup` are made from, in either source.
STREAM_AGGREGATES = (
    *_of_any_table(MEASURES, vocabulary.OUTCOMES),
    *(Aggregate(f"marker_{marker}", "equal", "marker", marker) for marker in vocabulary.MARKERS),
    *(Aggregate(f"wait_{wait}_mean", "mean", f"wait_{wait}") for wait in WAITS),
    *(total for part in vocabulary.STREAM_PARTS for total in _totals(f"part_{part}")),
    *(total for column in COUNTED for total in _totals(column)),
    *(Aggregate(f"{column}_hits", "positive", column) for column in COUNTED),
    *(Aggregate(f"{column}_sum", "sum", column) for column in _OF_THE_CACHE),
)
TURN_AGGREGATES = (
    *_of_any_table(TURN_MEASURES, vocabulary.TURN_OUTCOMES),
    *(Aggregate(f"{column}_mean", "mean", column) for column in TURN_AVERAGED),
    *(
        Aggregate(f"reason_{each}", "equal", "unseen_reason", each)
        for each in vocabulary.UNSEEN_REASONS
    ),
    *hang_ups.AGGREGATES,
)


def streams_needed(percentile: int) -> int:
    return _FEWEST_BEYOND * 100 // min(percentile, 100 - percentile)


@dataclass(frozen=True)
class Spread:
    count: int
    percentiles: Mapping[int, float]

    @classmethod
    def of(cls, measure: str, row: Mapping[str, Any]) -> "Spread":
        count = row[f"{measure}_count"]
        return cls(count, {p: row[f"{measure}_p{p}"] for p in PERCENTILES if count})

    def too_few(self, percentile: int) -> bool:
        return 0 < self.count < streams_needed(percentile)

    def record(self) -> dict[str, Any]:
        return {
            "count": self.count,
            **{f"p{level}": self.percentiles.get(level) for level in PERCENTILES},
            "too_few": [f"p{level}" for level in PERCENTILES if self.too_few(level)],
        }


@dataclass(frozen=True)
class Rate:
    """`hits` among the streams for which it is `known`."""

    hits: float
    known: float

    @property
    def value(self) -> float | None:
        return self.hits / self.known if self.known else None


@dataclass(frozen=True)
class CachedShare(Rate):
    """The cached part of the input tokens, among the streams that tell it.

    A stream's tokens hit or miss together, so `hits` and `known` count streams and not tokens: as
    many of one size as would weigh the same (Kish's effective sample size).
    """

    share: float | None = None

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "CachedShare":
        cached, tokens, squares = (row[f"{column}_sum"] for column in _OF_THE_CACHE)
        if not squares:
            return cls(0, 0)
        share, streams = cached / tokens, tokens**2 / squares
        return cls(share * streams, streams, share)

    @property
    def value(self) -> float | None:
        return self.share


@dataclass(frozen=True)
class Group:
    #: Empty for the streams that lack the attribute, and None for all streams together.
    name: str | None
    streams: int
    first_ns: int
    last_ns: int
    spreads: Mapping[str, Spread]
    rates: Mapping[str, Rate]
    markers: Mapping[str, int]
    outcomes: Mapping[str, int]
    #: Means, which unlike percentiles add up.
    waits: Mapping[str, float | None]
    stalls: int | None
    input_tokens: int | None
    output_tokens: int | None
    #: How many streams have a first token and the six parts of its wait, and the means of those.
    with_parts: int = 0
    parts: Mapping[str, float | None] = field(default_factory=dict)
    #: For each total of tokens, the streams that told no count, and so are not in it.
    uncounted: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str | None, row: Mapping[str, Any]) -> "Group":
        """From a row of `STREAM_AGGREGATES`."""

        def total(column: str) -> int | None:
            return round(row[f"{column}_sum"]) if row[f"{column}_count"] else None

        streams, with_parts = row["size"], row["part_provider_count"]
        markers = {marker: row[f"marker_{marker}"] for marker in vocabulary.MARKERS}
        outcomes = {outcome: row[f"outcome_{outcome}"] for outcome in vocabulary.OUTCOMES}
        rates = (
            Rate(outcomes[semconv.OUTCOME_ERROR] + outcomes[semconv.OUTCOME_TRUNCATED], streams),
            Rate(markers[vocabulary.NO_FIRST_TOKEN], streams - markers[vocabulary.UNTIMED]),
            Rate(row["stalls_hits"], row["stalls_count"]),
            Rate(row["retries_hits"], row["retries_count"]),
            CachedShare.of(row),
        )
        return cls(
            name,
            streams,
            row["first_ns"],
            row["last_ns"],
            {measure: Spread.of(measure, row) for measure in MEASURES},
            dict(zip(RATES, rates, strict=True)),
            markers,
            outcomes,
            {wait: row[f"wait_{wait}_mean"] for wait in WAITS},
            total("stalls"),
            total("input_tokens"),
            total("output_tokens"),
            with_parts,
            {
                part: row[f"part_{part}_sum"] / with_parts if row[f"part_{part}_count"] else None
                for part in vocabulary.STREAM_PARTS
            },
            uncounted={column: streams - row[f"{column}_count"] for column in TOKENS},
        )

    @classmethod
    def empty(cls) -> "Group":
        return cls.of(None, defaultdict(int, {f"wait_{wait}_mean": None for wait in WAITS}))


@dataclass(frozen=True)
class TurnGroup:
    #: Empty for the turns that lack the attribute, and None for all turns together.
    name: str | None
    turns: int
    first_ns: int
    last_ns: int
    spreads: Mapping[str, Spread]
    rates: Mapping[str, Rate]
    outcomes: Mapping[str, int]
    #: Means of the answered turns that have their parts, and of the unseen ones that do.
    waits: Mapping[str, float | None]
    unseen_waits: Mapping[str, float | None]
    #: How many unseen turns give each reason.
    unseen_reasons: Mapping[str, int]
    hang_ups: HangUps

    @classmethod
    def of(cls, name: str | None, row: Mapping[str, Any]) -> "TurnGroup":
        """From a row of `TURN_AGGREGATES`."""
        outcomes = {outcome: row[f"outcome_{outcome}"] for outcome in vocabulary.TURN_OUTCOMES}
        return cls(
            name,
            row["size"],
            row["first_ns"],
            row["last_ns"],
            {measure: Spread.of(measure, row) for measure in TURN_MEASURES},
            {
                LEFT_RATE: Rate(outcomes[semconv.TURN_LEFT], row["size"]),
                TURN_ERROR_RATE: Rate(outcomes[semconv.OUTCOME_ERROR], row["size"]),
            },
            outcomes,
            {part: row[f"wait_{part}_mean"] for part in vocabulary.TURN_PARTS},
            {part: row[f"unseen_{part}_mean"] for part in vocabulary.UNSEEN_PARTS},
            {reason: row[f"reason_{reason}"] for reason in vocabulary.UNSEEN_REASONS},
            HangUps.of(row),
        )

    @classmethod
    def empty(cls) -> "TurnGroup":
        return cls.of(None, defaultdict(int, {f"{name}_mean": None for name in TURN_AVERAGED}))


AnyGroup = Group | TurnGroup


@dataclass(frozen=True)
class Stream:
    """One stream that had a first token."""

    trace_id: str
    span_id: str
    name: str
    start_ns: int
    outcome: str
    ttft: float
    duration: float | None
    wait_headers: float | None
    answer: float | None
    longest_gap: float | None
    stalls: float | None
    #: From the start of an adopted span to that of the call. `duration` is the span's.
    call_offset: float = 0.0


@dataclass(frozen=True)
class Turn:
    """One turn that had a first word."""

    trace_id: str
    span_id: str
    name: str
    start_ns: int
    model: str
    first_word: float
    waits: Mapping[str, float | None]

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Turn":
        waits = {part: row[f"wait_{part}"] for part in vocabulary.TURN_PARTS}
        return cls(**{column: row[column] for column in _TURN_FIELDS}, waits=waits)


_STREAM_COLUMNS = tuple(each.name for each in dataclasses.fields(Stream))
_TURN_FIELDS = ("trace_id", "span_id", "name", "start_ns", "model", FIRST_WORD)
_TURN_COLUMNS = (*_TURN_FIELDS, *(f"wait_{part}" for part in vocabulary.TURN_PARTS))


@dataclass(frozen=True)
class TurnSummary:
    by: str
    total: TurnGroup
    groups: list[TurnGroup]
    slowest: list[Turn]

    def __post_init__(self) -> None:
        self.groups.sort(key=lambda group: (-group.turns, group.name))


@dataclass(frozen=True)
class PromptSize:
    """A group's streams with `least` input tokens or more, up to the next size."""

    name: str
    least: int
    streams: int
    ttft: Spread
    cached_share: float | None


@dataclass(frozen=True)
class Summary:
    total: Group
    groups: list[Group]
    slowest: list[Stream]
    turns: TurnSummary | None = None
    #: Streams that an SDK's own cache answered, which are in no other figure.
    cache_hits: int = 0
    prompt_sizes: list[PromptSize] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not self.groups and self.turns is None

    def __post_init__(self) -> None:
        self.groups.sort(key=lambda group: (-group.streams, group.name))


@dataclass
class Skipped:
    """What could not be read. All of it is counted, and the first few are described."""

    count: int = 0
    #: File, line and reason.
    first: list[tuple[str, int, str]] = field(default_factory=list)

    def add(self, file: str, line: int, why: str) -> None:
        self.include(Skipped(1, [(file, line, why)]))

    def include(self, other: "Skipped") -> None:
        self.count += other.count
        self.first += other.first[: _MOST_DESCRIBED - len(self.first)]


class Source(abc.ABC):
    """Trace files, or ClickHouse, as a table of streams and a table of turns."""

    #: For people, and without any password.
    label: str
    skipped: Skipped
    selection: Selection
    streams: SpanTable
    turns: SpanTable

    def summarize(self, slowest: int) -> Summary:
        """With so many of the slowest streams, and of the slowest turns."""
        turns = self._summarize_turns(slowest) if self.has_turns() else None
        total, groups = self.streams.aggregate(STREAM_AGGREGATES)
        if not groups:
            return Summary(Group.empty(), [], [], turns, self.count_cache_hits())
        return Summary(
            Group.of(None, total),
            [Group.of(row["name"], row) for row in groups],
            [Stream(**row) for row in self.streams.largest(TTFT, slowest, _STREAM_COLUMNS)],
            turns,
            self.count_cache_hits(),
        )

    def _summarize_turns(self, slowest: int) -> TurnSummary | None:
        total, groups = self.turns.aggregate(TURN_AGGREGATES)
        if not groups:
            return None
        return TurnSummary(
            self.selection.turns_by,
            TurnGroup.of(None, total),
            [TurnGroup.of(row["name"], row) for row in groups],
            [Turn.of(row) for row in self.turns.largest(FIRST_WORD, slowest, _TURN_COLUMNS)],
        )

    def most_stalled(self) -> Stream | None:
        """Of the streams that stalled, the one with the longest gap."""
        rows = self.streams.largest(LONGEST_GAP, 1, _STREAM_COLUMNS, STALLED)
        return Stream(**rows[0]) if rows else None

    @abc.abstractmethod
    def has_turns(self) -> bool: ...

    @abc.abstractmethod
    def count_cache_hits(self) -> int:
        """The streams that an SDK's own cache answered. They are not in `streams`."""

    @abc.abstractmethod
    def attribute_names(self) -> set[str]:
        """Of spans and resources: those of the selection that they have, and if not all, others."""

    @abc.abstractmethod
    def chunks(self, stream: Stream) -> list[float]:
        """When the recorded chunks of a slowest or most stalled stream came, from its start."""

    @abc.abstractmethod
    def spans(self, prefixes: Sequence[str]) -> list["Span"]:
        """As `traces.Traces` gives them. Files are read again for it."""

    @abc.abstractmethod
    def close(self) -> None: ...
