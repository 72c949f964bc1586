"""Joins a call to OpenTelemetry: its span and metrics listen to it, and its context is kept."""
