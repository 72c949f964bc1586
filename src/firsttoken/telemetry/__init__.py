"""Measurements to spans, events and metrics."""
