"""The report as one HTML page."""

import html
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence

import plotly.io
import plotly.offline

from firsttoken.report import charts, examples, model, step_tables, tables, waterfall_page
from firsttoken.report.document import document
from firsttoken.report.figures import STREAMS, Figure, duration, group_name, plural
from firsttoken.report.findings import naming, topics, wording
from firsttoken.report.findings.conclusion import Conclusion
from firsttoken.report.findings.rules import Finding
from firsttoken.report.grids import FLAG, Table
from firsttoken.report.model import TURNS, AnyGroup, Source, Stream, Summary, TurnSummary
from firsttoken.report.span_table import SpanTable

_MOST_PARTED = 4
_MOST_NAMED = 10
_OPEN_EXAMPLES = 3
_CONFIG = {"displayModeBar": False, "responsive": True}
_LONGEST_LABEL = 60
_TURN_TILES = {
    "first word, p50": Figure(model.FIRST_WORD, 50),
    "first word, p95": Figure(model.FIRST_WORD, 95),
    "first word, p99": Figure(model.FIRST_WORD, 99),
    "users who left": Figure(model.LEFT_RATE),
    "turns that failed": Figure(model.TURN_ERROR_RATE),
}
_TILES = {
    "first token, p50": Figure(model.TTFT, 50),
    "first token, p95": Figure(model.TTFT, 95),
    "first token, p99": Figure(model.TTFT, 99),
    "tokens/s, p50": Figure(model.PACE, 50),
    "no first token": Figure("no_first_token_rate"),
    "stalled": Figure("stall_rate"),
    "errors": Figure("error_rate"),
}

#: Makes any text safe to show, as HTML or in a chart, where Plotly reads some tags too.
Escape = Callable[[str], str]


def render(
    source: Source,
    summary: Summary,
    conclusion: Conclusion,
    *,
    by: str,
    show: str,
    timelines: int,
    printable: Callable[[str], str],
) -> str:
    """`show` is the command that opens a trace, less its id."""

    def escape(text: str) -> str:
        return html.escape(printable(text), quote=False)

    notes = list(tables.notes(summary))
    if source.skipped.count:
        notes.append(f"Skipped {plural(source.skipped.count, 'line')} that could not be read.")
    sections = [
        *(_table(table, escape) for table in step_tables.tables(conclusion.waits)),
        *_parts(conclusion, STREAMS, "Where the wait for the first token went", escape),
        *_overview(source, summary, by, escape),
        *_timelines(source, summary.slowest[:timelines], escape),
        *(_table(table, escape) for table in tables.tables(summary, by)),
    ]
    body = f"""{_users_wait(source, summary.turns, conclusion, escape) if summary.turns else ""}
{_findings(source, conclusion, show, escape)}
{_tiles(_TILES, summary.total, escape) if summary.groups else ""}
<main class="grid">{"".join(sections)}</main>
<footer>{"".join(f"<p>{escape(note)}</p>" for note in notes)}</footer>
<script>document.querySelectorAll(".plotly-graph-div").forEach(Plotly.Plots.resize)</script>"""
    about = f"{escape(source.label)} &middot; {tables.headline(summary)}"
    about += escape(source.selection.where_in_words)
    return document("firsttoken report", about, body, plotly.offline.get_plotlyjs())


def _users_wait(source: Source, turns: TurnSummary, conclusion: Conclusion, escape: Escape) -> str:
    answered = [group for group in turns.groups if group.spreads[model.FIRST_WORD].count]
    title = "The users' wait for the first word, over time"
    sections = [
        *_over_time(source.turns, model.FIRST_WORD, answered, title, "turns-over-time", escape),
        *_parts(conclusion, TURNS, "Where the users' wait went", escape),
    ]
    return f'{_tiles(_TURN_TILES, turns.total, escape)}<div class="grid">{"".join(sections)}</div>'


def _findings(source: Source, conclusion: Conclusion, show: str, escape: Escape) -> str:
    def prose(text: str) -> str:
        return re.sub(r"`(\w[\w=]*)`", r"<code>\1</code>", escape(text))

    def example(finding: Finding, *, is_open: bool) -> str:
        command = f"Example: <code>{escape(show)} {escape(shlex.quote(finding.example[0]))}</code>"
        if finding.example not in drawn:
            return f"<p>{command}</p>"
        return (
            f'<details class="waterfall"{" open" * is_open}><summary>{command}</summary>'
            f"{waterfall_page.table(drawn[finding.example], escape)}</details>"
        )

    told = topics.topics(conclusion.findings)
    drawn = examples.waterfalls(source, [topic.first.example for topic in told])
    items = "".join(
        f"<li>{prose(topic.evidence(_MOST_NAMED))} {_steps(topic.first, escape)}"
        f"<b>{prose(wording.advice(topic.first))}</b>"
        f"{example(topic.first, is_open=number < _OPEN_EXAMPLES)}</li>"
        for number, topic in enumerate(told)
    )
    found = f"<ol>{items}</ol>" if items else f"<div>{conclusion.no_finding}</div>"
    limits = "".join(f"<p>{escape(limit)}</p>" for limit in conclusion.limits)
    return f'<section class="findings"><h2>Findings</h2>{found}{limits}</section>'


def _steps(finding: Finding, escape: Escape) -> str:
    rows = "".join(
        f'<tr><td class="number">{time}</td><td>{escape(text)}</td></tr>'
        for time, text in naming.lines(finding)
    )
    return f'<table class="steps">{rows}</table>' if rows else ""


def _tiles(figures: Mapping[str, Figure], total: AnyGroup, escape: Escape) -> str:
    tiles = "".join(
        f"<div><b>{escape(figure.write(figure.of(total)))}{FLAG * figure.too_few(total)}</b>"
        f"{label}</div>"
        for label, figure in figures.items()
    )
    return f'<div class="tiles">{tiles}</div>'


def _parts(conclusion: Conclusion, of: str, title: str, escape: Escape) -> Iterator[str]:
    parted = [waits for waits in conclusion.waits if waits.of == of and waits.parts_at(50)]
    with_findings = {each.waits.group for each in conclusion.findings if each.waits.of == of}
    shown = sorted(parted, key=lambda waits: waits.group not in with_findings)[:_MOST_PARTED]
    rows = [
        (f"{_label(waits.group, escape)}, p{level}", waits.parts_at(level))
        for waits in shown
        for level in (50, 95)
    ]
    if rows:
        caption = "Each percentile is divided as the waits around it are."
        caption += f" {len(shown)} of {len(parted):,} groups." * (len(shown) < len(parted))
        caption += " Where the first word was not seen, until the first text." * any(
            waits.unseen for waits in shown
        )
        yield _section(title, caption, charts.stacked_parts(rows, of), f"{of[:-1]}-parts")


def _label(name: str | None, escape: Escape) -> str:
    text = group_name(name)
    return escape(text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}...")


def _section(title: str, caption: str, chart: charts.Chart, name: str) -> str:
    drawn = plotly.io.to_html(
        chart, _CONFIG, include_plotlyjs=False, full_html=False, validate=False, div_id=name
    )
    return f'<section class="{name}"><h2>{title}</h2><p>{caption}</p>{drawn}</section>'


def _labels(groups: Sequence[AnyGroup], escape: Escape) -> tuple[dict[str, str], str]:
    """Of as many as there are colours, and a sentence if those are not all."""
    labels = {g.name or "": _label(g.name, escape) for g in groups[: len(charts.COLOURS)]}
    some = f" The {len(labels)} largest of {len(groups):,} groups." * (len(labels) < len(groups))
    return labels, some


def _overview(source: Source, summary: Summary, by: str, escape: Escape) -> Iterator[str]:
    if timed := [group for group in summary.groups if group.spreads[model.TTFT].count]:
        labels, some = _labels(timed, escape)
        yield _section(
            f"Time to first token, by {escape(by)}",
            f"On a logarithmic scale.{some}",
            charts.distributions(source.streams.histogram(model.TTFT, list(labels)), labels),
            "distributions",
        )
    title = "Time to first token, over time"
    yield from _over_time(source.streams, model.TTFT, timed, title, "over-time", escape)


def _over_time(
    rows: SpanTable, measure: str, groups: Sequence[AnyGroup], title: str, name: str, escape: Escape
) -> Iterator[str]:
    if not groups:
        return
    labels, some = _labels(groups, escape)
    first, last = min(g.first_ns for g in groups), max(g.last_ns for g in groups)
    step = charts.period_ns(first, last, groups[0].spreads[measure].count)
    yield _section(
        title,
        f"Solid is p50 and dotted is p95, in UTC. A hollow point rests on too few requests.{some}",
        charts.over_time(rows.over_time(measure, list(labels), step), labels),
        name,
    )


def _timelines(source: Source, slowest: list[Stream], escape: Escape) -> Iterator[str]:
    streams = list(slowest)
    stalled = source.most_stalled()
    if stalled is not None and stalled not in streams:
        streams.append(stalled)
    if not streams:
        return

    def label(stream: Stream) -> str:
        stalls = f", stalled for {duration(stream.longest_gap)}" if stream.stalls else ""
        about = f"{escape(stream.trace_id[:8])}, {stream.outcome}{stalls}"
        return f'{_label(stream.name, escape)}<br><span style="color:#6e7781">{about}</span>'

    rows = [(label(stream), stream, source.chunks(stream)) for stream in streams]
    advice = (
        "Red is a gap between recorded chunks that is wide enough to hold a stall."
        if any(chunks for *_, chunks in rows)
        else "Set FIRSTTOKEN_TRACE_STREAM_CHUNKS=true to see chunks, and where stalls fell."
    )
    yield _section(
        "Timelines of the slowest streams" + ", and of the longest stall" * (stalled is not None),
        advice,
        charts.timelines(rows),
        "timelines",
    )


def _table(table: Table, escape: Escape) -> str:
    def row(cells: list[str], tag: str) -> str:
        kinds = ("number" if index in table.numeric else "text" for index in range(len(cells)))
        return "".join(
            f'<{tag} class="{kind}">{escape(cell)}</{tag}>'
            for kind, cell in zip(kinds, cells, strict=True)
        )

    header, *body = table.rows
    rows = "".join(f"<tr>{row(cells, 'td')}</tr>" for cells in body)
    return (
        f"<section><h2>{escape(table.title)}</h2><table><thead><tr>{row(header, 'th')}</tr></thead>"
        f"<tbody>{rows}</tbody></table></section>"
    )
