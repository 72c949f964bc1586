"""The page's charts, as Plotly figures. Names arrive ready to show."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from firsttoken.report import model, span_table
from firsttoken.report.figures import duration, part_name
from firsttoken.report.model import Stream
from firsttoken.report.moments import to_datetime
from firsttoken.report.stalls import locate_stalls

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#666666", "#b8a800")
_STEPS = (1, 5, 15, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400)
_PHASES = {
    "until headers": "#b6c2cf",
    "until first token": "#e69f00",
    "reasoning": "#b9a3dc",
    "answer": "#7dbbe0",
    "stall": "#d1242f",
}

Chart = dict[str, Any]


def _chart(traces: list[Chart], height: int, **layout: Any) -> Chart:
    for axis in ("xaxis", "yaxis"):
        layout[axis] = {"gridcolor": "#eaeef2", "zeroline": False, "automargin": True} | layout[
            axis
        ]
    return {
        "data": traces,
        "layout": {
            "template": {},
            "height": height,
            "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#424a53"},
            "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
            "showlegend": True,
            **layout,
        },
    }


def _log_seconds(values: Sequence[float]) -> Chart:
    """A logarithmic axis, with ticks in units that people use."""
    low, high = (math.log10(max(f(values), span_table.SHORTEST_BINNED)) for f in (min, max))
    steps = (1, 2, 5) if high - low < 3 else (1,)
    ticks = [
        n * 10.0**power for power in range(math.floor(low), math.ceil(high) + 1) for n in steps
    ]
    labels = [f"{tick * 1000:g} ms" if tick < 1 else f"{tick:g} s" for tick in ticks]
    margin = max(0.05, (0.8 - (high - low)) / 2)
    return {
        "type": "log",
        "tickvals": ticks,
        "ticktext": labels,
        "range": [low - margin, high + margin],
    }


def distributions(bins: Sequence[tuple[str, int, int]], labels: Mapping[str, str]) -> Chart:
    traces: list[Chart] = []
    for colour, (name, label) in zip(COLOURS, labels.items(), strict=False):
        counts = {index: count for group, index, count in bins if group == name}
        if not counts:
            continue
        total = sum(counts.values())
        indexes = range(min(counts) - 1, max(counts) + 2)
        edges = [10 ** (index / span_table.BINS_PER_DECADE) for index in indexes]
        traces.append(
            {
                "type": "scatter",
                "name": label,
                "x": edges,
                "y": [counts.get(index, 0) / total for index in indexes],
                "text": [
                    f"{counts.get(index, 0):,} from {duration(edge)}"
                    for index, edge in zip(indexes, edges, strict=True)
                ],
                "hoverinfo": "text+name",
                "mode": "lines",
                "line": {"shape": "hv", "color": colour, "width": 1.5},
                "fill": "tozeroy",
                "fillcolor": f"{colour}2b",
            }
        )
    return _chart(
        traces,
        300,
        xaxis=_log_seconds([edge for trace in traces for edge in trace["x"]]),
        yaxis={"tickformat": ".0%", "title": {"text": "share of streams"}, "rangemode": "tozero"},
    )


def period_ns(first_ns: int, last_ns: int, streams: int) -> int:
    """A round length of period: at most 60 of them, and fewer where streams are few."""
    wanted = (last_ns - first_ns) / 1e9 / min(60, max(4, streams // 50))
    return next((step for step in _STEPS if step >= wanted), _STEPS[-1]) * 10**9


def over_time(
    periods: Sequence[tuple[str, int, int, float, float]], labels: Mapping[str, str]
) -> Chart:
    traces: list[Chart] = []
    for colour, (name, label) in zip(COLOURS, labels.items(), strict=False):
        rows = [row for row in periods if row[0] == name]
        for level, dash in ((50, "solid"), (95, "dot")):
            values = [p50 if level == 50 else p95 for *_, p50, p95 in rows]
            enough = [row[2] >= model.streams_needed(level) for row in rows]
            traces.append(
                {
                    "type": "scatter",
                    "name": label,
                    "legendgroup": label,
                    "showlegend": level == 50,
                    "x": [f"{to_datetime(row[1]):%Y-%m-%d %H:%M:%S}" for row in rows],
                    "y": values,
                    "text": [
                        f"p{level} {duration(value)}, of {row[2]:,}"
                        for value, row in zip(values, rows, strict=True)
                    ],
                    "hoverinfo": "x+text+name",
                    "mode": "lines+markers",
                    "line": {"color": colour, "dash": dash, "width": 1.5},
                    "marker": {"size": 5, "symbol": ["circle" + "-open" * (not x) for x in enough]},
                }
            )
    values = [value for trace in traces for value in trace["y"]]
    return _chart(traces, 300, xaxis={"type": "date"}, yaxis=_log_seconds(values))


def _phases(stream: Stream, chunks: Sequence[float]) -> Iterator[tuple[str, float, float]]:
    headers = stream.wait_headers or 0
    end = max(stream.duration - stream.call_offset if stream.duration else 0, stream.ttft)
    # Our spans that reason and never answer have a wait for headers but no time to first answer.
    only_reasoned = stream.answer is None and stream.wait_headers is not None
    answer = end if only_reasoned else stream.answer or stream.ttft
    yield "until headers", 0, headers
    yield "until first token", headers, stream.ttft
    yield "reasoning", stream.ttft, answer
    yield "answer", answer, end
    for start, stop in locate_stalls(stream.ttft, chunks, end, stream.stalls, stream.longest_gap):
        yield "stall", start, stop


def timelines(streams: Sequence[tuple[str, Stream, Sequence[float]]]) -> Chart:
    """A row for each label, stream and its chunks' times. Each is drawn from its call's start."""
    streams = [
        (label, stream, [at - stream.call_offset for at in chunks])
        for label, stream, chunks in streams
    ]
    bars = [
        (phase, row, start, stop - start)
        for row, (_, stream, chunks) in enumerate(streams)
        for phase, start, stop in _phases(stream, chunks)
        if stop - start > 1e-5
    ]
    traces: list[Chart] = [
        {
            "type": "bar",
            "orientation": "h",
            "name": phase,
            "y": [row for _, row, _, _ in found],
            "base": [start for _, _, start, _ in found],
            "x": [length for *_, length in found],
            "hovertext": [f"{phase}: {duration(length)}" for *_, length in found],
            "hoverinfo": "text",
            "width": 0.55,
            "marker": {"color": colour},
        }
        for phase, colour in _PHASES.items()
        if (found := [bar for bar in bars if bar[0] == phase])
    ]
    if marks := [(row, at) for row, (*_, chunks) in enumerate(streams) for at in chunks]:
        traces.append(
            {
                "type": "scatter",
                "name": "recorded chunk",
                "mode": "markers",
                "y": [row for row, _ in marks],
                "x": [at for _, at in marks],
                "hoverinfo": "x",
                "marker": {"symbol": "line-ns-open", "size": 9, "color": "#1f2328"},
            }
        )
    return _bars(traces, [label for label, *_ in streams], "overlay")


def _bars(traces: list[Chart], labels: Sequence[str], mode: str) -> Chart:
    return _chart(
        traces,
        70 + 42 * len(labels),
        barmode=mode,
        xaxis={"ticksuffix": " s", "rangemode": "tozero"},
        yaxis={
            "tickvals": list(range(len(labels))),
            "ticktext": labels,
            "range": [len(labels) - 0.5, -0.5],
            "ticklabelstandoff": 8,
            "showgrid": False,
        },
    )


def stacked_parts(rows: Sequence[tuple[str, Mapping[str, float | None]]], of: str) -> Chart:
    """A bar for each label and the parts of its wait."""
    traces: list[Chart] = [
        {
            "type": "bar",
            "orientation": "h",
            "name": part_name(part, of),
            "y": list(range(len(rows))),
            "x": [waits.get(part) for _, waits in rows],
            "hovertext": [
                f"{part_name(part, of)}: {duration(waits.get(part))}" for _, waits in rows
            ],
            "hoverinfo": "text",
            "width": 0.55,
            "marker": {"color": colour},
        }
        for part, colour in zip(
            dict.fromkeys(part for _, waits in rows for part in waits), COLOURS, strict=False
        )
    ]
    return _bars(traces, [label for label, _ in rows], "stack")
