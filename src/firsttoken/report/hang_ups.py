"""What users who leave cost: how many hung up while a model ran, and how long it ran on."""

from dataclasses import dataclass

from firsttoken.report.span_table import Aggregate, Row

#: A call that ends sooner than this after its user has gone was stopped, and did not run on.
RAN_ON_SECONDS = 0.25
TIME = "time_after_hang_up"
AGGREGATES = (
    *(Aggregate(f"{x}_hits", "positive", x) for x in ("hung_up", "mid_answer", "ran_on")),
    Aggregate(f"{TIME}_count", "count", TIME),
    Aggregate(f"{TIME}_sum", "sum", TIME),
    Aggregate(f"{TIME}_max", "max", TIME),
)


@dataclass(frozen=True)
class HangUps:
    """Of a group of turns."""

    turns: int = 0
    #: Those that had been sent a word by then.
    mid_answer: int = 0
    ran_on: int = 0
    #: Those whose calls had not all ended when the turn was recorded. They are not in `seconds`.
    untimed: int = 0
    #: How long the models ran on, in all and at the most.
    seconds: float | None = None
    longest: float | None = None

    @classmethod
    def of(cls, row: Row) -> "HangUps":
        turns, timed = row["hung_up_hits"], row[f"{TIME}_count"]
        times = (row[f"{TIME}_sum"], row[f"{TIME}_max"]) if timed else (None, None)
        return cls(turns, row["mid_answer_hits"], row["ran_on_hits"], turns - timed, *times)
