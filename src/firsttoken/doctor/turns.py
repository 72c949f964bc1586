"""The web servers and frameworks that are installed, and whether their requests become turns."""

from concurrent.futures import Executor

from firsttoken.config import OPTIONS
from firsttoken.doctor import installed
from firsttoken.doctor.findings import Section
from firsttoken.doctor.installed import DISABLED_VARIABLE
from firsttoken.doctor.isolation import run_probe
from firsttoken.turns.steps.stacks import why_frames_cannot_be_read

ENTRY_NAME = "firsttoken_turns"
_HOOKED = (
    *("uvicorn", "gunicorn", "daphne", "aiohttp", "tornado"),
    *("starlette", "flask", "django", "channels", "litestar", "quart"),
)
_WITHOUT_STEPS = ("gevent", "eventlet", "trio")


def check(pool: Executor) -> Section:
    section = Section("Turns")
    found = {name: version for name in _HOOKED if (version := installed.version_of(name))}
    if not found:
        section.show("servers", "none that firsttoken knows. See docs/reference/by-hand.md")
    elif {ENTRY_NAME, "*"} & installed.disabled_names():
        section.show("servers", f"off, by {DISABLED_VARIABLE}")
    else:
        probed = pool.submit(run_probe, "turn_hooks").result()
        hooked = probed.facts.get("packages", ())
        if working := [f"{name} {version}" for name, version in found.items() if name in hooked]:
            section.show("timed in", ", ".join(working))
        for name in found.keys() - hooked:
            section.flag(
                f"Requests to {name} {found[name]} cannot be timed: "
                f"{probed.failure or 'no hook found its place'}.",
                "Wrap the application in firsttoken's middleware. See docs/reference/by-hand.md.",
            )
    if not {ENTRY_NAME, "*"} & installed.disabled_names():
        section.show("steps", describe_steps())
    return section


def describe_steps() -> str:
    if not (option := OPTIONS["steps"]).read():
        return f"off, by {option.variables[0]}"
    if reason := why_frames_cannot_be_read():
        return f"none: {reason}"
    # Whether the program runs on one of these cannot be told from here.
    if others := [name for name in _WITHOUT_STEPS if installed.version_of(name)]:
        return (
            f"on, but none under {' or '.join(others)}, where many requests share a thread "
            "and their frames cannot be told apart"
        )
    return "on"
