"""Clock readings in, measurements out. No OpenTelemetry, no SDK, no I/O."""
