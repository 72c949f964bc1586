"""Whether telemetry is exported, by what and to where."""

import os
from collections.abc import Mapping
from importlib.metadata import entry_points
from urllib.parse import urlsplit

from firsttoken import config
from firsttoken.doctor import destinations, installed
from firsttoken.doctor.destinations import GRPC, HTTP, otlp_variable
from firsttoken.doctor.findings import Section
from firsttoken.doctor.isolation import Probed
from firsttoken.doctor.masking import MASK, header_names, mask_url

_SIGNALS = ("traces", "metrics")
_PACKAGE_OF = {
    GRPC: "opentelemetry-exporter-otlp-proto-grpc",
    HTTP: "opentelemetry-exporter-otlp-proto-http",
    "prometheus": "opentelemetry-exporter-prometheus",
}
_PROTOCOL_OF = {exporter: name for name, exporter in destinations.EXPORTER_OF_PROTOCOL.items()}
_MILESTONE_EVENTS = 2


def check(environment: Mapping[str, str], start_up: Probed) -> Section:
    section = Section("Export")
    if config.sdk_disabled():
        section.flag("OTEL_SDK_DISABLED is true, so nothing is recorded.", "Unset it.")
    by_variables = _check_set_up(section, environment, start_up)
    if name := environment.get("OTEL_SERVICE_NAME"):
        section.show("service", name)
    for signal in _SIGNALS:
        exporters = destinations.exporters(environment, signal)
        for exporter in exporters:
            section.show(signal, _check_exporter(section, environment, signal, exporter))
        if not exporters and by_variables:
            section.show(signal, "not exported")
    if by_variables and not any(destinations.exporters(environment, s) for s in _SIGNALS):
        section.flag(
            "Neither traces nor metrics are exported.",
            "Set OTEL_TRACES_EXPORTER or OTEL_METRICS_EXPORTER, for example to otlp.",
        )
    # The SDK sets all signals up at once, so a missing logs exporter costs the other two.
    for exporter in destinations.exporters(environment, "logs"):
        _is_installed(section, environment, "logs", exporter)
    _check_sampling(section, environment)
    return section


def _check_set_up(section: Section, environment: Mapping[str, str], start_up: Probed) -> bool:
    """Whether the OTEL_* variables alone decide what is exported."""
    if path := environment.get("OTEL_CONFIG_FILE"):
        section.show("set-up", f"by {path} (OTEL_CONFIG_FILE), which the doctor does not read")
        return False
    if not config.CONFIGURE_SDK.read() and start_up.facts.get("has_meter_provider") is False:
        section.flag(
            "FIRSTTOKEN_CONFIGURE_SDK is false and no meter provider is set at start-up, so "
            "metrics and alerts are off unless the program sets one.",
            "Unset it. A provider that the program sets takes the place of firsttoken's anyway.",
        )
    if not config.CONFIGURE_SDK.read() and not start_up.facts.get("has_provider"):
        section.show("set-up", "left to the program, which must set providers of its own")
        return False
    for _, message in start_up.logged:
        if message.startswith("firsttoken could not set up"):
            cause = message.partition("variables: ")[2]
            section.flag(f"OpenTelemetry cannot be set up: {cause}.", "Mend that OTEL_* variable.")
        elif "sampler" in message.lower():
            section.flag(
                f"The sampler is not the one asked for: {message}.",
                "Set OTEL_TRACES_SAMPLER to a name such as parentbased_traceidratio, and "
                "OTEL_TRACES_SAMPLER_ARG to a number from 0 to 1.",
            )
    # A vendor's configurator may bring exporters of its own.
    configurators = installed.entries("opentelemetry_configurator", ours=False)
    return all(installed.origin(entry) == "opentelemetry-distro" for entry in configurators)


def _check_exporter(
    section: Section, environment: Mapping[str, str], signal: str, exporter: str
) -> str:
    if not _is_installed(section, environment, signal, exporter):
        return f"{exporter}, NOT available"
    if exporter == "prometheus":
        host = environment.get("OTEL_EXPORTER_PROMETHEUS_HOST", "localhost")
        port = environment.get("OTEL_EXPORTER_PROMETHEUS_PORT", "9464")
        return f"served for Prometheus at http://{host}:{port}/metrics"
    if exporter not in _PROTOCOL_OF:
        return exporter
    url = mask_url(destinations.endpoint(environment, signal, exporter))
    variable = otlp_variable(environment, signal, "ENDPOINT")
    if variable.value:
        _check_endpoint(section, variable, signal, exporter)
    source = variable.name if os.environ.get(variable.name) else "default"
    headers = _check_headers(section, otlp_variable(environment, signal, "HEADERS"))
    return f"OTLP {_PROTOCOL_OF[exporter]} to {url} ({source}){headers}"


def _is_installed(
    section: Section, environment: Mapping[str, str], signal: str, exporter: str
) -> bool:
    available = entry_points(group=f"opentelemetry_{signal}_exporter").names
    if exporter == "otlp":
        protocol = otlp_variable(environment, signal, "PROTOCOL")
        section.flag(
            f"{protocol.name} is {protocol.value!r}, which Python's SDK cannot speak.",
            "Set it to http/protobuf or grpc.",
        )
        return False
    if exporter in available:
        return True
    if exporter in _PACKAGE_OF and (exporter != "prometheus" or signal == "metrics"):
        what, fix = f"The exporter {exporter}", f"pip install {_PACKAGE_OF[exporter]}"
    else:
        what = f"The {signal} exporter {exporter!r}"
        choices = ", ".join(sorted({*available, "otlp", "none"}))
        fix = f"Install its package, or set OTEL_{signal.upper()}_EXPORTER to one of: {choices}."
    section.flag(f"{what} is not installed, so nothing at all is exported.", fix)
    return False


def _check_endpoint(
    section: Section, variable: destinations.Variable, signal: str, exporter: str
) -> None:
    name, url = variable
    try:
        parts = urlsplit(url if "://" in url or exporter == HTTP else f"http://{url}")
        port = parts.port
    except ValueError:
        parts, port = urlsplit(""), None
    if exporter == HTTP and not (parts.scheme in ("http", "https") and parts.hostname):
        section.flag(f"{name} is not an HTTP URL.", "Write it as in http://collector:4318.")
        return
    other = GRPC if exporter == HTTP else HTTP
    if port == destinations.USUAL_PORT[other]:
        section.flag(
            f"{name} has port {port}, the usual one for {_PROTOCOL_OF[other]}, but the protocol "
            f"is {_PROTOCOL_OF[exporter]}.",
            f"Use port {destinations.USUAL_PORT[exporter]}, or set "
            f"OTEL_EXPORTER_OTLP_PROTOCOL={_PROTOCOL_OF[other]}.",
        )
    if exporter == GRPC:
        return
    path = parts.path.rstrip("/")
    if signal.upper() in name:
        if not path:
            section.flag(f"{name} is used as it is, and has no path.", f"Add /v1/{signal} to it.")
    elif path.endswith(("/v1/traces", "/v1/metrics")) or parts.query:
        section.flag(
            f"/v1/traces and /v1/metrics are added to the end of {name}, which is a full URL.",
            "Give the base URL, or use OTEL_EXPORTER_OTLP_TRACES_ENDPOINT and "
            "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT.",
        )


def _check_headers(section: Section, variable: destinations.Variable) -> str:
    names = header_names(variable.value)
    if None in names:
        section.flag(
            f"Entry {names.index(None) + 1} of {variable.name} is not name=value.",
            "Write it as in authorization=Bearer%20KEY,other=VALUE.",
        )
    shown = ", ".join(f"{name}={MASK}" if name else MASK for name in names)
    return f", with {shown}" if shown else ""


def _check_sampling(section: Section, environment: Mapping[str, str]) -> None:
    if sampler := environment.get("OTEL_TRACES_SAMPLER", "").strip():
        share = environment.get("OTEL_TRACES_SAMPLER_ARG", "") if "ratio" in sampler else ""
        section.show("sampler", f"{sampler} {share}".strip() + "; metrics count every stream")
        keeps_none = sampler == "always_off" or (sampler == "traceidratio" and _number(share) == 0)
        if keeps_none and destinations.exporters(environment, "traces"):
            section.flag(
                "The sampler keeps no spans.",
                "Unset OTEL_TRACES_SAMPLER, or set OTEL_TRACES_EXPORTER=none if that is meant.",
            )
    limit = _number(environment.get("OTEL_SPAN_EVENT_COUNT_LIMIT", ""))
    if limit is not None and limit < _MILESTONE_EVENTS:
        section.flag(
            "OTEL_SPAN_EVENT_COUNT_LIMIT leaves no room for the first token's event and the last.",
            f"Unset it, or set it to {_MILESTONE_EVENTS} or more.",
        )


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
