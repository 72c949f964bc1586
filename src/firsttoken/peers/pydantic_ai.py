"""Pydantic AI, tested at 2.82. Its span for a model call is current, and is a standard one."""

import sys

from firsttoken.peers.tool import FIRST_CHUNK, USAGE, Recorder, Tool
from firsttoken.stack import is_calling


def _is_in_traced_request(package: str) -> bool:
    request = getattr(sys.modules.get(f"{package}._instrumentation"), "include_content_ctx", None)
    return (request is None or request.get() is not None) and is_calling(package)


_RECORDER = Recorder(
    "pydantic_ai", USAGE | FIRST_CHUNK, takes_part=_is_in_traced_request, meters=("pydantic-ai",)
)
TOOL = Tool(recorders={"": (_RECORDER,)})
