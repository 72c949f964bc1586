"""Conditions such as `ttft.p95<500ms`."""

import operator
import re
from dataclasses import dataclass
from decimal import Decimal

from firsttoken.report import model
from firsttoken.report.errors import ReportError
from firsttoken.report.figures import STREAMS, Figure

_OPERATORS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_FORM = re.compile(r"\s*([\w.]+)\s*(<=|>=|<|>)\s*(\d+\.?\d*|\.\d+)\s*([a-z%]*)\s*", re.ASCII)
_MEASURES = (*model.MEASURES, model.FIRST_WORD)
_FIGURES = {
    str(figure): figure
    for figure in (
        *(Figure(measure, level) for measure in _MEASURES for level in model.PERCENTILES),
        *map(Figure, (*model.RATES, STREAMS, *model.TURN_RATES, model.TURNS)),
    )
}
KNOWN_FIGURES = (
    f"{', '.join(_MEASURES)}, each with "
    f"{', '.join(f'.p{level}' for level in model.PERCENTILES)}; "
    f"{', '.join((*model.RATES, *model.TURN_RATES))}; {STREAMS}, {model.TURNS}"
)


@dataclass(frozen=True)
class Condition:
    text: str
    figure: Figure
    relation: str
    limit: float

    def holds(self, value: float | None) -> bool:
        """A figure that is absent cannot be shown to hold."""
        return value is not None and bool(_OPERATORS[self.relation](value, self.limit))


def parse_condition(text: str) -> Condition:
    if not (match := _FORM.fullmatch(text.lower())):
        raise ReportError(f"{text!r} is not a condition. Write one in quotes: 'ttft.p95<500ms'.")
    name, relation, amount, unit = match.groups()
    if (figure := _FIGURES.get(name)) is None:
        raise ReportError(f"{name} is not a figure. There are: {KNOWN_FIGURES}.")
    if figure.is_duration:
        divisors, wanted = {"ms": 1000, "s": 1}, "a time, such as 500ms or 1.5s"
    elif figure.is_rate:
        divisors, wanted = {"%": 100}, "a percentage, such as 1%"
    else:
        divisors, wanted = {"": 1}, "a number with no unit"
    if unit not in divisors:
        raise ReportError(f"in {text!r}, {name} needs {wanted}.")
    return Condition(text.strip(), figure, relation, float(Decimal(amount) / divisors[unit]))
