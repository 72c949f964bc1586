"""Says how much of a prompt was sent before, and where it stops being the same."""
