"""Whether each condition holds in each group."""

from collections.abc import Sequence
from dataclasses import dataclass

from firsttoken.report import first_words, model
from firsttoken.report.conditions import Condition
from firsttoken.report.first_words import Sample
from firsttoken.report.model import AnyGroup, Source, Summary, TurnGroup


@dataclass(frozen=True)
class Verdict:
    condition: Condition
    group: AnyGroup
    value: float | None
    #: Only for a percentile of the first word.
    sample: Sample | None = None

    @property
    def holds(self) -> bool:
        return self.condition.holds(self.value)

    @property
    def count(self) -> int:
        """How many values a percentile rests on."""
        kind = self.condition.figure.kind
        return self.sample.size if self.sample else self.group.spreads[kind].count

    @property
    def too_few(self) -> bool:
        level = self.condition.figure.percentile
        return bool(level) and 0 < self.count < model.streams_needed(level)


def judge(
    source: Source, summary: Summary, conditions: Sequence[Condition], *, each_group: bool
) -> list[Verdict]:
    """Those of turns come first. With no turns, a condition on them is judged on none."""
    turn_groups = [TurnGroup.empty()]
    if turns := summary.turns:
        turn_groups = turns.groups if each_group else [turns.total]
    of_turns = [(c, group) for group in turn_groups for c in conditions if c.figure.is_of_turns]
    waits = [(c, group) for c, group in of_turns if c.figure.kind == model.FIRST_WORD]
    samples = first_words.samples(source, [(group, c.limit) for c, group in waits])
    levels = [(s, c.figure.percentile) for s, (c, _) in zip(samples, waits, strict=True)]
    judged = zip(first_words.percentiles(source, levels), samples, strict=True)
    return [
        *(
            Verdict(c, group, *next(judged))
            if c.figure.kind == model.FIRST_WORD
            else Verdict(c, group, c.figure.of(group))
            for c, group in of_turns
        ),
        *(
            Verdict(c, group, c.figure.of(group))
            for group in (summary.groups if each_group else [summary.total])
            for c in conditions
            if not c.figure.is_of_turns
        ),
    ]
