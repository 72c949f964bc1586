"""Waterfalls as one HTML page."""

import html
from collections.abc import Callable, Sequence

from firsttoken.report.document import document
from firsttoken.report.figures import duration
from firsttoken.report.waterfall import FIRST_WORD, Row, Waterfall

_DEEPEST = 12


def render(
    about: str, sections: Sequence[tuple[str, Waterfall]], printable: Callable[[str], str]
) -> str:
    def escape(text: str) -> str:
        return html.escape(printable(text))

    body = "".join(
        f'<section class="waterfall"><h2>{escape(title)}</h2>{table(each, escape)}</section>'
        for title, each in sections
    )
    return document("firsttoken trace", escape(about), body)


def table(drawn: Waterfall, escape: Callable[[str], str]) -> str:
    """To go inside an element of the class `waterfall`."""
    rows = "".join(_row(row, drawn, escape) for row in drawn.folded_rows)
    return (
        '<table><thead><tr><th></th><th class="number">start</th><th class="number">took</th>'
        f'<th class="number">{duration(drawn.seconds)}</th></tr></thead>'
        f"<tbody>{rows}</tbody></table>"
    )


def _row(row: Row, waterfall: Waterfall, escape: Callable[[str], str]) -> str:
    def share(seconds: float) -> str:
        return f"{seconds / (waterfall.seconds or 1):.3%}"

    notes = "".join(f"<p>{escape(note)}</p>" for note in row.notes)
    word = waterfall.first_word
    mark = "" if word is None else f'<u style="left:{share(word)}"></u>'
    return (
        f'<tr class="{row.kind}{" failed" * row.failed}">'
        f'<td style="padding-left:{6 + 16 * min(row.depth, _DEEPEST)}px">'
        f"{escape(row.label)}{notes}</td>"
        f'<td class="number">{duration(row.start)}</td>'
        f'<td class="number">{"" if row.kind == FIRST_WORD else duration(row.duration)}</td>'
        f'<td class="track"><i style="left:{share(row.start)};width:{share(row.duration)}"></i>'
        f"{mark}</td></tr>"
    )
