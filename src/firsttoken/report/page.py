"""One HTML page that holds all that it needs, and may load nothing."""

import html
from collections.abc import Callable, Iterator, Mapping
from importlib import resources

import plotly.io
import plotly.offline

from firsttoken.report import charts, model, tables, turn_tables
from firsttoken.report.figures import Figure, duration, group_name, plural
from firsttoken.report.grids import FLAG, Table
from firsttoken.report.model import AnyGroup, Source, Stream, Summary, TurnSummary

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)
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
    source: Source, summary: Summary, by: str, timelines: int, printable: Callable[[str], str]
) -> str:
    def escape(text: str) -> str:
        return html.escape(printable(text), quote=False)

    tiles = _tiles(_TURN_TILES, summary.turns.total, escape) if summary.turns else ""
    tiles += _tiles(_TILES, summary.total, escape) if summary.groups else ""
    notes = list(tables.notes(summary))
    if source.skipped.count:
        notes.append(f"Skipped {plural(source.skipped.count, 'line')} that could not be read.")
    sections = [
        *(_turns(summary.turns, escape) if summary.turns else ()),
        *_overview(source, summary, by, escape),
        *_timelines(source, summary.slowest[:timelines], escape),
        *(_table(table, escape) for table in tables.stream_tables(summary, by)),
    ]
    style = resources.files("firsttoken.report").joinpath("page.css").read_text("utf-8")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>firsttoken report</title>
<style>{style}</style>
<script>{plotly.offline.get_plotlyjs()}</script>
</head>
<body>
<header>
<h1>firsttoken report</h1>
<p>{escape(source.label)} &middot; {tables.headline(summary)}</p>
</header>
{tiles}
<main>{"".join(sections)}</main>
<footer>{"".join(f"<p>{escape(note)}</p>" for note in notes)}</footer>
<script>document.querySelectorAll(".plotly-graph-div").forEach(Plotly.Plots.resize)</script>
</body>
</html>
"""


def _tiles(figures: Mapping[str, Figure], total: AnyGroup, escape: Escape) -> str:
    tiles = "".join(
        f"<div><b>{escape(figure.write(figure.of(total)))}{FLAG * figure.too_few(total)}</b>"
        f"{label}</div>"
        for label, figure in figures.items()
    )
    return f'<div class="tiles">{tiles}</div>'


def _turns(turns: TurnSummary, escape: Escape) -> Iterator[str]:
    parted = [group for group in turns.groups if None not in group.waits.values()]
    if shown := parted[: len(charts.COLOURS)]:
        some = f" The {len(shown)} largest of {len(parted):,} groups." * (len(shown) < len(parted))
        yield _section(
            f"The users' wait, by {escape(turns.by)}",
            f"From the request's arrival to the answer's first word, on average.{some}",
            charts.stacked_parts([(_label(group.name, escape), group.waits) for group in shown]),
            "turn-parts",
        )
    yield from (_table(table, escape) for table in turn_tables.tables(turns))


def _label(name: str | None, escape: Escape) -> str:
    text = group_name(name)
    return escape(text if len(text) <= _LONGEST_LABEL else f"{text[:_LONGEST_LABEL]}...")


def _section(title: str, caption: str, chart: charts.Chart, name: str) -> str:
    drawn = plotly.io.to_html(
        chart, _CONFIG, include_plotlyjs=False, full_html=False, validate=False, div_id=name
    )
    return f'<section class="{name}"><h2>{title}</h2><p>{caption}</p>{drawn}</section>'


def _overview(source: Source, summary: Summary, by: str, escape: Escape) -> Iterator[str]:
    timed = [group for group in summary.groups if group.spreads[model.TTFT].count]
    labels = {g.name or "": _label(g.name, escape) for g in timed[: len(charts.COLOURS)]}
    if not labels:
        return
    some = f" The {len(labels)} largest of {len(timed):,} groups." * (len(labels) < len(timed))
    yield _section(
        f"Time to first token, by {escape(by)}",
        f"On a logarithmic scale.{some}",
        charts.distributions(source.histogram(list(labels)), labels),
        "distributions",
    )
    step = charts.period_ns(summary.total.first_ns, summary.total.last_ns, timed[0].streams)
    yield _section(
        "Percentiles over time",
        "Solid is p50 and dotted is p95, in UTC. A hollow point rests on too few streams.",
        charts.over_time(source.over_time(list(labels), step), labels),
        "over-time",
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
        f"<section><h2>{table.title}</h2><table><thead><tr>{row(header, 'th')}</tr></thead>"
        f"<tbody>{rows}</tbody></table></section>"
    )
