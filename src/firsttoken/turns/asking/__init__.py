"""Tells which question a model call is made for."""
