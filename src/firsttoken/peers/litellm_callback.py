"""LiteLLM's own `otel` callback, tested at 1.114. It makes its span after the stream has ended."""

import sys

from firsttoken.peers.tool import TOTALS, Recorder, Tool

_MODULES = ("litellm.integrations.opentelemetry.", "litellm.integrations.otel.")


def _is_switched_on(package: str) -> bool:
    litellm = vars(sys.modules[package])
    for name in ("callbacks", "success_callback", "_async_success_callback"):
        for callback in litellm.get(name, ()):
            if f"{type(callback).__module__}.".startswith(_MODULES):
                return True
    return False


_RECORDER = Recorder("litellm", read_to_end=TOTALS, takes_part=_is_switched_on)
TOOL = Tool(recorders={"litellm": (_RECORDER,)})
