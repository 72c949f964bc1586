"""Which standard metrics another tool records for the call being made, so that we do not.

That a tool is installed proves little: it may not cover this API, or have its metrics off. It must
be taking part in this very call, and have the histogram on the provider that we report to.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from opentelemetry.metrics import get_meter_provider

from firsttoken import semconv
from firsttoken.telemetry import framework_spans
from firsttoken.telemetry.stack import callers, is_within, module_of, variable

Names = frozenset[str]

_NONE: Names = frozenset()
_DURATION = frozenset({semconv.METRIC_OPERATION_DURATION})
_USAGE = frozenset({semconv.METRIC_TOKEN_USAGE})
_FIRST_CHUNK = frozenset({semconv.METRIC_TIME_TO_FIRST_CHUNK})
_CHUNK_TIMES = _FIRST_CHUNK | {semconv.METRIC_TIME_PER_OUTPUT_CHUNK}
_TOTALS = _DURATION | _USAGE
_ALL = _TOTALS | _CHUNK_TIMES
_CONTRIB = "opentelemetry.instrumentation"
_LITELLM_CALLBACKS = ("litellm.integrations.opentelemetry.", "litellm.integrations.otel.")


def _is_calling(package: str) -> bool:
    return any(is_within(module_of(frame), package) for frame in callers())


def _is_calling_or_reading(package: str) -> bool:
    """A lazy stream's call starts at its first read, which the shared library's wrapper makes."""
    return _is_calling(package) or _is_calling("opentelemetry.util.genai")


def _is_calling_directly(package: str) -> bool:
    return any(module_of(frame) == package for frame in callers())


def _is_wrapping_chat(package: str) -> bool:
    return _is_calling(f"{package}.shared.chat_wrappers")


def _will_see_usage(package: str) -> bool:
    """LiteLLM shows the usage only to a caller who asks for it."""
    calls: list[Any] = [variable(f, "kwargs") for f in callers() if module_of(f) == package]
    return any(((call or {}).get("stream_options") or {}).get("include_usage") for call in calls)


def _has_langchain_span(package: str) -> bool:
    return any(owner == package for owner, _ in framework_spans.langchain_spans())


def _is_litellm_callback(package: str) -> bool:
    litellm = vars(sys.modules[package])
    for name in ("callbacks", "success_callback", "_async_success_callback"):
        for callback in litellm.get(name, ()):
            if f"{type(callback).__module__}.".startswith(_LITELLM_CALLBACKS):
                return True
    return False


def _is_in_pydantic_ai_request(package: str) -> bool:
    request = getattr(sys.modules.get(f"{package}._instrumentation"), "include_content_ctx", None)
    return (request is None or request.get() is not None) and _is_calling(package)


def _is_mellea_measuring(package: str) -> bool:
    metrics = sys.modules.get(f"{package}.telemetry.metrics")
    return bool(getattr(metrics, "_metrics_enabled", False)) and _is_calling(package)


@dataclass(frozen=True)
class Peer:
    """What a tool records however a call ends, and what it adds for each way of ending."""

    package: str
    always: Names = _NONE
    read_to_end: Names = _NONE
    left_early: Names = _NONE
    broken: Names = _NONE
    refused: Names = _NONE
    takes_part: Callable[[str], bool] = _is_calling
    #: Its meters' names, if they are not in its package; None if it has a provider of its own.
    meters: tuple[str, ...] | None = ()
    #: The histograms that it turns out to have made.
    made: Names = _ALL

    def records(self, outcome: str, sending: bool) -> Names:
        if outcome == semconv.OUTCOME_ERROR:
            added = self.refused if sending else self.broken
        elif outcome in (semconv.OUTCOME_COMPLETE, semconv.OUTCOME_TRUNCATED):
            added = self.read_to_end
        else:
            added = self.left_early
        return (self.always | added) & self.made


def _official(name: str, takes_part: Callable[[str], bool] = _is_calling) -> Peer:
    """One of OpenTelemetry's, whose older releases use the meter of the library that they share."""
    shared = ("opentelemetry.util.genai",)
    return Peer(f"{_CONTRIB}.{name}", _ALL, takes_part=takes_part, meters=shared)


_FRAMEWORKS = (
    _official("genai.langchain", _has_langchain_span),
    Peer(f"{_CONTRIB}.langchain", read_to_end=_TOTALS, takes_part=_has_langchain_span),
    Peer(
        "pydantic_ai",
        _USAGE | _FIRST_CHUNK,
        takes_part=_is_in_pydantic_ai_request,
        meters=("pydantic-ai",),
    ),
    Peer("mellea", _USAGE | _CHUNK_TIMES, takes_part=_is_mellea_measuring, meters=None),
)
# By the `_module` of our instrumentor.
_PEERS = {
    "openai": (
        _official("genai.openai"),
        Peer(f"{_CONTRIB}.openai_v2", _TOTALS, meters=("opentelemetry.util.genai",)),
        Peer(f"{_CONTRIB}.openai", _DURATION, _USAGE, takes_part=_is_wrapping_chat),
    ),
    "anthropic": (
        _official("genai.anthropic"),
        Peer(f"{_CONTRIB}.anthropic", read_to_end=_TOTALS),
        Peer(f"{_CONTRIB}.anthropic", refused=_DURATION, takes_part=_is_calling_directly),
    ),
    "litellm": (
        Peer(f"{_CONTRIB}.litellm", read_to_end=_DURATION, left_early=_DURATION),
        Peer(f"{_CONTRIB}.litellm", read_to_end=_USAGE, takes_part=_will_see_usage),
        Peer("litellm", read_to_end=_TOTALS, takes_part=_is_litellm_callback),
    ),
    "botocore.client": (
        Peer(f"{_CONTRIB}.botocore", read_to_end=_TOTALS, broken=_DURATION, refused=_DURATION),
        Peer(f"{_CONTRIB}.bedrock", read_to_end=_TOTALS),
    ),
    "google.genai": (
        _official("google_genai", _is_calling_or_reading),
        Peer(f"{_CONTRIB}.google_generativeai", _DURATION, _USAGE),
    ),
    "groq": (Peer(f"{_CONTRIB}.groq", read_to_end=_TOTALS, broken=_DURATION, refused=_DURATION),),
    "ibm_watsonx_ai": (Peer(f"{_CONTRIB}.watsonx", read_to_end=_TOTALS),),
    "ollama": (Peer(f"{_CONTRIB}.ollama", _DURATION, _USAGE),),
}
_CANDIDATES = {sdk: (*peers, *_FRAMEWORKS) for sdk, peers in _PEERS.items()}


def packages_beside(sdk: str) -> list[str]:
    """The packages of the tools that may measure a call to this SDK."""
    return [peer.package for peer in _CANDIDATES.get(sdk, _FRAMEWORKS)]


def peers_measuring(sdk: str, meter_provider: object) -> list[Peer]:
    """The tools that record standard metrics for the call being made to this SDK now."""
    modules = sys.modules
    return [
        replace(peer, made=_histograms_of(peer, meter_provider or get_meter_provider()))
        for peer in _CANDIDATES.get(sdk, _FRAMEWORKS)
        if peer.package in modules and peer.takes_part(peer.package)
    ]


def recorded_by(
    peers: Iterable[Peer], outcome: str = semconv.OUTCOME_COMPLETE, *, sending: bool = False
) -> Names:
    return _NONE.union(*(peer.records(outcome, sending) for peer in peers))


def _histograms_of(peer: Peer, provider: object) -> Names:
    for proxied in ("_real_meter_provider", "provider"):  # OpenTelemetry's proxy, and Logfire's
        provider = getattr(provider, proxied, None) or provider
    meters = getattr(provider, "_meters", None)
    if peer.meters is None or not isinstance(meters, dict):
        return _ALL
    return _ALL.intersection(
        instrument.name
        for scope, meter in meters.copy().items()
        if any(is_within(scope.name, name) for name in (peer.package, *peer.meters))
        for instrument in meter._instrument_id_instrument.copy().values()
    )
