"""The hard parts of watching an SDK, once: patching, iteration, endings."""
