"""Why the waits are long. Both sources hand over the same sample, so one analysis serves both."""
