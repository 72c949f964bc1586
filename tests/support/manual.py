"""The manual's pages, and the code blocks and commands in them."""

import re
import shlex
import textwrap
from typing import NamedTuple

from tests.support.program import ROOT

REFERENCE = ROOT / "docs" / "reference"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```$", re.M | re.S)
_OPERATORS = {"&&", "||", ";", "|", "&"}


class Block(NamedTuple):
    place: str
    code: str


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def blocks(*languages, pages=PAGES):
    found = []
    for page in pages:
        text = page.read_text()
        for fence in _FENCE.finditer(text):
            line = text.count("\n", 0, fence.start()) + 1
            if fence.group(2) in languages:
                found.append(Block(f"{name_of(page)}:{line}", textwrap.dedent(fence.group(3))))
    return found


def prose(page):
    return _FENCE.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(code):
    """The words of each simple command of a shell block, up to any redirection."""
    for line in code.replace("\\\n", " ").splitlines():
        words = []
        for word in [*shlex.split(line.removeprefix("$ "), comments=True), ";"]:
            if word not in _OPERATORS:
                words.append(word)
            elif words:
                redirections = (n for n, each in enumerate(words) if re.match(r"\d?[<>]", each))
                yield words[: next(redirections, None)]
                words = []
