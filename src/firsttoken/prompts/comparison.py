"""Compares a call's prompt with the recent ones to the same model, and gives the attributes."""

import operator
import os
import re
import threading
from time import monotonic
from typing import Any

from firsttoken import semconv
from firsttoken.dialects.fields import fields
from firsttoken.facts import Attributes, Request
from firsttoken.guard import report_fault
from firsttoken.prompts.blocks import Blocks, NotComparable, read_blocks
from firsttoken.prompts.memory import Memory, Sent
from firsttoken.prompts.pieces import FINGERPRINT_BYTES, MOST_PIECES, Pieces, cut

_OPERATIONS = ("chat", "text_completion", "generate_content")
#: Unrelated texts share short lines, such as those of JSON or of code, so a shorter run is chance.
_SHORTEST_REPEAT = 64
_RUN_OF_SEEN = re.compile(b"\x01+")
_fingerprints_of = operator.attrgetter("fingerprints")
_characters_of = operator.attrgetter("characters")

_memory = Memory()
# It is reentrant because a signal handler or a finaliser may make a call of its own.
_lock = threading.RLock()


def forget_prompts() -> None:
    """A forked child starts afresh: another thread may have been in the middle of a change."""
    global _memory, _lock
    _memory, _lock = Memory(), threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_prompts)


def compare_prompt(request: Request) -> None:
    """Adds the `firsttoken.prompt.*` attributes to the request's, if they can be known."""
    if request.prompt is None or request.resumed or request.operation not in _OPERATIONS:
        return
    try:
        blocks = read_blocks(fields(request.prompt))
        with _lock:
            request.parameters.update(_compare_and_keep(blocks, request.model, _memory))
    except NotComparable:
        pass
    except Exception:
        report_fault("comparing a prompt")


def _compare_and_keep(blocks: Blocks, model: str | None, memory: Memory) -> Attributes:
    now = monotonic()
    newer, older = memory.recall(model, now)
    keys = list(map(hash, zip(blocks.roles, blocks.contents, strict=True)))
    # Only a block that neither generation has is cut into pieces.
    row: list[Any] = list(map(newer.blocks.get, keys))
    new_blocks: dict[int, Pieces] = {}
    for at in [at for at, pieces in enumerate(row) if pieces is None]:
        pieces = older.blocks.get(keys[at]) or cut(blocks.roles[at], blocks.text(at))
        row[at] = new_blocks[keys[at]] = pieces
    prompt = b"".join(map(_fingerprints_of, row))
    characters = sum(map(_characters_of, row))
    if not characters or len(prompt) > (MOST_PIECES + 2 * len(row)) * FINGERPRINT_BYTES:
        raise NotComparable

    common = newer.longest_start(prompt, 0)
    if older.prompts:
        common = older.longest_start(prompt, common)
    # The rest is what follows the common start. It is mostly short, so it is walked backwards.
    pieces_left = len(prompt) // FINGERPRINT_BYTES - common
    block, offset, rest, repeated_in_rest = len(row), 0, 0, 0
    while pieces_left > 0:
        block -= 1
        pieces = row[block]
        pieces_left -= len(pieces.offsets) - 1
        first_piece = max(-pieces_left, 0)
        offset = pieces.offsets[first_piece]
        rest += pieces.characters - offset
        if keys[block] in newer.blocks or keys[block] in older.blocks:
            repeated_in_rest += pieces.characters - offset
        elif pieces.characters >= _SHORTEST_REPEAT:
            repeated_in_rest += _repeated_characters(pieces, first_piece, newer, older)

    # What a growing conversation adds may have been said before, yet nothing in it has changed.
    has_changed = repeated_in_rest and not (
        newer.only_adds_to_one(prompt, common) or older.only_adds_to_one(prompt, common)
    )

    if memory.make_room(prompt, list(new_blocks.values()), now):
        new_blocks = dict(zip(keys, row, strict=True))
    memory.keep(model, prompt, new_blocks)

    found: Attributes = {
        semconv.PROMPT_CHARACTERS: characters,
        semconv.PROMPT_REPEATED: (characters - rest + repeated_in_rest) / characters,
        semconv.PROMPT_REUSABLE: (characters - rest) / characters,
    }
    if has_changed:
        part, index = blocks.place(block)
        found[semconv.PROMPT_CHANGED_PART], found[semconv.PROMPT_CHANGED_INDEX] = part, index
        if part != semconv.PART_TOOLS:
            found[semconv.PROMPT_CHANGED_LINE] = blocks.text(block).count("\n", 0, offset) + 1
    return found


def _repeated_characters(pieces: Pieces, first_piece: int, newer: Sent, older: Sent) -> int:
    """How much of a new block, from this piece on, some recent prompt held."""
    hashes = pieces.hashes()
    # New text is the common case, and is told by one look. The two ends stand for no text.
    if newer.hashes.isdisjoint(inner := hashes[1:-1]) and older.hashes.isdisjoint(inner):
        return 0
    seen = bytes(map(newer.hashes.__contains__, hashes))
    if older.hashes:
        seen = bytes(map(operator.or_, seen, map(older.hashes.__contains__, hashes)))
    offsets = pieces.offsets
    runs = (
        offsets[run.end()] - offsets[run.start()]
        for run in _RUN_OF_SEEN.finditer(seen, first_piece)
    )
    return sum(length for length in runs if length >= _SHORTEST_REPEAT)
