"""Where the standard variables send a signal, by the rules of OpenTelemetry's SDK."""

from collections.abc import Mapping
from typing import NamedTuple

HTTP = "otlp_proto_http"
GRPC = "otlp_proto_grpc"
EXPORTER_OF_PROTOCOL = {"http/protobuf": HTTP, "grpc": GRPC}
USUAL_PORT = {HTTP: 4318, GRPC: 4317}


class Variable(NamedTuple):
    name: str
    #: Empty if it is not set.
    value: str


def otlp_variable(environment: Mapping[str, str], signal: str, suffix: str) -> Variable:
    """The signal's own variable if that is set, and otherwise the one that all signals share."""
    own = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{suffix}"
    name = own if environment.get(own) else f"OTEL_EXPORTER_OTLP_{suffix}"
    return Variable(name, environment.get(name, ""))


def exporters(environment: Mapping[str, str], signal: str) -> list[str]:
    """Their entry points' names. `otlp` stays as it is where the protocol is not a known one."""
    listed = environment.get(f"OTEL_{signal.upper()}_EXPORTER", "")
    if listed.strip().lower() in ("", "none"):
        return []
    protocol = otlp_variable(environment, signal, "PROTOCOL").value.strip() or "grpc"
    otlp = EXPORTER_OF_PROTOCOL.get(protocol, "otlp")
    return [otlp if name.strip() == "otlp" else name.strip() for name in listed.split(",")]


def endpoint(environment: Mapping[str, str], signal: str, exporter: str) -> str:
    variable = otlp_variable(environment, signal, "ENDPOINT")
    url = variable.value or f"http://localhost:{USUAL_PORT[exporter]}"
    if exporter == GRPC or signal.upper() in variable.name:
        return url
    return f"{url.removesuffix('/')}/v1/{signal}"
