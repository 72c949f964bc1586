"""Where another tool makes providers of its own only if it finds none of the SDK's kind.

LiteLLM's `otel` callback would take ours for the program's, and its own back end would get nothing.
"""

#: By module, the functions that look at the global provider, and the signal of each.
PLACES = {
    "litellm.integrations.opentelemetry": {
        "OpenTelemetry._init_tracing": "traces",
        "OpenTelemetry._init_metrics": "metrics",
        "OpenTelemetry._init_logs": "logs",
    },
    "litellm.integrations.otel.plumbing.providers": {
        "resolve_meter_provider": "metrics",
        "resolve_logger_provider": "logs",
    },
}
