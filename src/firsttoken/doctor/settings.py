"""Each setting with its source, bad values, and variables that are misspelt."""

import difflib
import logging
import os
from collections.abc import Iterable

from opentelemetry import environment_variables as api_variables
from opentelemetry.instrumentation import environment_variables as loader_variables
from opentelemetry.sdk import environment_variables as sdk_variables

from firsttoken import config, guard
from firsttoken.doctor.findings import Section

# Read by the project's own tests.
_RESERVED = "FIRSTTOKEN_TEST_"
# How alike a name outside our prefix must be to a known one: other tools have OTEL_* names too.
_SLIP = 0.93


def check() -> Section:
    section = Section("Settings")
    options = [*config.OPTIONS.values(), config.CONFIGURE_SDK, config.EXIT_FLUSH_SECONDS]
    for option in options:
        _check_option(section, option)
    names = "latest" if config.wants_latest_conventions() else "released"
    section.show("Standard metrics", f"the {names} names (by {config.CONVENTIONS_VARIABLE})")
    _check_spelling(section, [variable for option in options for variable in option.variables])
    return section


def _check_option(section: Section, option: config.Option) -> None:
    value, complaint = _read(option)
    given = [name for name in option.variables if os.environ.get(name, "").strip()]
    if complaint:
        source = f"default, because {given[0]} is not valid"
        expected = complaint.rpartition(": expected ")[2].partition(". Using")[0]
        section.flag(
            f"{given[0]}={os.environ[given[0]]!r} is ignored.",
            f"Set it to {expected}, or unset it.",
        )
    elif not given:
        source = "default"
    elif given[0] != option.variables[0]:
        source = f"from {given[0]}"
    else:
        source = "from the environment" + "".join(f", over {alias}" for alias in given[1:])
    section.show(option.variables[0], f"{config.as_text(value)} ({source})")


def _read(option: config.Option) -> tuple[object, str]:
    """The value as a program would read it, and the warning that the program would log."""
    complaints = []

    def catch(record: logging.LogRecord) -> bool:
        complaints.append(record.getMessage())
        return False

    guard.forget_warnings()
    guard.logger.addFilter(catch)
    try:
        return option.read(), "".join(complaints)
    finally:
        guard.logger.removeFilter(catch)


def _check_spelling(section: Section, ours: list[str]) -> None:
    modules = api_variables, sdk_variables, loader_variables
    known = {*ours, *(name for m in modules for name in vars(m) if name.startswith("OTEL_"))}
    known.add(config.CONVENTIONS_VARIABLE)
    # The values stay unprinted: a variable that we do not know could hold anything.
    for name in sorted(set(os.environ) - known):
        if name.startswith(_RESERVED):
            continue
        if name.upper().startswith("FIRSTTOKEN_"):
            meant = _nearest(name, ours, 0.7)
            fix = f"Rename it to {meant}." if meant else "Unset it. The settings are listed above."
            section.flag(f"{name} is not a setting, and has no effect.", fix)
        elif meant := _nearest(name, known, _SLIP):
            section.flag(f"{name} looks misspelt, and has no effect.", f"Rename it to {meant}.")


def _nearest(name: str, known: Iterable[str], likeness: float) -> str:
    return "".join(difflib.get_close_matches(name.upper(), known, 1, likeness))
