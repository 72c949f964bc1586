"""Instrumenting by hand: `start_generation`, `observe` and the event helpers."""
