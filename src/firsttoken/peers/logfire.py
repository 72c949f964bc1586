"""Logfire, tested at 6.2. Its span of a call ends before the first chunk, and it has no metrics."""

import functools
import sys
from pathlib import Path
from typing import Any

from firsttoken.peers.tool import Tool


def hide_our_frames() -> None:
    """It notes on each span the line of the program that caused it. Ours are not such lines."""
    if logfire := sys.modules.get("logfire"):
        _hide_from(logfire)


@functools.cache
def _hide_from(logfire: Any) -> None:
    if add_prefix := getattr(logfire, "add_non_user_code_prefix", None):
        add_prefix(Path(__file__).parents[1])


def real_meter_provider(provider: object) -> object:
    """It sets a proxy as the global meter provider."""
    return getattr(provider, "provider", None) or provider


TOOL = Tool(modules=("logfire",))
