"""Logfire notes on each span the line of the program that caused it. Ours are not such lines."""

import functools
from pathlib import Path
from typing import Any


@functools.cache
def hide_from(logfire: Any) -> None:
    if add_prefix := getattr(logfire, "add_non_user_code_prefix", None):
        add_prefix(Path(__file__).parents[1])
