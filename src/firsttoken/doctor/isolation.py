"""Runs a probe in a process of its own, where an import may print, crash or hang."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from firsttoken.doctor.masking import scrub

PATIENCE_SECONDS = 180.0

# `-c` puts the working directory on the path, where a file could pass for an SDK.
_START = (
    "import sys; sys.path[:] = filter(None, sys.path);"
    "from firsttoken.doctor.probes import main; main()"
)
_LONGEST_MESSAGE = 300


class Probed(NamedTuple):
    facts: dict[str, Any]
    #: The warnings and errors of firsttoken and OpenTelemetry, each with its logger's name.
    logged: list[tuple[str, str]]
    #: Why the probe did not finish, if it did not.
    failure: str = ""


def set_variables() -> dict[str, str]:
    """The environment, less the empty OTEL_* variables, which our set-up takes as unset."""
    return {k: v for k, v in os.environ.items() if v.strip() or not k.startswith("OTEL_")}


def run_probe(name: str, *arguments: str) -> Probed:
    # LiteLLM otherwise fetches its price list when it is imported.
    environment = {**set_variables(), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    # That is reported by itself, and would hide every other problem.
    environment.pop("OTEL_SDK_DISABLED", None)
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        try:
            code = subprocess.run(
                [sys.executable, "-c", _START, str(answer), name, *arguments],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=PATIENCE_SECONDS,
            ).returncode
        except subprocess.TimeoutExpired:
            return Probed({}, [], f"it was still running after {PATIENCE_SECONDS:g} s")
        try:
            facts, logged, failure = json.loads(answer.read_text())
        except (OSError, ValueError):
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            return Probed({}, [], f"the process {how}")
    return Probed(facts, [(logger, _fit(message)) for logger, message in logged], _fit(failure))


def _fit(message: str) -> str:
    message = " ".join(scrub(message).split()).rstrip(".")
    return message if len(message) <= _LONGEST_MESSAGE else message[:_LONGEST_MESSAGE] + " [cut]"
