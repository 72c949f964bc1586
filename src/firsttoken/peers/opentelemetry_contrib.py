"""OpenTelemetry's own instrumentors. Tested with the GenAI ones at 1.3b0, and botocore at 0.67b1.

Their spans are current while the SDK runs, except for LangChain's.
"""

from collections.abc import Callable

from firsttoken.peers import langchain
from firsttoken.peers.tool import ALL, DURATION, TOTALS, Recorder, Tool
from firsttoken.stack import is_calling

_PREFIX = "opentelemetry.instrumentation"
# Older releases record with the meter of the library that they share.
_SHARED = "opentelemetry.util.genai"
_LANGCHAIN_HANDLERS = {
    f"{_PREFIX}.genai.langchain": lambda handler, run: (
        handler._invocation_manager.get_invocation(run).span
    )
}


def _genai(name: str, takes_part: Callable[[str], bool] = is_calling) -> Recorder:
    return Recorder(f"{_PREFIX}.{name}", ALL, takes_part=takes_part, meters=(_SHARED,))


def _is_calling_or_reading(package: str) -> bool:
    """A lazy stream's call starts at its first read, which the shared library's wrapper makes."""
    return is_calling(package) or is_calling(_SHARED)


TOOL = Tool(
    langchain_handlers=_LANGCHAIN_HANDLERS,
    recorders={
        "": (_genai("genai.langchain", lambda _: any(langchain.spans(_LANGCHAIN_HANDLERS))),),
        "openai": (
            _genai("genai.openai"),
            Recorder(f"{_PREFIX}.openai_v2", TOTALS, meters=(_SHARED,)),
        ),
        "anthropic": (_genai("genai.anthropic"),),
        "botocore.client": (
            Recorder(f"{_PREFIX}.botocore", read_to_end=TOTALS, broken=DURATION, refused=DURATION),
        ),
        "google.genai": (_genai("google_genai", _is_calling_or_reading),),
    },
)
