"""Puts wrappers in and takes them out. It knows nothing of calls."""
