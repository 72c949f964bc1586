"""Settings. An argument beats the variable, which beats its alias, which beats the default."""

import functools
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from firsttoken import semconv
from firsttoken.guard import raise_if_interruption, warn_once

LABEL_NAME_RULE = "up to 64 letters, digits and _.- that name no attribute of firsttoken's"
_LABEL_NAME = re.compile(r"(?!firsttoken[._]|otel[._]scope)[A-Za-z][\w.-]{0,63}", re.ASCII)
_AS_IN_PROMETHEUS = str.maketrans(".-", "__")
_TAKEN_NAMES = {
    *(
        name.translate(_AS_IN_PROMETHEUS)
        for name in vars(semconv).values()
        if isinstance(name, str) and "." in name
    ),
    *(semconv.OUTCOME, semconv.FIRST_TOKEN, semconv.STATE, semconv.PART, semconv.REASON),
    *(semconv.FIGURE, "le", "job", "instance"),
}


@dataclass(frozen=True, slots=True)
class Settings:
    trace_chunks: bool
    sample_rate: int
    event_names: str
    stall_seconds: float
    chunk_metrics: bool
    adopt_spans: bool
    langfuse: bool
    metrics: str
    baggage_labels: tuple[str, ...]
    steps: bool
    compare_prompts: bool


def _switch(text: str) -> bool:
    if text in ("true", "1", "yes", "on"):
        return True
    if text in ("false", "0", "no", "off"):
        return False
    raise ValueError


def _positive_integer(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError
    return number


def _positive_number(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise ValueError
    return number


def _seconds_to_wait(text: str) -> float:
    if not 0 <= (number := float(text)) <= 3600:
        raise ValueError
    return number


def _event_style(text: str) -> str:
    if text not in ("gen_ai", "plain"):
        raise ValueError
    return text


def _metric_set(text: str) -> str:
    if text not in ("full", "lean"):
        raise ValueError
    return text


def is_label_name(name: object) -> bool:
    if not isinstance(name, str) or not _LABEL_NAME.fullmatch(name):
        return False
    return name.translate(_AS_IN_PROMETHEUS) not in _TAKEN_NAMES


def _label_names(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
    if not all(map(is_label_name, names)):
        raise ValueError
    return names


def as_text(value: object) -> str:
    """A setting's value as it is shown to people."""
    return (",".join(value) or "none") if isinstance(value, tuple) else str(value).lower()


_EXPECTED: dict[object, str] = {
    _switch: "true or false",
    _positive_integer: "a whole number from 1",
    _positive_number: "a number above 0",
    _seconds_to_wait: "a number from 0 to 3600",
    _event_style: "gen_ai or plain",
    _metric_set: "full or lean",
    _label_names: f"names between commas, each {LABEL_NAME_RULE}",
}


class Option:
    """One setting: how it is read, and the variables that set it, strongest first."""

    def __init__(self, parse: Callable[[str], Any], default: object, *variables: str) -> None:
        self.parse = parse
        self.default = default
        self.variables = variables

    def read(self, argument: str = "", value: object = None) -> Any:
        """The setting's value, given what was passed for its argument, if anything."""
        if isinstance(value, (list, tuple, set)):
            value = ",".join(map(str, value))
        if value is not None:
            return self._parsed(argument, str(value))
        for variable in self.variables:
            if (text := os.environ.get(variable, "")).strip():
                return self._parsed(variable, text)
        return self.default

    def _parsed(self, source: str, text: str) -> Any:
        try:
            # Baggage keys are the one value whose case matters.
            return self.parse(text if self.parse is _label_names else text.strip().lower())
        except ValueError:
            raise_if_interruption()
            warn_once(
                "firsttoken ignores %s=%r: expected %s. Using %s.",
                source,
                text,
                _EXPECTED[self.parse],
                as_text(self.default),
            )
            return self.default


OPTIONS = {
    "trace_chunks": Option(
        _switch, False, "FIRSTTOKEN_TRACE_STREAM_CHUNKS", "MELLEA_TRACE_STREAM_CHUNKS"
    ),
    "sample_rate": Option(
        _positive_integer,
        10,
        "FIRSTTOKEN_TRACE_STREAM_SAMPLE_RATE",
        "MELLEA_TRACE_STREAM_SAMPLE_RATE",
    ),
    "event_names": Option(_event_style, "gen_ai", "FIRSTTOKEN_EVENT_NAMES"),
    "stall_seconds": Option(_positive_number, 2.0, "FIRSTTOKEN_STALL_SECONDS"),
    "chunk_metrics": Option(_switch, False, "FIRSTTOKEN_CHUNK_METRICS"),
    "adopt_spans": Option(_switch, True, "FIRSTTOKEN_ADOPT_SPANS"),
    "langfuse": Option(_switch, False, "FIRSTTOKEN_LANGFUSE"),
    "metrics": Option(_metric_set, "full", "FIRSTTOKEN_METRICS"),
    "baggage_labels": Option(_label_names, (), "FIRSTTOKEN_BAGGAGE_LABELS"),
    "steps": Option(_switch, True, "FIRSTTOKEN_STEPS"),
    "compare_prompts": Option(_switch, True, "FIRSTTOKEN_COMPARE_PROMPTS"),
}
CONFIGURE_SDK = Option(_switch, True, "FIRSTTOKEN_CONFIGURE_SDK")
EXIT_FLUSH_SECONDS = Option(_seconds_to_wait, 2.0, "FIRSTTOKEN_EXIT_FLUSH_SECONDS")
CONVENTIONS_VARIABLE = "OTEL_SEMCONV_STABILITY_OPT_IN"


# Each call that is timed by hand loads the settings, and a frozen record is slow to make.
_settings = functools.lru_cache(maxsize=16)(Settings)


def load_settings(arguments: Mapping[str, object]) -> Settings:
    return _settings(**{name: op.read(name, arguments.get(name)) for name, op in OPTIONS.items()})


def wants_latest_conventions() -> bool:
    """The variable is a list that all of OpenTelemetry's instrumentors share."""
    wanted = os.environ.get(CONVENTIONS_VARIABLE, "").lower().split(",")
    return "gen_ai_latest_experimental" in map(str.strip, wanted)


def sdk_disabled() -> bool:
    return os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
