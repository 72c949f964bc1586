"""`firsttoken compare`: what changed between two sets of streams, and what is only noise."""

import argparse
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from firsttoken.cli import formats, reading, selecting
from firsttoken.cli.errors import CommandError
from firsttoken.cli.terminal import emit, printable, table
from firsttoken.report import tables, vocabulary
from firsttoken.report.figures import NEVER, Figure, finite, group_name, part_name, plural
from firsttoken.report.model import Summary
from firsttoken.report.selection import Match, Selection

if TYPE_CHECKING:
    from firsttoken.report.comparison import Change

_SIDES = ("before", "after")
_NOUNS = ("turn", "stream")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "compare",
        help="did a change make it worse?",
        description="Show each change between two sets of streams, with a confidence interval.",
    )
    parser.add_argument("before", metavar="BEFORE", help=reading.SOURCE_HELP)
    parser.add_argument("after", metavar="AFTER", nargs="?", help="the same; or use --split")
    parser.add_argument(
        "--split",
        metavar="TIME|NAME=A,B",
        help="compare what came before this time with what came after it, or what has one value "
        "with what has another, as in service.version=1.4,1.5",
    )
    selecting.add_by_option(parser)
    selecting.add_filter_options(parser)
    parser.add_argument(
        "--together",
        action="store_true",
        help="compare all streams as one group, as after a change of model",
    )
    parser.add_argument(
        "--confidence",
        type=float,
        default=95,
        metavar="PERCENT",
        help="of all the intervals together (default: %(default)s)",
    )
    parser.add_argument("--fail-if-worse", action="store_true", help="exit with 1 on a regression")
    formats.add_format_options(parser)
    parser.set_defaults(handle=reading.command(_handle))


def _sides(arguments: argparse.Namespace) -> list[tuple[str, Selection]]:
    if not arguments.after and not arguments.split:
        raise CommandError("give two sources, or one and --split TIME or --split NAME=A,B.")
    locations = [arguments.before, arguments.after or arguments.before]
    if locations == ["-", "-"]:
        raise CommandError("standard input can be read only once. Save it to a file.")
    before = after = selecting.selection_of(arguments, locations)
    if arguments.together:
        # No span has an attribute without a name, so all fall into one group.
        before = after = dataclasses.replace(before, by="")
    if matches := _split_values(arguments):
        # Grouped by the name that tells the sides apart, they would have no group in common.
        split_by = matches[0].name
        by = ",".join(name for name in before.stream_names if name != split_by)
        before, after = (
            dataclasses.replace(before, by=by, split_by=split_by, where=(*before.where, match))
            for match in matches
        )
    elif arguments.split:
        other_form = " For two values, write NAME=A,B."
        split = selecting.moment("--split", arguments.split, other_form)
        before = dataclasses.replace(before, until_ns=min(split, before.until_ns))
        after = dataclasses.replace(after, since_ns=max(split, after.since_ns))
    return list(zip(locations, (before, after), strict=True))


def _split_values(arguments: argparse.Namespace) -> list[Match]:
    """Those of before and after, unless the split is by time."""
    if "=" not in (arguments.split or ""):
        return []
    name, both = selecting.name_and_value("--split", arguments.split)
    values = [value.strip() for value in both.split(",")]
    if len(values) != len(_SIDES) or values[0] == values[1]:
        raise CommandError(
            f"--split {arguments.split}: give two different values, as in service.version=1.4,1.5."
        )
    return [Match(name, (value,)) for value in values]


def _handle(arguments: argparse.Namespace) -> int:
    if not 50 <= arguments.confidence <= 99.999:
        raise CommandError("--confidence must be a percentage from 50 to 99.999.")
    (first, before), (second, after) = _sides(arguments)
    from firsttoken.report import comparison
    from firsttoken.report.findings.shifts import with_parts

    with (
        reading.reading([first], before, arguments.table) as old,
        reading.reading([second], after, arguments.table) as new,
    ):
        selecting.check_grouping(before, old, new)
        sources, summaries = (old[0], new[0]), (old[1], new[1])
        changes = comparison.compare(sources, summaries, arguments.confidence / 100)
        changes = with_parts(changes, sources, summaries)
    if not changes:
        raise CommandError(
            f"the two sides have no {printable(before.by)} in common. Try --together, or --by."
        )
    worse = sum(change.verdict == comparison.WORSE for change in changes)
    if arguments.json:
        record: dict[str, Any] = {
            "by": before.by or None,
            "confidence": arguments.confidence / 100,
            "worse": worse,
            **_changes_record(changes, summaries, "stream"),
            "skipped_lines": sum(source.skipped.count for source in sources),
            "cache_hits": sum(summary.cache_hits for summary in summaries),
            "turns": None,
        }
        if any(summary.turns for summary in summaries):
            of_turns = _changes_record(changes, summaries, "turn")
            record["turns"] = {"by": before.turns_by or None, **of_turns}
        emit(formats.as_json(record))
    elif arguments.csv:
        emit(formats.as_csv([_record(change) for change in changes]))
    else:
        sides = [
            f"Before is {a}, and after is {b}."
            for a, b in itertools.pairwise(_split_values(arguments))
        ]
        notes = map(reading.paragraph, [*sides, *_notes(summaries, arguments.confidence, worse)])
        emit("\n\n".join([*_tables(changes, summaries, before), "\n".join(notes)]))
    return 1 if worse and arguments.fail_if_worse else 0


def _record(change: "Change") -> dict[str, Any]:
    return {
        "name": change.name or None,
        "figure": str(change.figure),
        "before": finite(change.before),
        "after": finite(change.after),
        "change": finite(change.after - change.before),
        "low": finite(change.low),
        "high": finite(change.high),
        "verdict": change.verdict,
        "more_needed": change.more_needed,
        "part": next(iter(change.parts), None),
        "parts": change.parts,
        "function": next(iter(_chief_functions(change)), None),
        **{
            f"{key}_{side}": count
            for side, sample in zip(_SIDES, change.samples, strict=False)
            for key, count in sample.record().items()
        },
    }


def _json_record(change: "Change") -> dict[str, Any]:
    steps = [{"function": name, "change": seconds} for name, seconds in change.functions.items()]
    return _record(change) | {"steps": steps}


def _sizes(summary: Summary, noun: str) -> dict[str, int]:
    """How many turns, or streams, each group has."""
    if noun == "stream":
        return {group.name or "": group.streams for group in summary.groups}
    return {g.name or "": g.turns for g in summary.turns.groups} if summary.turns else {}


def _unmatched(summaries: Sequence[Summary], noun: str) -> Iterator[tuple[str, list[str]]]:
    before, after = (set(_sizes(summary, noun)) for summary in summaries)
    return zip(_SIDES, (sorted(before - after), sorted(after - before)), strict=True)


def _noun(change: "Change") -> str:
    return "turn" if change.figure.is_of_turns else "stream"


def _changes_record(
    changes: Sequence["Change"], summaries: Sequence[Summary], noun: str
) -> dict[str, Any]:
    return {
        "changes": [_json_record(change) for change in changes if _noun(change) == noun],
        **{f"only_{side}": names for side, names in _unmatched(summaries, noun)},
    }


def _signed(figure: Figure, value: float) -> str:
    return "+" * (value > 0) + figure.write(value) if math.isfinite(value) else "?"


def _row(change: "Change") -> list[str]:
    figure = change.figure
    return [
        str(figure),
        figure.write(change.before),
        figure.write(change.after),
        _signed(figure, change.after - change.before),
        f"{_signed(figure, change.low)} to {_signed(figure, change.high)}",
        change.verdict,
    ]


def _tables(
    changes: Sequence["Change"], summaries: Sequence[Summary], selection: Selection
) -> Iterator[str]:
    by = {"stream": selection.by, "turn": selection.turns_by}
    sizes = {noun: [_sizes(summary, noun) for summary in summaries] for noun in _NOUNS}
    for (noun, name), found in itertools.groupby(changes, lambda each: (_noun(each), each.name)):
        group = list(found)
        before, after = (side[name] for side in sizes[noun])
        title = printable(group_name(name if by[noun] else None))
        counts = f"{plural(before, noun)} before, {after:,} after"
        rows = [["", *_SIDES, "change", "interval", ""], *map(_row, group)]
        notes = map(
            reading.paragraph, (*_part_notes(group), *_sample_notes(group), *_more(group, noun))
        )
        yield "\n".join([f"{title}: {counts}", table(rows, range(1, 5)), *notes])


def _more(changes: Sequence["Change"], noun: str) -> Iterator[str]:
    needed = sorted((c.more_needed, str(c.figure)) for c in changes if c.more_needed)
    if needed:
        counts = ", ".join(f"{count:,} for {figure}" for count, figure in needed)
        yield f"To settle what is unclear, each side needs about so many more {noun}s: {counts}."


def _part_notes(changes: Sequence["Change"]) -> Iterator[str]:
    for change in (change for change in changes if change.parts):
        least = max(map(abs, change.parts.values())) / 5
        moved = ", ".join(
            f"{part_name(part, f'{_noun(change)}s')} {_signed(change.figure, seconds)}"
            for part, seconds in change.parts.items()
            if abs(seconds) >= least
        )
        yield f"What changed in {change.figure}: {moved}."
        if functions := _chief_functions(change):
            named = (
                f"{name} {_signed(change.figure, change.functions[name])}" for name in functions
            )
            yield f"In the program's code: {', '.join(named)}."


def _chief_functions(change: "Change") -> list[str]:
    """Those that account for a fifth of the change or more."""
    whole = change.after - change.before
    return [name for name, seconds in change.functions.items() if whole and seconds / whole >= 0.2]


def _sample_notes(changes: Sequence["Change"]) -> Iterator[str]:
    for change in changes:
        if any(sample.answered < sample.group.turns for sample in change.samples):
            over = " and ".join(f"{s.failed + s.left_late:,}" for s in change.samples)
            out = " and ".join(f"{s.left_out:,}" for s in change.samples)
            yield f"In {change.figure}, {over} turns count as over, and {out} are left out."


def _notes(summaries: Sequence[Summary], confidence: float, worse: int) -> Iterator[str]:
    yield f"{plural(worse, 'figure')} got worse." if worse else "Nothing is shown to be worse."
    yield (
        f"The intervals hold together with {confidence:g}% confidence. A change is unclear if its "
        "interval includes zero, and ? is an end that too few streams leave open. What it would "
        "take to settle one assumes that it is as large as it looks."
    )
    turns = [summary.turns.total for summary in summaries if summary.turns]
    if any(rate.hits for total in turns for rate in total.rates.values()):
        yield (
            "A turn counts as over if it failed, or if its user left after waiting longer than "
            f"that percentile of the answered turns. A percentile among those is {NEVER}."
        )
    for noun, only in zip(_NOUNS, ("Turns only", "Only"), strict=True):
        for side, names in _unmatched(summaries, noun):
            if names:
                yield f"{only} {side}, so not compared: {', '.join(map(group_name, names))}."
    for side, summary in zip(_SIDES, summaries, strict=True):
        yield from (f"{side.capitalize()}: {note}" for note in tables.cache_notes(summary))
    totals = [summary.total for summary in summaries]
    fallbacks = (vocabulary.OPENINFERENCE, vocabulary.ATTRIBUTE)
    if any(total.markers[marker] for total in totals for marker in fallbacks):
        for side, total in zip(_SIDES, totals, strict=True):
            yield f"{side.capitalize()}: {' '.join(tables.marker_notes(total))}"
