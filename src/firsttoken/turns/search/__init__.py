"""Finds the write that holds the first word of an answer."""
