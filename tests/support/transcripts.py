"""Holds the output that the manual shows to what a command prints, figures aside."""

import re
import shlex
from typing import NamedTuple

LEFT_OUT = "..."
_TRACE_ID = re.compile(r"\b[0-9a-f]{32}\b")
# Digits in a name, as in `p50` or `gpt-4o`, are no figure.
_FIGURE = re.compile(r"(?<![\w-])[-+]?\d[\d.,:-]*(?:\s+m?s\b|%)?\*?(?!\w)")
_BAR = re.compile(r"(?<!\S)([=+#-])\1*(?!\S)")


class Command(NamedTuple):
    words: list[str]
    shown: str


def fenced(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.M | re.S)


def commands_of(page):
    """Each `$` line of the page's console blocks, with the output that follows it."""
    text = "".join(fenced(page, "console"))
    entries = (entry.partition("\n") for entry in re.split(r"^\$ ", text, flags=re.M)[1:])
    return [Command(shlex.split(line), shown) for line, _, shown in entries]


def _wording(text):
    """Figures decide where lines break and how long bars are, so those are dropped too."""
    text = _FIGURE.sub("N", _TRACE_ID.sub("ID", text))
    text = _BAR.sub(r"\1", text.replace("|", ""))
    return "".join(f" {word.rstrip('.,')} " for word in text.split())


def check_shown(shown, printed):
    """Each line has to be printed, in order. A busy machine may add rows between them."""
    rest = _wording(printed)
    for line in shown.splitlines():
        if line.strip() not in ("", LEFT_OUT):
            _, found, rest = rest.partition(_wording(line))
            assert found, f"The manual shows\n{line}\nbut the output is\n{printed}"
