"""Trace files as a source: bytes to documents, to rows, to figures."""
