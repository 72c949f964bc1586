"""Other instrumentors and distros, and what firsttoken does beside them."""

import os
import re
from importlib.metadata import EntryPoint

from firsttoken import config
from firsttoken.doctor import installed
from firsttoken.doctor.findings import Section
from firsttoken.doctor.installed import DISABLED_VARIABLE
from firsttoken.doctor.isolation import Probed

_INSTRUMENTORS = "opentelemetry_instrumentor"
# Tools that trace LLM calls once the program starts them, and so have no entry point to find.
_STARTED_IN_CODE = ("ddtrace", "langfuse", "logfire", "openlit", "sentry-sdk", "traceloop-sdk")
_LLM_WORDS = ("openinference", "genai", "langchain", "llama", "vertexai")
_NO_SDKS = {"aiohttp", "httpx", "requests", "turns", "urllib3"}


def check(start_up: Probed) -> Section:
    section = Section("Beside firsttoken")
    _check_distros(section, start_up)
    _show_instrumentors(section, start_up)
    _check_loading(section, start_up)
    return section


def _check_distros(section: Section, start_up: Probed) -> None:
    others = installed.entries("opentelemetry_distro", ours=False)
    chosen = os.environ.get("OTEL_PYTHON_DISTRO")
    names = ["firsttoken", *(entry.name for entry in others)]
    if chosen is not None and chosen not in names:
        section.flag(
            f"OTEL_PYTHON_DISTRO is {chosen!r}, which is not installed, so no distro runs.",
            f"Unset it, or set it to one of: {', '.join(names)}.",
        )
    module = start_up.facts.get("distro", "")
    if module.startswith("firsttoken."):
        section.show("distro", "firsttoken" if others else "firsttoken, the only one")
    for entry in others:
        runs = (module + ".").startswith(entry.module + ".")
        role = "sets the defaults; firsttoken's distro stands aside" if runs else "is not in use"
        section.show("distro", f"{installed.origin(entry)} {role}")
    for entry in installed.entries("opentelemetry_configurator", ours=False):
        section.show(
            "configurator", f"{installed.origin(entry)}: firsttoken leaves the SDK's set-up to it"
        )


def _show_instrumentors(section: Section, start_up: Probed) -> None:
    others = installed.entries(_INSTRUMENTORS, ours=False)
    active = [entry for entry in others if entry.value in start_up.facts.get("active", ())]
    peers = [entry for entry in active if _traces_llm_calls(entry)]
    tools = [name for name in _STARTED_IN_CODE if installed.version_of(name)]
    if config.OPTIONS["adopt_spans"].read():
        policy = "where a stream has their LLM span, firsttoken adds to it and makes no second one"
    else:
        policy = "firsttoken makes a span of its own beside theirs (FIRSTTOKEN_ADOPT_SPANS)"
    if peers:
        section.show("LLM tracing", f"{_origins(peers)}: {policy}")
    if tools:
        section.show("if started", f"{', '.join(tools)}: {policy}")
    if peers or tools:
        section.show("metrics", "a standard gen_ai.* one that they record is left to them")
    if rest := [entry.name for entry in active if entry not in peers]:
        section.show("left alone", ", ".join(rest))
    if idle := [entry for entry in others if entry not in active]:
        section.show("not started", _origins(idle))
    if not others and not tools:
        section.show("instrumentors", "no others")


def _origins(entries: list[EntryPoint]) -> str:
    return ", ".join(dict.fromkeys(map(installed.origin, entries)))


def _traces_llm_calls(entry: EntryPoint) -> bool:
    ours = installed.entries(_INSTRUMENTORS, ours=True)
    sdks = {each.name.removeprefix("firsttoken_") for each in ours} - _NO_SDKS
    return any(word in f"{entry.name} {entry.module}" for word in (*sdks, *_LLM_WORDS))


def _check_loading(section: Section, start_up: Probed) -> None:
    """One instrumentor's exception ends the loading of all that come after it."""
    messages = [text for logger, text in start_up.logged if "auto_instrumentation" in logger]
    failures = [text for text in messages if re.match(r"\w+ of \S+ failed|Failed to auto", text)]
    fatal = [text for text in failures if not text.startswith("Importing")]
    if culprit := next(filter(None, (re.match(r"Instrumenting of (\S+)", t) for t in fatal)), None):
        section.flag(
            f"opentelemetry-instrument gives up before it has loaded every instrumentor: "
            f"{culprit.string}.",
            f"Add {culprit.group(1)} to {DISABLED_VARIABLE}, or upgrade or uninstall it.",
        )
    elif cause := start_up.failure or next(iter(fatal), ""):
        section.flag(
            f"opentelemetry-instrument cannot start: {cause}.",
            "Run opentelemetry-instrument python -c pass, and mend the package that it names.",
        )
