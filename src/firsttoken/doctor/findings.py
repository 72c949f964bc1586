"""What a check has to say."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Problem(NamedTuple):
    what: str
    fix: str


@dataclass
class Section:
    title: str
    rows: list[tuple[str, str]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def show(self, name: str, text: str) -> None:
        self.rows.append((name, text))

    def flag(self, what: str, fix: str) -> None:
        # Traces and metrics share variables, and so their mistakes.
        if (problem := Problem(what, fix)) not in self.problems:
            self.problems.append(problem)
