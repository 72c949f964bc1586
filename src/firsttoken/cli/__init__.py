"""The `firsttoken` command."""
