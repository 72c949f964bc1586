"""Runs programs in a process of their own, and reads the trace files that they leave."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
SCRIPTS = Path(sysconfig.get_path("scripts"))
INSTRUMENT = [str(SCRIPTS / "opentelemetry-instrument")]
FIRSTTOKEN = [str(SCRIPTS / "firsttoken")]
NO_EXPORT = {"OTEL_TRACES_EXPORTER": "none", "OTEL_METRICS_EXPORTER": "none"}


def find_uv():
    uv = shutil.which("uv", path=os.pathsep.join((str(SCRIPTS), os.environ["PATH"])))
    assert uv, "other environments are installed with uv: pip install uv"
    return uv


def run(command, cwd, env=None, **options):
    environment = {**os.environ, **(env or {})}
    options = {"capture_output": True, "text": True, "timeout": 300, **options}
    return subprocess.run(command, cwd=cwd, env=environment, **options)


def write_program(folder, source):
    """Write `app.py`, and give the command that runs it."""
    (folder / "app.py").write_text(textwrap.dedent(source))
    return [sys.executable, "app.py"]


def attributes_of(holder):
    def plain(value):
        ((kind, content),) = value.items()
        if kind == "arrayValue":
            return [plain(item) for item in content["values"]]
        return int(content) if kind == "intValue" else content

    return {pair["key"]: plain(pair["value"]) for pair in holder.get("attributes", ())}


def spans_in(path):
    """Each span of a trace file, with its scope's name, and its attributes and events as dicts."""
    return [
        {
            **span,
            "scope": scope["scope"]["name"],
            "attributes": attributes_of(span),
            "events": {event["name"]: attributes_of(event) for event in span.get("events", ())},
        }
        for line in Path(path).read_text().splitlines()
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]
