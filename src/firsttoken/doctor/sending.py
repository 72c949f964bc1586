"""`--send`: one test span through each trace exporter, and what a refusal means."""

import re
from collections.abc import Mapping
from importlib.metadata import entry_points

from firsttoken import config
from firsttoken.doctor import destinations
from firsttoken.doctor.findings import Section
from firsttoken.doctor.isolation import run_probe
from firsttoken.doctor.probes import TEST_SPAN

# What the exporters log, and the fix. The first match wins.
_FIXES = (
    (r"code: 40[13]|UNAUTHENTICATED|PERMISSION_DENIED", "Put a valid key in {headers}."),
    (r"code: 40[45]|UNIMPLEMENTED", "Check the path in {endpoint}, and that it takes traces."),
    (r"code: 415", "Point {endpoint} at a receiver that takes OTLP as protobuf."),
    (
        r"SSL|[Cc]ertificate",
        "Check http:// against https:// in {endpoint}. For a private authority, name its "
        "certificate in OTEL_EXPORTER_OTLP_CERTIFICATE.",
    ),
    (r"code: \d", "The server answered, so its own log should say why."),
    (r"", "Start the receiver, or correct {endpoint} and OTEL_EXPORTER_OTLP_PROTOCOL."),
)


def check(section: Section, environment: Mapping[str, str]) -> None:
    available = entry_points(group="opentelemetry_traces_exporter").names
    exporters = destinations.exporters(environment, "traces")
    usable = [name for name in exporters if name in available and name != "otlp"]
    if config.sdk_disabled() or not usable:
        section.show("test span", "not sent")
        if not exporters:
            section.flag(
                "--send has no trace exporter to send the test span with.",
                "Set OTEL_TRACES_EXPORTER=otlp and OTEL_EXPORTER_OTLP_ENDPOINT.",
            )
        return
    for exporter in usable:
        section.show("test span", _send(section, environment, exporter))


def _send(section: Section, environment: Mapping[str, str], exporter: str) -> str:
    probed = run_probe("send", exporter)
    if probed.facts.get("accepted"):
        return f"accepted by {exporter}: look for {TEST_SPAN!r}, trace {probed.facts['trace_id']}"
    # Older exporters raise a failure to connect, and newer ones log it.
    if probed.failure and "trace_id" not in probed.facts:
        section.flag(
            f"The exporter {exporter} fails: {probed.failure}.",
            "Check the OTEL_EXPORTER_* variables that it reads.",
        )
        return f"NOT sent by {exporter}"
    # The first message has the cause. The later ones tell of retries.
    messages = [text for logger, text in probed.logged if logger != "opentelemetry.util.re"]
    cause = probed.failure or next(iter(messages), "the exporter gave no reason")
    fix = next(fix for pattern, fix in _FIXES if re.search(pattern, cause))
    variables = {
        suffix.lower(): destinations.otlp_variable(environment, "traces", suffix).name
        for suffix in ("ENDPOINT", "HEADERS")
    }
    section.flag(f"The test span was not accepted: {cause}.", fix.format(**variables))
    return f"NOT accepted by {exporter}"
