"""The options that choose streams and turns, and group them."""

import argparse
import difflib
from collections.abc import Iterable, Sequence
from typing import Any

from firsttoken.cli.errors import CommandError
from firsttoken.report.model import Source, Summary
from firsttoken.report.moments import parse_moment
from firsttoken.report.selection import GROUPINGS, Match, Selection, values_of
from firsttoken.report.sources import is_url

_MOST_NAMES = 2


class _AddName(argparse.Action):
    """`--by a --by b` is `--by a,b`. The first one replaces the default."""

    def __call__(self, _parser: Any, arguments: Any, name: Any, _option: Any = None) -> None:
        arguments.by = f"{arguments.by},{name}" if arguments.has_by else name
        arguments.has_by = True


def add_by_option(parser: argparse.ArgumentParser, by: str | None = "model") -> None:
    parser.add_argument(
        "--by",
        default=by,
        action=_AddName,
        metavar="NAME[,NAME]",
        help="group by one or two of model, provider, service, and any attribute of the span or "
        f"its resource (default: {by or 'all together'}). For model and provider, turns are "
        "grouped by route",
    )
    parser.set_defaults(has_by=False)


def add_filter_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        action="append",
        metavar="NAME=VALUE",
        help="only what has this value, for a name as in --by. It can be given several times",
    )
    for option, words in (("--since", "from"), ("--until", "before")):
        parser.add_argument(
            option,
            metavar="TIME",
            help=f"only what started {words} this time (ISO 8601, UTC) or age (90m, 7d)",
        )
    parser.add_argument(
        "--table", metavar="NAME", help="ClickHouse's [DATABASE.]TABLE (default: otel_traces)"
    )


def moment(option: str, text: str, other_forms: str = "") -> int:
    try:
        return parse_moment(text)
    except (ValueError, OverflowError) as error:
        forms = "2026-03-01, 2026-03-01T09:30+01:00, or an age such as 90m, 24h or 7d"
        raise CommandError(f"{option} {text}: not a time. Write {forms}.{other_forms}") from error


def name_and_value(option: str, text: str) -> tuple[str, str]:
    name, equals, value = _valid(option, text).partition("=")
    if not equals or not name.strip() or name.endswith(("!", "<", ">")) or "," in name:
        raise CommandError(f"{option} {text}: write one NAME=VALUE, as in tenant=acme.")
    return name.strip(), value


def selection_of(arguments: argparse.Namespace, locations: Sequence[str]) -> Selection:
    if arguments.table and not any(map(is_url, locations)):
        raise CommandError("--table is for a ClickHouse source, and none was given.")
    everything = Selection()
    since = moment("--since", arguments.since) if arguments.since else everything.since_ns
    until = moment("--until", arguments.until) if arguments.until else everything.until_ns
    if since >= until:
        raise CommandError("--since must be earlier than --until.")
    by = _grouping(arguments.by or everything.by)
    return Selection(by, since, until, _matches(arguments.where or ()))


def _grouping(by: str) -> str:
    names = dict.fromkeys(name.strip() for name in _valid("--by", by).split(","))
    if len(names) > _MOST_NAMES or "" in names:
        raise CommandError(f"--by {by}: give one name or two, as in tenant,model.")
    return ",".join(names)


def _matches(conditions: Iterable[str]) -> tuple[Match, ...]:
    """A span has one value for a name, so several values of one name are alternatives."""
    values: dict[str, list[str]] = {}
    for condition in conditions:
        name, value = name_and_value("--where", condition)
        values.setdefault(name, []).append(value)
    return tuple(Match(name, tuple(each)) for name, each in values.items())


def _valid(option: str, text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise CommandError(f"{option} {text}: this is not valid UTF-8.") from error
    return text


def check_matches(source: Source, summary: Summary) -> None:
    """Refuses to select by a name that no span has, which would keep nothing or everything."""
    selection = source.selection
    for match in selection.where:
        if match.name in selection.attributes and (summary.is_empty or "" in match.values):
            _check_name(str(match), match.name, [source])


def check_grouping(selection: Selection, *read: tuple[Source, Summary]) -> None:
    """Refuses a `--by` that no span has, which would put everything in one group."""
    groups = [(group.name, selection.by) for _, summary in read for group in summary.groups]
    for _, summary in read:
        if turns := summary.turns:
            groups += [(group.name, ",".join(selection.turn_names)) for group in turns.groups]
    for name in selection.stream_names:
        values = (values_of(group or "", by).get(name) for group, by in groups)
        if name in selection.attributes and not any(values):
            _check_name(f"--by {name}", name, [source for source, _ in read])


def _check_name(asked: str, wanted: str, sources: Sequence[Source]) -> None:
    names = {name for source in sources for name in source.attribute_names()}

    def likeness(name: str) -> tuple[bool, float]:
        ratio = difflib.SequenceMatcher(None, wanted.lower()[:200], name.lower()[:200]).ratio()
        # A slip of the hand, or a name without its prefix, comes before all others.
        return ratio >= 0.8 or name.endswith(f".{wanted}"), ratio

    # With no names at all, it is the source or the period that is empty.
    if names and wanted not in names:
        nearest = max([*GROUPINGS, *sorted(names)], key=likeness)
        raise CommandError(f"{asked}: no span has this attribute. The nearest name is {nearest}.")
