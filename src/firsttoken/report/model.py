"""The questions that a source answers, and the shape of its answers. Durations are seconds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from firsttoken import semconv
from firsttoken.report import vocabulary
from firsttoken.report.sampling import Cuts, Rows

TTFT = "ttft"
ANSWER = "answer"
PACE = "tokens_per_second"
LONGEST_GAP = "longest_gap"
MEASURES = (TTFT, ANSWER, PACE, LONGEST_GAP)
PERCENTILES = (5, 50, 90, 95, 99)
WAITS = ("headers", "first_token", "program")
RATES = ("error_rate", "no_first_token_rate", "stall_rate", "retry_rate")

ROUTE = "route"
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

BINS_PER_DECADE = 20
#: Shorter times share the lowest bin.
SHORTEST_BINNED = 1e-4

# A percentile is flagged unless this many streams lie beyond it.
_FEWEST_BEYOND = 5
_MOST_DESCRIBED = 10
#: The groupings that are not the name of an attribute.
GROUPINGS = ("model", "provider", "service")
MOST_NAMES = 10_000


@dataclass(frozen=True)
class Selection:
    """Streams and turns that started from `since_ns` and before `until_ns`, and their grouping."""

    by: str = "model"
    since_ns: int = 0
    until_ns: int = 2**63 - 1

    @property
    def by_attribute(self) -> bool:
        return self.by not in ("", *GROUPINGS)

    @property
    def turns_by_route(self) -> bool:
        """A turn may call several models and providers, so those group only streams."""
        return self.by in ("model", "provider")

    @property
    def turns_by(self) -> str:
        return ROUTE if self.turns_by_route else self.by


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


@dataclass(frozen=True)
class Rate:
    """`hits` among the streams for which it is `known`."""

    hits: int
    known: int

    @property
    def value(self) -> float | None:
        return self.hits / self.known if self.known else None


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

    @classmethod
    def of(cls, name: str | None, row: Mapping[str, Any]) -> "Group":
        """From the aggregates, which both sources name alike."""

        def total(column: str) -> int | None:
            return round(row[f"{column}_sum"]) if row[f"{column}_count"] else None

        streams, with_parts = row["streams"], row["part_provider_count"]
        markers = {marker: row[f"marker_{marker}"] for marker in vocabulary.MARKERS}
        outcomes = {outcome: row[f"outcome_{outcome}"] for outcome in vocabulary.OUTCOMES}
        rates = (
            Rate(outcomes[semconv.OUTCOME_ERROR] + outcomes[semconv.OUTCOME_TRUNCATED], streams),
            Rate(markers[vocabulary.NO_FIRST_TOKEN], streams - markers[vocabulary.UNTIMED]),
            Rate(row["stalls_hits"], row["stalls_count"]),
            Rate(row["retries_hits"], row["retries_count"]),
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

    @classmethod
    def of(cls, name: str | None, row: Mapping[str, Any]) -> "TurnGroup":
        """From the aggregates, which both sources name alike."""
        outcomes = {outcome: row[f"outcome_{outcome}"] for outcome in vocabulary.TURN_OUTCOMES}
        return cls(
            name,
            row["turns"],
            row["first_ns"],
            row["last_ns"],
            {measure: Spread.of(measure, row) for measure in TURN_MEASURES},
            {
                LEFT_RATE: Rate(outcomes[semconv.TURN_LEFT], row["turns"]),
                TURN_ERROR_RATE: Rate(outcomes[semconv.OUTCOME_ERROR], row["turns"]),
            },
            outcomes,
            {part: row[f"wait_{part}_mean"] for part in vocabulary.TURN_PARTS},
            {part: row[f"unseen_{part}_mean"] for part in vocabulary.UNSEEN_PARTS},
        )

    @classmethod
    def empty(cls) -> "TurnGroup":
        return cls.of(None, defaultdict(int, {f"{name}_mean": None for name in TURN_AVERAGED}))


AnyGroup = Group | TurnGroup


#: Columns that are summed, and whose known and positive values are counted.
COUNTED = ("stalls", "retries", "input_tokens", "output_tokens")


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
        columns = ("trace_id", "span_id", "name", "start_ns", "model", FIRST_WORD)
        waits = {part: row[f"wait_{part}"] for part in vocabulary.TURN_PARTS}
        return cls(**{column: row[column] for column in columns}, waits=waits)


@dataclass(frozen=True)
class TurnSummary:
    by: str
    total: TurnGroup
    groups: list[TurnGroup]
    slowest: list[Turn]

    def __post_init__(self) -> None:
        self.groups.sort(key=lambda group: (-group.turns, group.name))


@dataclass(frozen=True)
class Summary:
    total: Group
    groups: list[Group]
    slowest: list[Stream]
    turns: TurnSummary | None = None
    #: Streams that an SDK's own cache answered, which are in no other figure.
    cache_hits: int = 0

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


#: For each group's name and each measure, positions (from 1) among its sorted values.
Ranks = Mapping[str, Mapping[str, Sequence[int]]]
_Item = TypeVar("_Item")
#: Several questions, or their answers, for each name of a group of turns. None names all turns.
Wanted = Mapping[str | None, Sequence[_Item]]


class Source(Protocol):
    #: For people, and without any password.
    label: str
    skipped: Skipped

    def summarize(self, slowest: int) -> Summary:
        """With so many of the slowest streams, and of the slowest turns."""

    def attribute_names(self) -> set[str]:
        """Of spans and resources: the one to group by if any has it, and else those they have."""

    def sample_streams(self, cuts: Cuts) -> Rows:
        """By group, the `sampling.STREAM_COLUMNS` of streams that had a first token."""

    def sample_turns(self, cuts: Cuts) -> Rows:
        """By group, the `sampling.TURN_COLUMNS` of turns that were answered or unseen."""

    def left_after(self, limits: Wanted[float]) -> Wanted[int]:
        """How many users had waited longer than each limit when they left."""

    def ranked_first_words(self, ranks: Wanted[int]) -> Wanted[float]:
        """The times to first word at these positions (from 1) among the sorted ones."""

    def ranked(self, ranks: Ranks) -> dict[str, dict[str, list[float]]]:
        """The values at these positions."""

    def histogram(self, names: Sequence[str]) -> list[tuple[str, int, int]]:
        """Name, logarithmic bin and count of the times to first token, sorted."""

    def over_time(
        self, names: Sequence[str], step_ns: int
    ) -> list[tuple[str, int, int, float, float]]:
        """Name, start of the period, count, p50 and p95 of the time to first token, sorted."""

    def most_stalled(self) -> Stream | None:
        """Of the streams that stalled, the one with the longest gap."""

    def chunks(self, stream: Stream) -> list[float]:
        """When the recorded chunks of a slowest or most stalled stream came, from its start."""

    def close(self) -> None: ...
