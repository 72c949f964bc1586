"""Start-up under `opentelemetry-instrument`, and the local trace file."""
